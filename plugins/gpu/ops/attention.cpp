// `attention`. Every query has its own cells, so the heads that share a KV head form the rows of its tiles.
// A query's cells are split over several blocks when there are few queries; a second kernel joins the splits.
#include "plugins/gpu/ops/attention.hpp"

#include "plugins/gpu/device/tiles.hpp"
#include "plugins/gpu/lowering/ops.hpp"

namespace strata::gpu {
namespace {

constexpr uint32_t widest_tiled_head = 256;
constexpr uint32_t widest_attention_head = 512;
constexpr uint32_t most_splits = 64;

// In F32, for any shape: a warp for each head. Grid: (rows, blocks of heads, splits).
STRATA_KERNEL(attention_threads, 1) attend_exactly(const Attention with) {
  constexpr uint32_t groups = widest_attention_head / warp_size;
  const uint32_t row = blockIdx.x;
  const uint32_t head = blockIdx.y * warp_count() + warp_index();
  if (head >= with.heads) return;
  const uint32_t width = with.keys.head_width;
  const uint32_t kv_head = head / (with.heads / with.keys.heads);
  const strata_sequence sequence = with.sequences.of_row(row);
  const CellList cells = with.cells_of(sequence, row);
  const auto for_each_value = [&](auto use) {
    STRATA_UNROLL
    for (uint32_t g = 0; g < groups; ++g) {
      if (g * warp_size + lane_index() < width) use(g, g * warp_size + lane_index());
    }
  };
  float query[groups] = {};
  STRATA_UNROLL
  for (uint32_t g = 0; g < groups; ++g) {
    if (g * warp_size < width) query[g] = with.query_at(row, head, g * warp_size + lane_index());
  }
  float sums[groups] = {};
  Softmax softmax{lowest_score, 0};
  const uint2 split = with.own_split(cells);
  for (uint32_t entry = split.x; entry < split.y; ++entry) {
    const Cell key = with.keys.at(sequence, kv_head, cells[entry]);
    const Cell value = with.values.at(sequence, kv_head, cells[entry]);
    float score = 0;
    for_each_value([&](uint32_t g, uint32_t i) { score += query[g] * with.keys.read(key, i); });
    score = warp_sum(score);
    const float largest = fmaxf(softmax.largest, score);
    const float fade = expf(softmax.largest - largest);
    const float weight = expf(score - largest);
    softmax = {largest, softmax.mass * fade + weight};
    for_each_value([&](uint32_t g, uint32_t i) { sums[g] = sums[g] * fade + weight * with.values.read(value, i); });
  }
  const size_t index = with.split_index(row, head);
  for_each_value([&](uint32_t g, uint32_t i) { with.partial[index * width + i] = sums[g]; });
  if (lane_index() == 0) with.softmaxes[index] = softmax;
}

// All in F16, with rows padded by 16 bytes.
struct alignas(16) AttentionTiles {
  static constexpr uint32_t stride_bytes = 2 * widest_tiled_head + 16;
  static constexpr uint32_t weights_stride_bytes = 2 * tile_cells + 16;

  uint8_t queries[tile_heads * stride_bytes];
  uint8_t keys[tile_cells * stride_bytes];
  uint8_t values[tile_cells * stride_bytes];
  uint8_t weights[tile_heads * weights_stride_bytes];
  float scores[tile_heads][tile_cells + 4];
  float fades[tile_heads];
};

// A thread's quarter of one cell's key and value, between its loads and its place in the tile.
struct CellQuarter {
  static constexpr uint32_t pieces = widest_tiled_head / 16 / 4;
  CellPiece keys[pieces];
  CellPiece values[pieces];

  STRATA_INLINE void fetch(const Attention& with, uint8_t* page, uint32_t kv_head, uint32_t cell) {
    const Cell key = with.keys.in_page(page, kv_head, cell);
    const Cell value = with.values.in_page(page, kv_head, cell);
    STRATA_UNROLL
    for (uint32_t i = 0, piece = threadIdx.x % 4; i < pieces; ++i, piece += 4) {
      if (16 * piece >= with.keys.head_width) break;
      keys[i] = CellPiece::fetch(with.keys.type, key, piece);
      values[i] = CellPiece::fetch(with.values.type, value, piece);
    }
  }

  STRATA_INLINE void store_to(const Attention& with, AttentionTiles& tile) const {
    STRATA_UNROLL
    for (uint32_t i = 0, piece = threadIdx.x % 4; i < pieces; ++i, piece += 4) {
      if (16 * piece >= with.keys.head_width) break;
      const uint32_t at = threadIdx.x / 4 * AttentionTiles::stride_bytes + 32 * piece;
      keys[i].store_as_f16(with.keys.type, tile.keys + at);
      values[i].store_as_f16(with.values.type, tile.values + at);
    }
  }
};

// Each warp scores 8 cells against all heads.
STRATA_INLINE void score_tile(AttentionTiles& tile, uint32_t width) {
  constexpr uint32_t stride_bytes = AttentionTiles::stride_bytes;
  float scores[2][4] = {};
  STRATA_UNROLL_BY(2)
  for (uint32_t at = 0; at < 2 * width; at += 64) {
    STRATA_UNROLL
    for (uint32_t half = 0; half < 2; ++half) {
      tiles::TileA a;
      tiles::TileB b;
      a.load(tile.queries + at + 32 * half, stride_bytes);
      b.load(tile.keys + warp_index() * 8 * stride_bytes + at + 32 * half, stride_bytes);
      tiles::multiply_f16(scores[half], a, b);
    }
  }
  STRATA_UNROLL
  for (uint32_t i = 0; i < 4; ++i)
    tile.scores[tile_row(i)][warp_index() * 8 + tile_column(i)] = scores[0][i] + scores[1][i];
}

// Eight lanes turn a head's scores into weights. Only the first `count` cells exist.
STRATA_INLINE void weigh_tile(AttentionTiles& tile, uint32_t count, Softmax& softmax) {
  const uint32_t head = threadIdx.x / 8;
  const uint32_t first = threadIdx.x % 8 * 4;
  const auto four = load<float4>(&tile.scores[head][first]);
  const float scores[4] = {four.x, four.y, four.z, four.w};
  float largest = softmax.largest;
  STRATA_UNROLL
  for (uint32_t i = 0; i < 4; ++i) largest = first + i < count ? fmaxf(largest, scores[i]) : largest;
  largest = warp_max(largest, 8);
  uint32_t weights[4];
  float mass = 0;
  STRATA_UNROLL
  for (uint32_t i = 0; i < 4; ++i) {
    weights[i] = to_f16(first + i < count ? vendor::fast_exp(scores[i] - largest) : 0.0F);
    mass += from_f16(weights[i]);
  }
  store(tile.weights + head * AttentionTiles::weights_stride_bytes + 2 * first,
        uint2{weights[0] | weights[1] << 16, weights[2] | weights[3] << 16});
  const float fade = vendor::fast_exp(softmax.largest - largest);
  softmax = {largest, softmax.mass * fade + warp_sum(mass, 8)};
  if (first == 0) tile.fades[head] = fade;
}

// A warp's sums: of the value columns from 32 run + 8 warp on.
using ValueSums = float[widest_tiled_head / 32][4];

STRATA_INLINE void add_values(const AttentionTiles& tile, uint32_t width, ValueSums& sums) {
  constexpr uint32_t stride_bytes = AttentionTiles::stride_bytes;
  tiles::TileA weights[2];
  weights[0].load(tile.weights, AttentionTiles::weights_stride_bytes);
  weights[1].load(tile.weights + 32, AttentionTiles::weights_stride_bytes);
  const float fades[2] = {tile.fades[tile_row(0)], tile.fades[tile_row(2)]};
  STRATA_UNROLL
  for (uint32_t run = 0; run < widest_tiled_head / 32; ++run) {
    if (32 * run >= width) continue;
    STRATA_UNROLL
    for (uint32_t i = 0; i < 4; ++i) sums[run][i] *= fades[i / 2];
    STRATA_UNROLL
    for (uint32_t half = 0; half < 2; ++half) {
      tiles::TileB values;
      values.load_transposed(tile.values + half * 16 * stride_bytes + 64 * run + 16 * warp_index(), stride_bytes);
      tiles::multiply_f16(sums[run], weights[half], values);
    }
  }
}

// Grid: (rows, tiles of heads of each KV head, splits). The next tile's cells are loaded while one is
// multiplied.
STRATA_KERNEL(attention_threads, 3) attend_in_tiles(const Attention with) {
  __shared__ AttentionTiles tile;
  const uint32_t row = blockIdx.x;
  const uint32_t width = with.keys.head_width;
  const HeadTile own = with.own_heads();
  const strata_sequence sequence = with.sequences.of_row(row);
  const CellList cells = with.cells_of(sequence, row);
  const uint2 split = with.own_split(cells);

  ValueSums sums = {};
  Softmax softmax{lowest_score, 0};
  if (split.x < split.y) {
    // Past the end, a tile repeats the last cell: cells never written could hold NaN.
    const auto cell_of_tile = [&](uint32_t first) { return cells[min(first + threadIdx.x / 4, split.y - 1)]; };
    CellQuarter quarter;
    uint32_t cell = cell_of_tile(split.x);
    quarter.fetch(with, with.keys.page_of(sequence, cell), own.kv_head, cell);
    cell = cell_of_tile(split.x + tile_cells);
    for (uint32_t first = warp_index() * warp_size; first < width; first += attention_threads) {
      STRATA_UNROLL_BY(4)
      for (uint32_t head = 0; head < tile_heads; ++head) {
        const uint32_t i = first + lane_index();
        store(tile.queries + head * AttentionTiles::stride_bytes + 2 * i,
              to_f16(with.query_at(row, own.first + min(head, own.count - 1), i)));
      }
    }
    for (uint32_t first = split.x; first < split.y; first += tile_cells) {
      uint8_t* next_page = with.keys.page_of(sequence, cell);
      quarter.store_to(with, tile);
      if (first + tile_cells < split.y) quarter.fetch(with, next_page, own.kv_head, cell);
      cell = cell_of_tile(first + 2 * tile_cells);
      __syncthreads();
      score_tile(tile, width);
      __syncthreads();
      weigh_tile(tile, split.y - first, softmax);
      __syncthreads();
      add_values(tile, width, sums);
      __syncthreads();
    }
  }
  if (threadIdx.x % 8 == 0 && threadIdx.x / 8 < own.count) {
    with.softmaxes[with.split_index(row, own.first + threadIdx.x / 8)] = softmax;
  }
  STRATA_UNROLL
  for (uint32_t run = 0; run < widest_tiled_head / 32; ++run) {
    STRATA_UNROLL
    for (uint32_t i = 0; i < 4; i += 2) {
      if (32 * run >= width || tile_row(i) >= own.count) continue;
      store(with.partial + with.split_index(row, own.first + tile_row(i)) * width + 32 * run + 8 * warp_index() +
                tile_column(0),
            float2{sums[run][i], sums[run][i + 1]});
    }
  }
}

// A warp for each group of 32 of a head. Grid: (rows, blocks of groups of all heads).
STRATA_KERNEL(attention_threads, 1) join_splits(const Attention with) {
  const uint32_t row = blockIdx.x;
  const uint32_t width = with.keys.head_width;
  const uint32_t groups = ceil_div(width, warp_size);
  const uint32_t index = blockIdx.y * warp_count() + warp_index();
  const uint32_t head = index / groups;
  if (head >= with.heads) return;
  const uint32_t column = index % groups * warp_size + lane_index();
  const uint32_t i = min(column, width - 1);
  const size_t head_index = size_t{row} * with.heads + head;
  const Softmax* softmaxes = with.softmaxes + head_index * with.splits;
  const float gate = with.gate != nullptr ? sigmoid(with.gate[(2 * head_index + 1) * width + i]) : 1.0F;

  float largest = lowest_score;
  for (uint32_t split = lane_index(); split < with.splits; split += warp_size)
    largest = fmaxf(largest, softmaxes[split].largest);
  largest = warp_max(largest);
  float sum = 0;
  float mass = 0;
  STRATA_UNROLL_BY(16)
  for (uint32_t split = 0; split < with.splits; ++split) {
    const float fade = vendor::fast_exp(softmaxes[split].largest - largest);
    sum += fade * with.partial[(head_index * with.splits + split) * width + i];
    mass += fade * softmaxes[split].mass;
  }
  with.out.put(row, head * width + column, with.values.change_basis(sum / mass) * gate, column < width);
}

}  // namespace

void lower(Lowering& to, const strata_op_attention& op) {
  const uint32_t width = op.keys.head_width;
  require(width <= widest_attention_head && op.values.head_width == width, "attention",
          "key and value heads of one width, at most " + std::to_string(widest_attention_head));
  const uint32_t rows = to.value(op.query).rows;
  const uint32_t heads = to.value(op.query).columns / width;
  const uint32_t budget = op.blocks != STRATA_NO_VALUE ? to.value(op.blocks).columns : 0;
  const uint32_t most_cells = budget != 0 ? (budget + 1) * op.block_cells : to.settings().position_limit;
  const uint32_t head_tiles = op.keys.heads * ceil_div(heads / op.keys.heads, tile_heads);
  // Not from the device's size: the workspace must be known without one.
  constexpr uint32_t wanted_blocks = 512;
  const uint32_t splits =
      std::clamp(std::min(wanted_blocks / (rows * head_tiles), ceil_div(most_cells, 2 * tile_cells)), 1U, most_splits);
  // Enough for any number of splits, so that more rows or a longer context never need less.
  const size_t partials = size_t{heads} * std::max(rows, std::min(rows * most_splits, wanted_blocks / head_tiles));

  const Attention with{to.data(op.query),
                       to.data(op.gate),
                       to.data<int32_t>(op.blocks),
                       Plane::of(op.keys, to.settings().page_cells),
                       Plane::of(op.values, to.settings().page_cells),
                       to.sequences(),
                       to.scratch<float>(partials * width),
                       to.scratch<Softmax>(partials),
                       to.output(op.out, width % warp_size == 0),
                       heads,
                       budget,
                       op.block_cells,
                       splits,
                       op.scale};
  constexpr uint32_t warps = attention_threads / warp_size;
  if (to.is_exact() || op.keys.type == STRATA_CACHE_F32 || op.values.type == STRATA_CACHE_F32 ||
      width % warp_size != 0 || width > widest_tiled_head) {
    to.launch(attend_exactly, {rows, ceil_div(heads, warps), splits}, attention_threads, with);
  } else if (attend_in_registers(to, with, {rows, head_tiles, splits})) {
    if (splits == 1) return;
  } else {
    to.launch(attend_in_tiles, {rows, head_tiles, splits}, attention_threads, with);
  }
  to.launch(join_splits, {rows, ceil_div(heads * ceil_div(width, warp_size), warps)}, attention_threads, with);
}

}  // namespace strata::gpu
