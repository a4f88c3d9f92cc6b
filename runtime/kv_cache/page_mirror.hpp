// For a prefill chunk: a copy on the device of one layer's part of a sequence's pages in RAM.
// Attention would otherwise read them across the link again for every row.
#pragma once

#include <span>
#include <vector>

#include "runtime/kv_cache/kv_cache.hpp"

namespace strata::kv_cache {

// It redirects the sequence's page table for as long as it lives, in the order of the cache's queue.
class PageMirror {
 public:
  // The device memory for so many pages in RAM.
  static size_t bytes_for(const model::StateLayout& layout, size_t pages);

  // The chunk writes from `first_position` on. `cache` and `memory` must outlive it, and the pages must not move.
  PageMirror(const KvCache& cache, Slot slot, uint32_t first_position, std::span<std::byte> memory);
  PageMirror(const PageMirror&) = delete;
  PageMirror& operator=(const PageMirror&) = delete;
  ~PageMirror();

  // Before each layer, in order.
  void enter_next_layer();
  // After the last. Waits for the queue.
  void finish();

 private:
  void write_back();
  void upload_table(std::vector<std::byte*> pages);
  [[nodiscard]] std::vector<std::byte*> own_pages() const;
  // Where the part of that one of `in_ram_` lies.
  [[nodiscard]] std::byte* part(size_t index) const;

  const KvCache& cache_;
  Slot slot_;
  uint32_t first_written_page_;
  std::span<std::byte> memory_;
  std::vector<uint32_t> in_ram_;  // by their place in the sequence
  size_t next_layer_ = 0;
  const model::LayerState* mirrored_ = nullptr;
  std::vector<std::vector<std::byte*>> tables_;  // that the queue may still read
};

}  // namespace strata::kv_cache
