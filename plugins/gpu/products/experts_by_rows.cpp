// The experts of a window. A block that finds its expert still in host memory fetches its own share first, so
// the link and the cached experts work side by side in one kernel.
#include "plugins/gpu/products/products.hpp"
#include "plugins/gpu/products/strips.hpp"

namespace strata::gpu {
namespace {

// A block of the first stage makes one group of `hidden`: two strips of gate and two of up, each cut in two.
// One of the second has a whole strip of down for each warp.
constexpr uint32_t expert_threads = strip_warps * warp_size;
constexpr uint32_t gate_up_splits = 2;
constexpr uint32_t down_block_rows = strip_warps * strip_rows;

struct ExpertStage {
  ExpertProducts experts;
  StripCuts cuts;
  bool is_down;
  uint32_t wave;
};

// Copies this block's rows of gate and up, and an equal share of down.
STRATA_INLINE void fetch_share(const ExpertProducts& experts, const ExpertTile& tile) {
  const auto fetch = [&](uint8_t* matrix, size_t share_bytes, size_t matrix_bytes) {
    const size_t first = blockIdx.x * share_bytes;
    if (first >= matrix_bytes) return;
    block_copy(matrix + first, tile.source + (matrix - tile.gate) + first,
               first + share_bytes < matrix_bytes ? share_bytes : matrix_bytes - first);
  };
  const size_t gate_bytes = size_t{experts.gate_up.rows} * experts.gate_up.row_bytes;
  const uint32_t down_bytes = experts.down.rows * experts.down.row_bytes;
  fetch(tile.gate, gate_bytes / gridDim.x, gate_bytes);
  fetch(tile.up, gate_bytes / gridDim.x, gate_bytes);
  fetch(tile.down, size_t{ceil_div(down_bytes, 128 * gridDim.x)} * 128, down_bytes);
  __syncthreads();
}

STRATA_INLINE Strip own_strip(const ExpertStage& with, const ExpertTile& tile) {
  if (with.is_down) {
    const Matrix& down = with.experts.down;
    const uint32_t first_row = min(blockIdx.x * down_block_rows + warp_index() * strip_rows, down.rows - strip_rows);
    return {vendor::in_global_memory(tile.down) + first_row * down.row_bytes, strip_rows, 0};
  }
  const uint32_t strip = warp_index() / gate_up_splits;
  const uint32_t first_row = blockIdx.x * group_size + strip % 2 * strip_rows;
  return {vendor::in_global_memory(strip < 2 ? tile.gate : tile.up) + first_row * with.experts.gate_up.row_bytes,
          strip_rows, warp_index() % gate_up_splits};
}

// Both stages are one kernel, so that the decoders are compiled once. Grid: (blocks of rows, tiles).
STRATA_KERNEL(expert_threads, 4) multiply_expert_rows(const ExpertStage with) {
  __shared__ StripSums of_warp[strip_warps];
  const ExpertProducts& experts = with.experts;
  const ExpertTile tile = experts.groups.tiles[blockIdx.y];
  if (tile.count == 0 || tile.wave != with.wave) return;
  if (experts.fetches && !with.is_down && tile.source != nullptr) fetch_share(experts, tile);

  const Matrix shape = with.is_down ? experts.down : experts.gate_up;
  // Each warp brings one token in, and stores it.
  const uint32_t t = warp_index();
  const uint32_t pair = experts.groups.pair_of_slot[tile.first_slot + min(t, tile.count - 1)];
  const auto x_row = [&](uint32_t /*own token*/) {
    return with.is_down ? pair : pair / experts.groups.choices_per_row;
  };
  multiply_strip(shape, with.cuts, own_strip(with, tile), with.is_down ? experts.hidden : experts.x, x_row, tile.count,
                 of_warp[warp_index()]);
  __syncthreads();

  if (t >= tile.count) return;
  const auto sum_of = [&](uint32_t warp) { return of_warp[warp][t][lane_index() % strip_rows]; };
  if (with.is_down) {
    for (uint32_t row = lane_index(); row < down_block_rows; row += warp_size) {
      const uint32_t column = blockIdx.x * down_block_rows + row;
      if (column < shape.rows) experts.results.f32[size_t{pair} * shape.rows + column] = sum_of(row / strip_rows);
    }
  } else {
    const uint32_t gate = lane_index() / strip_rows * gate_up_splits;
    const uint32_t up = gate + strip_warps / 2;
    experts.hidden.put(pair, blockIdx.x * group_size + lane_index(),
                       silu(sum_of(gate) + sum_of(gate + 1)) * (sum_of(up) + sum_of(up + 1)));
  }
}
static_assert(strip_tokens == strip_warps);

}  // namespace

uint32_t expert_strip_tokens(const ExpertProducts& experts) {
  return std::min(strip_batch_tokens(experts.gate_up), strip_batch_tokens(experts.down));
}

void multiply_experts_by_rows(Lowering& to, const ExpertProducts& experts, uint32_t rows) {
  const auto launch = [&](uint32_t blocks, const Matrix& weight, uint32_t splits, bool is_down) {
    const uint32_t tiles = experts.groups.tile_limit;
    const StripCuts cuts = StripCuts::of(weight, splits, strip_warps, std::min(rows, expert_strip_tokens(experts)),
                                         strip_shared_budget(to, blocks * tiles));
    to.launch(multiply_expert_rows, {blocks, tiles}, expert_threads, ExpertStage{experts, cuts, is_down},
              cuts.shared_bytes);
  };
  launch(experts.gate_up.rows / group_size, experts.gate_up, gate_up_splits, false);
  launch(ceil_div(experts.down.rows, down_block_rows), experts.down, 1, true);
}

}  // namespace strata::gpu
