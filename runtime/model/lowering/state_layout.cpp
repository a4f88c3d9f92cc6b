#include "runtime/model/lowering/state_layout.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>
#include <strata/formats.hpp>

namespace strata::model {
namespace {

Ring claim_ring(StateLayout& layout, uint32_t look_back, size_t width) {
  const uint32_t rows = look_back + max_step_rows;
  return {claim(layout.state_bytes, rows * width * sizeof(float)), rows};
}

strata_cache_plane claim_plane(StateLayout& layout, strata_cache_type type, uint32_t heads, uint32_t head_width,
                               uint32_t length) {
  if (type == STRATA_CACHE_INT4 && head_width % 32 != 0) {
    throw std::runtime_error(fmt::format(
        "4-bit KV cache needs attention heads whose width is a multiple of 32, but this model's is {}; use --kv int8",
        head_width));
  }
  strata_cache_plane plane{.type = type, .heads = heads, .head_width = head_width};
  plane.offset_bytes = claim(layout.page_bytes, sdk::plane_bytes(plane, length));
  return plane;
}

LayerState claim_layer(StateLayout& layout, const Config& config, const Layer& layer, CacheTypes types) {
  LayerState state;
  if (const auto& ngram = layer.ngram) {
    state.ngram_ring = claim_ring(layout, (ngram->taps.columns - 1) * ngram->dilation, config.residual_width());
  }
  if (const auto* attention = std::get_if<Attention>(&layer.mixer)) {
    const AttentionConfig& shape = config.attention;
    state.keys = claim_plane(layout, types.keys, shape.kv_heads, shape.head_width, page_tokens);
    state.values = claim_plane(layout, types.values, shape.kv_heads, shape.head_width, page_tokens);
    if (const Indexer& indexer = attention->indexer) {
      state.index_ring = claim_ring(layout, indexer.block_tokens - 1, config.indexer.head_width);
      state.block_keys = claim_plane(layout, types.keys == STRATA_CACHE_F32 ? STRATA_CACHE_F32 : STRATA_CACHE_F16, 1,
                                     config.indexer.head_width, page_tokens / indexer.block_tokens);
    }
    state.page_bytes = layout.page_bytes - state.keys.offset_bytes;
    layout.layer_page_bytes = std::max(layout.layer_page_bytes, state.page_bytes);
    return state;
  }
  const DeltaConfig& delta = config.delta;
  state.conv_ring = claim_ring(layout, delta.conv_taps - 1, delta.qkv_width());
  state.delta = {.offset_bytes = claim(layout.state_bytes, sizeof(float) * delta.value_width() * delta.head_width),
                 .key_heads = delta.key_heads,
                 .value_heads = delta.value_heads,
                 .head_width = delta.head_width};
  state.journal_offset_bytes = claim(layout.journal_bytes, sizeof(float) * max_step_rows * delta.journal_width());
  return state;
}

}  // namespace

StateLayout::StateLayout(const Model& model, CacheTypes types) {
  for (const Layer& layer : model.layers) layers.push_back(claim_layer(*this, model.config, layer, types));
  if (model.draft_head) draft_layer = claim_layer(*this, model.config, model.draft_head->layer, types);
  page_bytes = std::max<size_t>(page_bytes, 256);  // states are counted in pages, also where no layer has any
  last_residual_offset_bytes = claim(state_bytes, sizeof(float) * model.config.residual_width());
}

}  // namespace strata::model
