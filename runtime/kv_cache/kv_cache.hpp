// A device's memory of its sequences: each one's fixed state, and its KV pages.
//
// One state has a place of its own. The others, and then the pages, fill the bottom of the arena without a gap:
//
//   | second state | third state | pages of all sequences, in any order | expert cache ...
//
// So a sequence costs the expert cache nothing while it is not there. Keeping it so moves states and pages, which
// programs reach only through tables.
#pragma once

#include <vector>

#include "runtime/backend/device.hpp"
#include "runtime/memory/arena.hpp"
#include "runtime/model/lowering/state_layout.hpp"

namespace strata::kv_cache {

// Which of a store's sequences.
using Slot = uint32_t;

class KvCache {
 public:
  // The device memory that it needs outside the arena.
  static size_t fixed_bytes(const model::StateLayout& layout, uint32_t slots, uint32_t max_context);
  // The arena pages that each state but the first takes.
  static uint32_t state_pages(const model::StateLayout& layout);

  // The arguments must outlive it.
  KvCache(backend::Queue& queue, memory::Arena& arena, uint32_t max_context, const model::StateLayout& layout,
          uint32_t slots);
  // Only between these two can it hold sequences. `memory` is fixed_bytes() of the device's.
  void enter(const backend::Device& device, std::byte* memory);
  void leave();

  // Whether so many sequences, with so many pages between them, can be there at once.
  [[nodiscard]] bool has_room(size_t sequences, size_t pages) const;
  [[nodiscard]] uint32_t arena_pages() const;
  // The pages that the other sequences and the states take from one that has or gets `slot`.
  [[nodiscard]] uint32_t pages_beside(Slot slot) const;

  // Gives the sequence exactly the pages for `length` tokens, and a state unless that is 0. What it keeps has the same
  // contents, but any address of any sequence may change. A change waits for the queue and ends the arena's loan. If it
  // throws, every sequence is lost.
  void resize(Slot slot, uint32_t length);
  // The same, but it never takes pages away.
  void reserve(Slot slot, uint32_t length) {
    if (model::pages_for(length) > pages_[slot].size()) resize(slot, length);
  }
  [[nodiscard]] size_t pages_of(Slot slot) const { return pages_[slot].size(); }
  [[nodiscard]] bool holds(Slot slot) const { return !pages_[slot].empty(); }

  [[nodiscard]] const model::StateLayout& layout() const { return layout_; }
  [[nodiscard]] backend::Queue& queue() const { return queue_; }
  [[nodiscard]] std::byte* state(Slot slot) const;
  [[nodiscard]] std::byte* last_residual(Slot slot) const { return state(slot) + layout_.last_residual_offset_bytes; }
  [[nodiscard]] std::byte* page(Slot slot, size_t index) const { return page_address(pages_[slot][index]); }
  // The indices of those that lie past the arena's last.
  [[nodiscard]] std::vector<uint32_t> pages_in_ram(Slot slot) const;
  [[nodiscard]] std::byte* page_table(Slot slot) const { return memory_ + layout_.state_bytes + slot * table_bytes_; }
  [[nodiscard]] strata_sequence describe(Slot slot, uint32_t first_row, uint32_t rows, uint32_t first_position) const;

 private:
  static constexpr uint32_t unplaced = UINT32_MAX;

  [[nodiscard]] std::byte* page_address(uint32_t page) const;
  [[nodiscard]] uint32_t pages_of_states(size_t sequences) const;
  [[nodiscard]] uint32_t page_count() const;
  void rearrange(Slot slot, uint32_t pages);
  void remove_state(Slot slot);
  void place_pages(uint32_t begin, uint32_t end);
  void upload_tables();

  backend::Queue& queue_;
  memory::Arena& arena_;
  const model::StateLayout& layout_;
  std::byte* memory_ = nullptr;  // the first state, then each slot's page table
  size_t table_bytes_;
  backend::Buffer host_pages_;  // those past the arena's last
  backend::Buffer table_staging_;
  std::vector<Slot> states_;                  // whose state is in each place
  std::vector<std::vector<uint32_t>> pages_;  // by slot, in the order of positions
};

}  // namespace strata::kv_cache
