// What the kernels of `attention` share.
#pragma once

#include "plugins/gpu/device/cache.hpp"
#include "plugins/gpu/lowering/lowering.hpp"

namespace strata::gpu {

inline constexpr uint32_t attention_threads = 128;
inline constexpr uint32_t tile_heads = 16;
inline constexpr uint32_t tile_cells = 32;

// A split's running softmax: its largest score, and the sum of e^(score - largest).
struct Softmax {
  float largest;
  float mass;
};

// The cells of one query, as a list.
struct CellList {
  const int32_t* blocks;  // null: cells 0 to count - 1
  uint32_t block_cells;
  uint32_t listed;  // cells in blocks
  uint32_t tail_start;
  uint32_t count;

  STRATA_INLINE uint32_t operator[](uint32_t i) const {
    if (i >= listed) return tail_start + (i - listed);
    return static_cast<uint32_t>(blocks[i / block_cells]) * block_cells + i % block_cells;
  }
};

struct HeadTile {
  uint32_t kv_head;
  uint32_t first;
  uint32_t count;
};

struct Attention {
  const float* query;
  const float* gate;
  const int32_t* blocks;
  Plane keys;
  Plane values;
  Sequences sequences;
  float* partial;      // [rows, heads, splits, width]: the values weighted by e^(score - largest)
  Softmax* softmaxes;  // [rows, heads, splits]
  Rows out;
  uint32_t heads;
  uint32_t budget;
  uint32_t block_cells;
  uint32_t splits;
  float scale;

  [[nodiscard]] STRATA_INLINE CellList cells_of(const strata_sequence& sequence, uint32_t row) const {
    const uint32_t length = position_of(sequence, row) + 1;
    if (blocks == nullptr) return {nullptr, 1, 0, 0, length};
    const uint32_t listed = min(length / block_cells, budget) * block_cells;
    return {blocks + size_t{row} * budget, block_cells, listed, length - length % block_cells,
            listed + length % block_cells};
  }

  // The list entries of split blockIdx.z: whole tiles, and none in the last splits of a short list.
  [[nodiscard]] STRATA_INLINE uint2 own_split(const CellList& cells) const {
    const uint32_t share = ceil_div(cells.count, splits * tile_cells) * tile_cells;
    return {blockIdx.z * share, min((blockIdx.z + 1) * share, cells.count)};
  }

  // A warp's group of 32 of a scaled query head, in the keys' basis.
  [[nodiscard]] STRATA_INLINE float query_at(uint32_t row, uint32_t head, uint32_t i) const {
    const uint32_t width = keys.head_width;
    return keys.change_basis(i < width ? scale * query[(size_t{row} * heads + head) * width + i] : 0.0F);
  }

  // The heads of this block, of a grid (rows, tiles of heads of each KV head, splits).
  [[nodiscard]] STRATA_INLINE HeadTile own_heads() const {
    const uint32_t group_heads = heads / keys.heads;
    const uint32_t kv_head = blockIdx.y % keys.heads;
    const uint32_t first = kv_head * group_heads + blockIdx.y / keys.heads * tile_heads;
    return {kv_head, first, min((kv_head + 1) * group_heads - first, tile_heads)};
  }

  [[nodiscard]] STRATA_INLINE size_t split_index(uint32_t row, uint32_t head) const {
    return (size_t{row} * heads + head) * splits + blockIdx.z;
  }
};

// For 8-bit cells on a device with matrix units, in that grid. With one split it also writes `out`. False, with nothing
// launched, for anything else.
bool attend_in_registers(Lowering& to, const Attention& with, dim3 blocks);

}  // namespace strata::gpu
