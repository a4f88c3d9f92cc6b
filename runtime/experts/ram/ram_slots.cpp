#include "runtime/experts/ram/ram_slots.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <strata/formats.hpp>

namespace strata::experts {

std::vector<uint32_t> pinning_order(uint32_t piece_count) {
  std::vector<uint32_t> order(piece_count);
  std::iota(order.begin(), order.end(), 0U);
  std::ranges::sort(order, {}, [](uint32_t piece) { return std::fmod(piece * std::numbers::phi, 1.0); });
  return order;
}

RamSlots::RamSlots(const memory::MemoryPlan& plan) {
  constexpr uint64_t piece_bytes = 128 * memory::mib;
  struct Run {
    uint32_t slot_count;
    uint64_t slot_bytes;
    [[nodiscard]] uint64_t page_bytes() const { return sdk::round_up(slot_count * slot_bytes, host_page_bytes); }
  };
  std::vector<Run> runs;
  uint64_t total_bytes = 0;
  const auto add_runs = [&](uint32_t slot_count, uint64_t slot_bytes) {
    for (uint32_t left = slot_count; left > 0; left -= runs.back().slot_count) {
      runs.push_back({static_cast<uint32_t>(std::min<uint64_t>(left, piece_bytes / slot_bytes + 1)), slot_bytes});
      total_bytes += runs.back().page_bytes();
    }
  };
  for (const memory::SizeClass& sizes : plan.classes) {
    add_runs(sizes.ram_slots, sizes.slot_bytes);
    first_stage_slot_ += sizes.ram_slots;
  }
  add_runs(plan.stage_slots, plan.largest_slot_bytes());

  memory_ = HostMemory(total_bytes);
  std::byte* start = memory_.data();
  for (const Run& run : runs) {
    const auto piece = static_cast<uint32_t>(pieces_.size());
    pieces_.push_back({static_cast<uint32_t>(slots_.size()), run.slot_count, {start, run.page_bytes()}, std::nullopt});
    for (uint32_t i = 0; i < run.slot_count; ++i) slots_.push_back({start + i * run.slot_bytes, piece});
    start += run.page_bytes();
  }
}

const std::byte* RamSlots::device_address(uint32_t slot) const {
  const Piece& piece = pieces_[piece_of(slot)];
  const std::byte* start = piece.pinning ? piece.pinning->device_address() : nullptr;
  return start != nullptr ? start + (address(slot) - piece.pages.data()) : nullptr;
}

}  // namespace strata::experts
