// The experts of a window. A block that finds its expert still in host memory fetches its own share first, so
// the link and the cached experts work side by side in one kernel.
#include "plugins/gpu/products/products.hpp"
#include "plugins/gpu/products/row_pairs.hpp"

namespace strata::gpu {
namespace {

// A block of the first stage makes one group of `hidden`: each of its pairs is a row of gate and one of up.
constexpr uint32_t gate_up_lanes = pair_threads / group_size;
constexpr uint32_t down_lanes = 4;
constexpr uint32_t down_block_rows = 2 * pair_threads / down_lanes;

struct ExpertStage {
  ExpertProducts experts;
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

// Both stages are one kernel, so that the decoders are compiled once. Grid: (blocks of rows, tiles).
STRATA_KERNEL(pair_threads, 4) multiply_expert_rows(const ExpertStage with) {
  __shared__ float results[pair_tokens][down_block_rows];
  const ExpertProducts& experts = with.experts;
  const ExpertTile tile = experts.groups.tiles[blockIdx.y];
  if (tile.count == 0 || tile.wave != with.wave) return;
  if (experts.fetches && !with.is_down && tile.source != nullptr) fetch_share(experts, tile);

  const Matrix shape = with.is_down ? experts.down : experts.gate_up;
  const uint32_t block_rows = with.is_down ? down_block_rows : group_size;
  const uint32_t local_row = with.is_down ? threadIdx.x / down_lanes * 2 : threadIdx.x / gate_up_lanes;
  const uint32_t offset =
      min(blockIdx.x * block_rows + local_row, shape.rows - (with.is_down ? 2 : 1)) * shape.row_bytes;
  const uint8_t* first_row = vendor::in_global_memory(with.is_down ? tile.down : tile.gate) + offset;
  const uint8_t* second_row = vendor::in_global_memory(with.is_down ? tile.down + shape.row_bytes : tile.up) + offset;
  const uint32_t* pairs = experts.groups.pair_of_slot + tile.first_slot;
  multiply_pair(
      shape, {first_row, second_row}, with.is_down ? down_lanes : gate_up_lanes,
      with.is_down ? experts.hidden : experts.x,
      [&](uint32_t t) { return with.is_down ? pairs[t] : pairs[t] / experts.groups.choices_per_row; }, tile.count,
      [&](uint32_t t, float first, float second) {
        results[t][local_row] = first;
        results[t][local_row + (with.is_down ? 1 : group_size)] = second;
      });
  __syncthreads();

  // Each warp stores one token.
  if (warp_index() >= tile.count) return;
  const uint32_t pair = pairs[warp_index()];
  const float* own = results[warp_index()];
  const uint32_t first_column = blockIdx.x * block_rows;
  if (!with.is_down) {
    return experts.hidden.put(pair, first_column + lane_index(),
                              silu(own[lane_index()]) * own[group_size + lane_index()]);
  }
  for (uint32_t i = lane_index(); i < down_block_rows && first_column + i < shape.rows; i += warp_size) {
    experts.results.f32[size_t{pair} * shape.rows + first_column + i] = own[i];
  }
}
static_assert(pair_tokens * warp_size == pair_threads);

}  // namespace

uint32_t expert_batch_tokens(const ExpertProducts& experts) {
  return StagedTokens{std::max(experts.gate_up.width, experts.down.width) / group_size}.room();
}

void multiply_experts_by_rows(Lowering& to, const ExpertProducts& experts, uint32_t rows) {
  const auto launch = [&](const Matrix& weight, uint32_t block_rows, bool is_down) {
    const size_t shared_bytes =
        size_t{std::min(rows, expert_batch_tokens(experts))} * StagedTokens{weight.width / group_size}.token_bytes();
    to.launch(multiply_expert_rows, {ceil_div(weight.rows, block_rows), experts.groups.tile_limit}, pair_threads,
              ExpertStage{experts, is_down}, shared_bytes);
  };
  launch(experts.gate_up, group_size, false);
  launch(experts.down, down_block_rows, true);
}

}  // namespace strata::gpu
