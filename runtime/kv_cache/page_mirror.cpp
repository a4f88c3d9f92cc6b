#include "runtime/kv_cache/page_mirror.hpp"

#include <utility>

#include "runtime/platform/cleanup.hpp"

namespace strata::kv_cache {

// A page's address lies before its part, by less than a page.
size_t PageMirror::bytes_for(const model::StateLayout& layout, size_t pages) {
  return pages == 0 ? 0 : layout.page_bytes + pages * layout.layer_page_bytes;
}

PageMirror::PageMirror(const KvCache& cache, Slot slot, uint32_t first_position, std::span<std::byte> memory)
    : cache_(cache),
      slot_(slot),
      first_written_page_(first_position / model::page_tokens),
      memory_(memory),
      in_ram_(cache.pages_in_ram(slot)) {}

PageMirror::~PageMirror() {
  if (tables_.empty()) return;
  ignoring_failure([&] { upload_table(own_pages()); });
  cache_.queue().drain();
}

void PageMirror::enter_next_layer() {
  write_back();
  const model::LayerState& layer = cache_.layout().layers.at(next_layer_++);
  if (layer.page_bytes == 0) return;
  std::vector<std::byte*> pages = own_pages();
  for (size_t i = 0; i < in_ram_.size(); ++i) {
    std::byte*& page = pages[in_ram_[i]];
    cache_.queue().copy(part(i), page + layer.keys.offset_bytes, layer.page_bytes);
    page = part(i) - layer.keys.offset_bytes;
  }
  upload_table(std::move(pages));
  mirrored_ = &layer;
}

void PageMirror::finish() {
  write_back();
  upload_table(own_pages());
  cache_.queue().synchronize();
  tables_.clear();
}

void PageMirror::write_back() {
  const model::LayerState* layer = std::exchange(mirrored_, nullptr);
  for (size_t i = 0; layer != nullptr && i < in_ram_.size(); ++i) {
    if (in_ram_[i] >= first_written_page_)
      cache_.queue().copy(cache_.page(slot_, in_ram_[i]) + layer->keys.offset_bytes, part(i), layer->page_bytes);
  }
}

void PageMirror::upload_table(std::vector<std::byte*> pages) {
  const std::span table(tables_.emplace_back(std::move(pages)));
  cache_.queue().copy(cache_.page_table(slot_), table.data(), table.size_bytes());
}

std::vector<std::byte*> PageMirror::own_pages() const {
  std::vector<std::byte*> pages(cache_.pages_of(slot_));
  for (size_t i = 0; i < pages.size(); ++i) pages[i] = cache_.page(slot_, i);
  return pages;
}

std::byte* PageMirror::part(size_t index) const {
  return &memory_[cache_.layout().page_bytes + index * cache_.layout().layer_page_bytes];
}

}  // namespace strata::kv_cache
