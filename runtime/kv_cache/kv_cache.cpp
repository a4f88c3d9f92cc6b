#include "runtime/kv_cache/kv_cache.hpp"

#include <algorithm>
#include <stdexcept>

namespace strata::kv_cache {
namespace {

size_t table_bytes(uint32_t max_context) { return sdk::round_up(model::pages_for(max_context) * sizeof(void*), 256); }

}  // namespace

size_t KvCache::fixed_bytes(const model::StateLayout& layout, uint32_t slots, uint32_t max_context) {
  return layout.state_bytes + slots * table_bytes(max_context);
}

uint32_t KvCache::state_pages(const model::StateLayout& layout) {
  return static_cast<uint32_t>((layout.state_bytes + layout.page_bytes - 1) / layout.page_bytes);
}

KvCache::KvCache(backend::Queue& queue, memory::Arena& arena, uint32_t max_context, const model::StateLayout& layout,
                 uint32_t slots)
    : queue_(queue), arena_(arena), layout_(layout), table_bytes_(table_bytes(max_context)), pages_(slots) {}

void KvCache::enter(const backend::Device& device, std::byte* memory) {
  memory_ = memory;
  host_pages_ = {device, STRATA_MEMORY_PINNED, arena_.plan().host_kv_pages * layout_.page_bytes};
  table_staging_ = {device, STRATA_MEMORY_PINNED, pages_.size() * table_bytes_};
}

void KvCache::leave() {
  memory_ = nullptr;
  host_pages_ = {};
  table_staging_ = {};
}

bool KvCache::has_room(size_t sequences, size_t pages) const {
  const memory::ArenaPlan& plan = arena_.plan();
  const uint32_t states = pages_of_states(sequences);
  return states <= plan.max_kv_pages && states + pages <= plan.max_kv_pages + plan.host_kv_pages;
}

uint32_t KvCache::arena_pages() const {
  return std::min(pages_of_states(states_.size()) + page_count(), arena_.plan().max_kv_pages);
}

uint32_t KvCache::pages_beside(Slot slot) const {
  return pages_of_states(states_.size() + (holds(slot) ? 0 : 1)) + page_count() -
         static_cast<uint32_t>(pages_[slot].size());
}

void KvCache::resize(Slot slot, uint32_t length) {
  const uint32_t pages = model::pages_for(length);
  if (pages == pages_[slot].size()) return;
  if (pages > 0 && !has_room(states_.size() + (holds(slot) ? 0 : 1), page_count() - pages_[slot].size() + pages)) {
    throw std::logic_error("sequences outgrow the memory plan");
  }
  try {
    rearrange(slot, pages);
  } catch (...) {
    queue_.drain();
    states_.clear();
    for (std::vector<uint32_t>& lost : pages_) lost.clear();
    throw;
  }
}

void KvCache::rearrange(Slot slot, uint32_t pages) {
  queue_.synchronize();
  const bool grows = pages > pages_[slot].size();
  if (!holds(slot)) states_.push_back(slot);
  if (pages == 0) remove_state(slot);
  pages_[slot].resize(pages, unplaced);

  const uint32_t begin = pages_of_states(states_.size());
  if (grows) arena_.resize_kv(arena_pages());
  place_pages(begin, begin + page_count());
  upload_tables();
  if (grows) return;
  queue_.synchronize();
  arena_.resize_kv(arena_pages());
}

// The last state fills the gap.
void KvCache::remove_state(Slot slot) {
  if (states_.back() != slot) {
    queue_.copy(state(slot), state(states_.back()), layout_.state_bytes);
    *std::find(states_.begin(), states_.end(), slot) = states_.back();
  }
  states_.pop_back();
}

// Brings every page into the range, which has exactly the room.
void KvCache::place_pages(uint32_t begin, uint32_t end) {
  const auto is_inside = [&](uint32_t page) { return page >= begin && page < end; };
  std::vector<bool> is_taken(end);
  for (const std::vector<uint32_t>& pages : pages_) {
    for (const uint32_t page : pages) {
      if (is_inside(page)) is_taken[page] = true;
    }
  }
  uint32_t next = begin;
  for (std::vector<uint32_t>& pages : pages_) {
    for (uint32_t& page : pages) {
      if (is_inside(page)) continue;
      while (is_taken[next]) ++next;
      if (page != unplaced) queue_.copy(page_address(next), page_address(page), layout_.page_bytes);
      page = next++;
    }
  }
}

void KvCache::upload_tables() {
  for (Slot slot = 0; slot < pages_.size(); ++slot) {
    auto* table = reinterpret_cast<std::byte**>(table_staging_.data() + slot * table_bytes_);
    for (const uint32_t page : pages_[slot]) *table++ = page_address(page);
  }
  queue_.copy(page_table(0), table_staging_.data(), table_staging_.size());
}

std::byte* KvCache::state(Slot slot) const {
  const auto place = static_cast<size_t>(std::find(states_.begin(), states_.end(), slot) - states_.begin());
  return place == 0 ? memory_ : arena_.kv_page(pages_of_states(place));
}

std::byte* KvCache::page_address(uint32_t page) const {
  const uint32_t first_on_host = arena_.plan().max_kv_pages;
  return page < first_on_host ? arena_.kv_page(page) : host_pages_.data() + (page - first_on_host) * layout_.page_bytes;
}

std::vector<uint32_t> KvCache::pages_in_ram(Slot slot) const {
  std::vector<uint32_t> indices;
  for (uint32_t index = 0; index < pages_[slot].size(); ++index) {
    if (pages_[slot][index] >= arena_.plan().max_kv_pages) indices.push_back(index);
  }
  return indices;
}

uint32_t KvCache::pages_of_states(size_t sequences) const {
  return sequences == 0 ? 0 : static_cast<uint32_t>(sequences - 1) * state_pages(layout_);
}

uint32_t KvCache::page_count() const {
  size_t count = 0;
  for (const std::vector<uint32_t>& pages : pages_) count += pages.size();
  return static_cast<uint32_t>(count);
}

strata_sequence KvCache::describe(Slot slot, uint32_t first_row, uint32_t rows, uint32_t first_position) const {
  return {.first_row = first_row,
          .row_count = rows,
          .first_position = first_position,
          .state = state(slot),
          .pages = reinterpret_cast<void* const*>(page_table(slot))};
}

}  // namespace strata::kv_cache
