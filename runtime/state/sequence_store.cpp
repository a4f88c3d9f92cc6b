#include "runtime/state/sequence_store.hpp"

#include <algorithm>

namespace strata::state {
namespace {

size_t table_bytes(uint32_t max_context) { return sdk::round_up(model::pages_for(max_context) * sizeof(void*), 256); }

}  // namespace

size_t SequenceStore::fixed_bytes(const model::StateLayout& layout, uint32_t slots, uint32_t max_context) {
  return slots * (layout.state_bytes + table_bytes(max_context));
}

SequenceStore::SequenceStore(const backend::Device& device, backend::Queue& queue, experts::Tiers& tiers,
                             const model::StateLayout& layout, uint32_t slots, std::byte* memory)
    : queue_(queue),
      tiers_(tiers),
      memory_(memory),
      state_bytes_(layout.state_bytes),
      slot_bytes_(fixed_bytes(layout, 1, tiers.plan().max_context)),
      host_pages_(device, STRATA_MEMORY_PINNED, tiers.plan().host_kv_pages * layout.page_bytes),
      table_staging_(device, STRATA_MEMORY_PINNED, table_bytes(tiers.plan().max_context)),
      pages_(slots) {}

void SequenceStore::resize(Slot slot, uint32_t cells) {
  std::vector<uint32_t>& pages = pages_[slot];
  const size_t wanted = model::pages_for(cells);
  if (wanted == pages.size()) return;
  queue_.synchronize();
  for (; pages.size() > wanted; pages.pop_back()) is_taken_[pages.back()] = false;
  while (pages.size() < wanted) pages.push_back(take_page());
  while (!is_taken_.empty() && !is_taken_.back()) is_taken_.pop_back();
  tiers_.resize_kv(std::min(static_cast<uint32_t>(is_taken_.size()), tiers_.plan().max_kv_pages));

  void** staged = table_staging_.as<void*>();
  for (size_t index = 0; index < wanted; ++index) staged[index] = page(slot, index);
  queue_.copy(static_cast<void*>(table(slot)), static_cast<void*>(staged), wanted * sizeof(void*));
}

std::byte* SequenceStore::page(Slot slot, size_t index) const {
  const plan::MemoryPlan& plan = tiers_.plan();
  const uint32_t page = pages_[slot][index];
  if (page < plan.max_kv_pages) return tiers_.kv_page(page);
  return host_pages_.data() + (page - plan.max_kv_pages) * plan.page_bytes;
}

// The lowest, so that K/V takes as little from the expert cache as it can.
uint32_t SequenceStore::take_page() {
  const auto page = static_cast<uint32_t>(std::find(is_taken_.begin(), is_taken_.end(), false) - is_taken_.begin());
  if (page == is_taken_.size()) is_taken_.push_back(true);
  is_taken_[page] = true;
  return page;
}

strata_sequence SequenceStore::describe(Slot slot, uint32_t first_row, uint32_t rows, uint32_t first_position) const {
  return {.first_row = first_row,
          .row_count = rows,
          .first_position = first_position,
          .state = state(slot),
          .pages = table(slot)};
}

}  // namespace strata::state
