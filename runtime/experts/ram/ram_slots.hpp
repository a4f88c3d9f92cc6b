// The memory of the RAM tier: its slots, pinned in pieces, and the stage for reads that are not kept.
#pragma once

#include <optional>
#include <vector>

#include "runtime/backend/device.hpp"
#include "runtime/memory/plan.hpp"
#include "runtime/platform/memory/host_memory.hpp"

namespace strata::experts {

// The pieces, in an order whose every beginning is spread evenly over them. So wherever the system's limit ends the
// pinning, each layer has experts for the link as well as for the CPU.
std::vector<uint32_t> pinning_order(uint32_t piece_count);

class RamSlots {
 public:
  // Adjacent slots that are pinned together. One copy may span several of them, but no two pieces.
  struct Piece {
    uint32_t first_slot = 0;
    uint32_t slot_count = 0;
    std::span<std::byte> pages;
    std::optional<backend::Pinning> pinning;
  };

  // Reserves the addresses. The pages take RAM as they are filled.
  explicit RamSlots(const memory::MemoryPlan& plan);

  [[nodiscard]] std::byte* address(uint32_t slot) const { return slots_[slot].address; }
  // Where programs reach the slot; null if it is not pinned.
  [[nodiscard]] const std::byte* device_address(uint32_t slot) const;
  [[nodiscard]] bool is_pinned(uint32_t slot) const { return device_address(slot) != nullptr; }
  [[nodiscard]] uint32_t piece_of(uint32_t slot) const { return slots_[slot].piece; }
  [[nodiscard]] uint32_t slot_count() const { return first_stage_slot_; }
  // The stage's slots are numbered behind the others, and form the last pieces.
  [[nodiscard]] uint32_t stage_slot(uint32_t index) const { return first_stage_slot_ + index; }

  [[nodiscard]] const std::vector<Piece>& pieces() const { return pieces_; }
  // If it throws, the piece stays usable. Different pieces may be pinned at the same time.
  void pin(const backend::Device& device, uint32_t piece) {
    pieces_[piece].pinning.emplace(device, pieces_[piece].pages);
  }
  // No work may be using the piece.
  void unpin(uint32_t piece) { pieces_[piece].pinning.reset(); }

 private:
  struct Slot {
    std::byte* address = nullptr;
    uint32_t piece = 0;
  };

  HostMemory memory_;
  std::vector<Slot> slots_;
  std::vector<Piece> pieces_;
  uint32_t first_stage_slot_ = 0;
};

}  // namespace strata::experts
