// The frame of the tiled products: a block multiplies 128 weight rows by up to 128 tokens.
//
// A core runs the loop over the width for one kind of weight. Each warp takes some runs of 16 weight rows by every
// other run of 8 tokens, so that a tile with few tokens still spreads over all of them.
#pragma once

#include "plugins/gpu/device/group.hpp"
#include "plugins/gpu/device/tiles.hpp"
#include "plugins/gpu/products/products.hpp"

namespace strata::gpu {

inline constexpr uint32_t tile_weights = 128;
// Of one warp. A portable tile takes four times the registers.
constexpr uint32_t weight_runs_with(bool fragments) { return fragments ? 4 : 2; }
constexpr uint32_t tile_threads_with(uint32_t runs) { return 2 * (tile_weights / 16 / runs) * warp_size; }
inline constexpr uint32_t weight_runs = weight_runs_with(has_fragments);
inline constexpr uint32_t weight_warps = tile_weights / 16 / weight_runs;
inline constexpr uint32_t tile_threads = tile_threads_with(weight_runs);
inline constexpr uint32_t token_runs = 8;  // of one warp

// The cores stage 64 bytes of each row at a time. The padding keeps eight rows in different banks.
inline constexpr uint32_t stage_bytes = 64;
inline constexpr uint32_t stage_stride_bytes = stage_bytes + 16;

// The sums go back through shared memory, half the tokens at a time, to be stored along rows.
inline constexpr uint32_t sums_stride = tile_weights + 4;
inline constexpr size_t tile_sums_bytes = size_t{tile_tokens} / 2 * sums_stride * sizeof(float);

// [run of 16 weight rows][run of 8 tokens][as in tiles.hpp]
using TileSums = float[weight_runs][token_runs][4];

// A gated job's tile takes an equal run of rows from each of the matrices that it combines.
__host__ __device__ constexpr uint32_t outputs_per_tile(TileJob job) {
  return tile_weights / (job == TileJob::expert_gate_up ? 2 : (job == TileJob::stream_mix ? 4 : 1));
}

STRATA_INLINE uint32_t first_weight_of_run(uint32_t run) {
  return (warp_index() % weight_warps * weight_runs + run) * 16;
}
STRATA_INLINE uint32_t first_token_of_run(uint32_t run) { return run * 16 + warp_index() / weight_warps * 8; }

// Where this block's operands are. In shared memory.
struct TileOperands {
  const uint8_t* weight_rows[tile_weights];
  uint32_t x_rows[tile_tokens];
  uint32_t out_rows[tile_tokens];
};

// What a core works on.
struct TileWork {
  const TileOperands& operands;
  const Rows& x;
  strata_type type;
  uint32_t token_count;
  uint32_t first_column;
  uint32_t end_column;

  [[nodiscard]] STRATA_INLINE const uint8_t* weight_row(uint32_t index) const {
    return vendor::in_global_memory(operands.weight_rows[index]);
  }
  [[nodiscard]] STRATA_INLINE size_t x_start(uint32_t token) const { return size_t{operands.x_rows[token]} * x.width; }
  [[nodiscard]] STRATA_INLINE uint32_t first_x_group(uint32_t token) const {
    return operands.x_rows[token] * (x.width / group_size);
  }
  // Runs are skipped in twos, which leaves the compiler two to interleave.
  [[nodiscard]] STRATA_INLINE bool ends_before(uint32_t run) const { return run / 2 * 32 >= token_count; }
};

// Dense tiles go through so many tiles of tokens before the next of weights. The blocks that run at once then share
// both operands, which lets a second-level cache of 3 MB serve them.
__host__ __device__ constexpr uint32_t band_of(uint32_t tokens) {
  return tokens < 8 * tile_tokens ? ceil_div(tokens, tile_tokens) : 8;
}

struct TilePosition {
  uint32_t outputs;  // each counts tiles
  uint32_t tokens;
  uint32_t split;
};

// Returns the number of tokens.
STRATA_INLINE uint32_t locate_operands(const TiledProduct& product, TilePosition position, TileOperands& operands) {
  const uint32_t i = threadIdx.x;
  const Matrix& weight = product.weight;
  const uint32_t run_rows = outputs_per_tile(product.job);
  const uint32_t row = position.outputs * run_rows + i % run_rows;
  if (is_of_experts(product.job)) {
    const ExpertTile& tile = product.groups.tiles[product.groups.wave_tiles[position.tokens]];
    if (i >= tile_weights) return tile.count;
    const bool is_down = product.job == TileJob::expert_down;
    const uint8_t* matrix =
        is_down ? tile.down : (i < run_rows && product.job != TileJob::expert_up ? tile.gate : tile.up);
    operands.weight_rows[i] = matrix + size_t{min(row, weight.rows - 1)} * weight.row_bytes;
    operands.out_rows[i] = product.groups.pair_of_slot[tile.first_slot + min(i, tile.count - 1)];
    operands.x_rows[i] = operands.out_rows[i] / (is_down ? 1 : product.groups.choices_per_row);
    return tile.count;
  }
  const uint32_t count = min(product.tokens - position.tokens * tile_tokens, tile_tokens);
  if (i >= tile_weights) return count;
  const uint32_t index = product.job == TileJob::stream_mix
                             ? i / run_rows * product.mix.width + min(row, product.mix.width - 1)
                             : min(row, weight.rows + product.appended.rows - 1);
  operands.weight_rows[i] = index < weight.rows
                                ? weight.data + size_t{index & ~(product.interleaved_rows - 1)} * weight.row_bytes
                                : product.appended.data + size_t{index - weight.rows} * weight.row_bytes;
  operands.x_rows[i] = position.tokens * tile_tokens + min(i, count - 1);
  operands.out_rows[i] = operands.x_rows[i] * product.splits + position.split;
  return count;
}

// A lane finishes and stores four outputs of a token. `sums` is [count, sums_stride].
STRATA_INLINE void store_tokens(const TiledProduct& product, uint32_t output_tile, const uint32_t* out_rows,
                                const float* sums, uint32_t count) {
  const uint32_t outputs = outputs_per_tile(product.job);
  const uint32_t warp_tokens = tile_weights / outputs;
  const uint32_t own_column = 4 * lane_index() & (outputs - 1);
  const uint32_t own_token = lane_index() * warp_tokens / warp_size;
  const uint32_t column = output_tile * outputs + own_column;
  const uint32_t columns_left = product.out.width - min(column, product.out.width);
  STRATA_UNROLL_BY(2)
  for (uint32_t first = warp_index() * warp_tokens; first < count; first += tile_threads / warp_size * warp_tokens) {
    const uint32_t token = min(first + own_token, count - 1);
    const auto sums_of_run = [&](uint32_t run) {
      return load<float4>(sums + token * sums_stride + run * outputs + own_column);
    };
    float4 results = sums_of_run(0);
    if (product.job == TileJob::expert_gate_up) results = results * sigmoid(results) * sums_of_run(1);
    if (product.job == TileJob::stream_mix) results = product.mix.four_at<4>(out_rows[token], column, sums_of_run);
    product.out.put(out_rows[token], column, results, first + own_token < count ? columns_left : 0);
  }
}
static_assert(tile_weights == 4 * warp_size);

template <class Core>
STRATA_INLINE void multiply_tile(const TiledProduct& product, TilePosition position) {
  __shared__ TileOperands operands;
  const uint32_t count = locate_operands(product, position, operands);
  __syncthreads();

  const uint32_t share = product.weight.width / product.splits;
  TileSums sums = {};
  Core::run({operands, product.x, product.weight.type, count, position.split * share, (position.split + 1) * share},
            sums);

  auto* staged = reinterpret_cast<float*>(vendor::dynamic_shared());
  constexpr uint32_t half = tile_tokens / 2;
  STRATA_UNROLL
  for (uint32_t first = 0; first < tile_tokens; first += half) {
    if (first >= count) continue;
    __syncthreads();
    STRATA_UNROLL
    for (uint32_t run = 0; run < token_runs / 2; ++run) {
      STRATA_UNROLL
      for (uint32_t i = 0; i < 4 * weight_runs; ++i) {
        staged[(first_token_of_run(run) + tile_column(i % 4)) * sums_stride + first_weight_of_run(i / 4) +
               tile_row(i % 4)] = sums[i / 4][first / 16 + run][i % 4];
      }
    }
    __syncthreads();
    store_tokens(product, position.outputs, operands.out_rows + first, staged, min(count - first, half));
  }
}

// Grid: for experts (tiles of outputs, shares of the wave's tiles), and otherwise (tiles of tokens in a band and then
// of outputs, bands, splits).
template <class Core>
STRATA_KERNEL(tile_threads, 2)
multiply_tiles(const TiledProduct product) {
  const bool is_dense = !is_of_experts(product.job);
  TilePosition position{blockIdx.x, blockIdx.y, blockIdx.z};
  const uint32_t band = band_of(product.tokens);
  if (is_dense) position = {blockIdx.x / band, blockIdx.y * band + blockIdx.x % band, blockIdx.z};
  const uint32_t token_tiles = is_dense ? ceil_div(product.tokens, tile_tokens) : product.groups.counts->in_wave;
  STRATA_UNROLL_BY(1)
  for (; position.tokens < token_tiles; position.tokens += gridDim.y) {
    multiply_tile<Core>(product, position);
    if (is_dense) return;
    __syncthreads();
  }
}

template <class Core>
void launch_tiles(Lowering& to, const TiledProduct& product) {
  const uint32_t output_tiles = ceil_div(product.out.width, outputs_per_tile(product.job));
  const uint32_t band = band_of(product.tokens);
  const dim3 blocks = is_of_experts(product.job)
                          ? dim3{output_tiles, product.groups.wave_shares()}
                          : dim3{band * output_tiles, ceil_div(product.tokens, band * tile_tokens), product.splits};
  to.launch(multiply_tiles<Core>, blocks, tile_threads_with(weight_runs_with(to.capacity().has_fragments)), product,
            std::max(Core::shared_bytes, tile_sums_bytes));
}

// False if the product is not worth unpacking its weights for.
bool launch_unpacked_tiles(Lowering& to, const TiledProduct& product);
// One for each file that compiles a family of formats. False if the weight is of another.
bool launch_scalar_tiles(Lowering& to, const TiledProduct& product);
bool launch_k_tiles(Lowering& to, const TiledProduct& product);
bool launch_vector_tiles(Lowering& to, const TiledProduct& product);

}  // namespace strata::gpu
