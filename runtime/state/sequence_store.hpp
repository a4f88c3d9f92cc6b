// The device's memory of its sequences: each one's fixed state, and its K/V pages in the arena.
#pragma once

#include <span>
#include <vector>

#include "runtime/backend/device.hpp"
#include "runtime/experts/tiers.hpp"
#include "runtime/model/state_layout.hpp"

namespace strata::state {

// Which of a store's sequences.
using Slot = uint32_t;

class SequenceStore {
 public:
  // The device memory that it needs outside the arena.
  static size_t fixed_bytes(const model::StateLayout& layout, uint32_t slots, uint32_t max_context);

  // `memory` is fixed_bytes() of device memory. It, `tiers` and `queue` must outlive the store.
  SequenceStore(const backend::Device& device, backend::Queue& queue, experts::Tiers& tiers,
                const model::StateLayout& layout, uint32_t slots, std::byte* memory);

  // Gives the sequence exactly the pages for `cells` cells. Those that it keeps stay as they are. When that changes
  // the arena, it waits for the queue and ends the tiers' loan.
  void resize(Slot slot, uint32_t cells);
  // The same, but it never takes pages away.
  void reserve(Slot slot, uint32_t cells) {
    if (model::pages_for(cells) > pages_[slot].size()) resize(slot, cells);
  }

  [[nodiscard]] std::byte* state(Slot slot) const { return memory_ + slot * slot_bytes_; }
  [[nodiscard]] std::byte* page(Slot slot, size_t index) const;
  [[nodiscard]] strata_sequence describe(Slot slot, uint32_t first_row, uint32_t rows, uint32_t first_position) const;

 private:
  [[nodiscard]] void** table(Slot slot) const { return reinterpret_cast<void**>(state(slot) + state_bytes_); }
  uint32_t take_page();

  backend::Queue& queue_;
  experts::Tiers& tiers_;
  std::byte* memory_;  // for each slot its state, then its page table
  size_t state_bytes_;
  size_t slot_bytes_;
  backend::Buffer host_pages_;  // those past the arena's last
  backend::Buffer table_staging_;
  std::vector<std::vector<uint32_t>> pages_;  // by slot, in the order of positions
  std::vector<bool> is_taken_;
};

}  // namespace strata::state
