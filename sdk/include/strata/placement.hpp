// Places a plugin's temporaries in its workspace, sharing bytes between those that never live together.
#pragma once

#include <algorithm>
#include <cstddef>
#include <numeric>
#include <span>
#include <strata/formats.hpp>
#include <vector>

namespace strata::sdk {

// A buffer that is in use from one step to another, both included. Steps are whatever the plugin runs one
// after the other: after fusing, not before.
struct Lifetime {
  size_t bytes = 0;
  size_t first_step = 0;
  size_t last_step = 0;
};

struct Placement {
  std::vector<size_t> offsets_bytes;  // multiples of 256
  size_t total_bytes = 0;
};

// Largest first, each at the lowest offset that is free for its whole life.
inline Placement place(std::span<const Lifetime> buffers) {
  constexpr size_t alignment_bytes = 256;
  std::vector<size_t> order(buffers.size());
  std::iota(order.begin(), order.end(), size_t{0});
  std::stable_sort(order.begin(), order.end(), [&](size_t a, size_t b) { return buffers[a].bytes > buffers[b].bytes; });

  size_t step_count = 0;
  for (const Lifetime& buffer : buffers) step_count = std::max(step_count, buffer.last_step + 1);
  using Range = std::pair<size_t, size_t>;
  std::vector<std::vector<Range>> taken_at_step(step_count);
  std::vector<Range> taken;

  Placement placement{std::vector<size_t>(buffers.size()), 0};
  for (const size_t index : order) {
    const Lifetime& buffer = buffers[index];
    const size_t bytes = round_up(buffer.bytes, alignment_bytes);
    if (bytes == 0) break;
    const auto steps = std::span(taken_at_step).subspan(buffer.first_step, buffer.last_step - buffer.first_step + 1);
    taken.clear();
    for (const auto& ranges : steps) taken.insert(taken.end(), ranges.begin(), ranges.end());
    std::sort(taken.begin(), taken.end());
    size_t offset = 0;
    for (const auto& [begin, end] : taken) {
      if (offset + bytes <= begin) break;
      offset = std::max(offset, end);
    }
    for (auto& ranges : steps) ranges.emplace_back(offset, offset + bytes);
    placement.offsets_bytes[index] = offset;
    placement.total_bytes = std::max(placement.total_bytes, offset + bytes);
  }
  return placement;
}

}  // namespace strata::sdk
