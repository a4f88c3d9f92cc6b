#include "runtime/engine/setup/device_weights.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>
#include <mutex>

#include "runtime/model/reading/requantise.hpp"
#include "runtime/platform/files/file.hpp"
#include "runtime/platform/machine.hpp"
#include "runtime/platform/threads.hpp"

namespace strata::engine {
namespace {

using WeightEntry = model::WeightList::Entry;

constexpr size_t least_piece_bytes = size_t{64} << 10;
constexpr size_t most_piece_bytes = size_t{4} << 20;
constexpr size_t max_upload_threads = 8;

// A file may align its tensors less strictly than the ABI asks.
bool can_stay_in_place(const WeightEntry& entry) {
  return reinterpret_cast<uintptr_t>(entry.bytes.data()) % 16 == 0 && !entry.conversion && entry.lead_bytes == 0;
}

// Fills `piece` with the bytes of the device's block from `begin` on.
void assemble(std::span<const WeightEntry> entries, size_t begin, std::span<std::byte> piece) {
  for (const WeightEntry& entry : entries) {
    const size_t from = std::max(begin, entry.offset_bytes);
    const size_t to = std::min(begin + piece.size(), entry.offset_bytes + entry.device_bytes());
    if (from >= to) continue;
    const auto part = piece.subspan(from - begin, to - from);
    std::span<const std::byte> source;
    if (entry.conversion) {
      source = model::requantise(*entry.conversion, entry.bytes, from - entry.offset_bytes, part);
    } else {
      source = entry.bytes.subspan(from - entry.offset_bytes, part.size());
      std::memcpy(part.data(), source.data(), part.size());
    }
    if (entry.is_mapped) release_mapped_pages(source);
  }
}

// Each thread has a pinned buffer and a queue of its own, so that some read the file while others use the link.
void upload(const backend::Device& device, std::span<const WeightEntry> entries, std::span<std::byte> to,
            const DeviceWeights::Progress& progress) {
  const size_t total_bytes = to.size();
  // Pinned memory may be scarce, so all buffers together are a small part of the weights.
  const size_t piece_bytes =
      std::clamp(std::bit_floor(total_bytes / (8 * max_upload_threads)), least_piece_bytes, most_piece_bytes);
  const size_t threads = std::min({size_t{usable_core_count()}, max_upload_threads, total_bytes / piece_bytes + 1});
  std::atomic<size_t> next = 0;
  std::mutex reporting;
  size_t done_bytes = 0;
  parallel_for(threads, static_cast<uint32_t>(threads), [&](size_t /*thread*/) {
    const backend::Buffer staging(device, STRATA_MEMORY_PINNED, std::min(piece_bytes, total_bytes));
    backend::Queue queue(device);
    for (size_t begin = next.fetch_add(staging.size()); begin < total_bytes; begin = next.fetch_add(staging.size())) {
      const auto piece = staging.bytes().first(std::min(staging.size(), total_bytes - begin));
      assemble(entries, begin, piece);
      queue.copy(&to[begin], piece.data(), piece.size());
      queue.synchronize();
      const std::lock_guard lock(reporting);
      progress(done_bytes += piece.size(), total_bytes);
    }
  });
}

}  // namespace

DeviceWeights::DeviceWeights(const backend::Device& device, const model::WeightList& weights, bool in_place,
                             const Progress& progress) {
  const auto stays = [&](const WeightEntry& entry) { return in_place && can_stay_in_place(entry); };
  std::vector<WeightEntry> moved;
  std::remove_copy_if(weights.entries().begin(), weights.entries().end(), std::back_inserter(moved), stays);
  if (!moved.empty()) {
    memory_ = backend::Buffer(device, STRATA_MEMORY_DEVICE, model::lay_out(moved));
    upload(device, moved, memory_.bytes(), progress);
  }
  auto uploaded = moved.begin();
  for (const WeightEntry& entry : weights.entries()) {
    addresses_.push_back(stays(entry) ? entry.bytes.data() : memory_.data() + uploaded++->offset_bytes);
  }
}

}  // namespace strata::engine
