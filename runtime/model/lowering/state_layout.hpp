// Where each layer keeps what it remembers: in a sequence's fixed block, or in its KV pages.
#pragma once

#include <strata/ops.h>

#include <cstddef>
#include <utility>
#include <vector>

#include "runtime/model/model.hpp"

namespace strata::model {

// The most rows of a decode step. Rings are this much longer than their op looks back, so a whole step can be
// rejected.
inline constexpr uint32_t max_step_rows = 16;
inline constexpr uint32_t page_tokens = 256;

constexpr uint32_t pages_for(uint32_t length) { return (length + page_tokens - 1) / page_tokens; }

// Adds a part to a block of `total_bytes`, and returns its offset, a multiple of 256.
inline size_t claim(size_t& total_bytes, size_t bytes) {
  return std::exchange(total_bytes, total_bytes + sdk::round_up(bytes, 256));
}

struct CacheTypes {
  strata_cache_type keys = STRATA_CACHE_INT8;
  strata_cache_type values = STRATA_CACHE_INT8;
};

struct Ring {
  uint64_t offset_bytes = 0;
  uint32_t rows = 0;
};

// Only the parts that the layer has are set.
struct LayerState {
  Ring ngram_ring;
  Ring conv_ring;
  strata_delta_state delta{};
  size_t journal_offset_bytes = 0;
  strata_cache_plane keys{};
  strata_cache_plane values{};
  Ring index_ring;
  strata_cache_plane block_keys{};
  size_t page_bytes = 0;  // of all its planes, which adjoin from the keys on
};

struct StateLayout {
  StateLayout(const Model& model, CacheTypes types);

  std::vector<LayerState> layers;
  LayerState draft_layer;
  size_t last_residual_offset_bytes = 0;  // the residual that left the trunk at the latest position
  size_t state_bytes = 0;                 // of one sequence; a multiple of 256, like the next three
  size_t page_bytes = 0;                  // page_tokens tokens of all layers
  size_t layer_page_bytes = 0;            // the most that one layer has of those
  size_t journal_bytes = 0;               // a decode step's updates to all delta nets
};

// For programs that are only measured: aligned, not null, and far from any real memory.
inline std::byte* nowhere() {
  return reinterpret_cast<std::byte*>(uintptr_t{1} << 60);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace strata::model
