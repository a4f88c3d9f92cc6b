// The experts of a window. A block that finds its expert still in host memory fetches its own share first, so
// the link and the cached experts work side by side in one kernel.
#include "plugins/gpu/device/formats.hpp"
#include "plugins/gpu/products/products.hpp"

namespace strata::gpu {
namespace {

constexpr uint32_t expert_threads = 512;
constexpr uint32_t gate_up_lanes = expert_threads / (2 * group_size);  // a block makes one group of `hidden`
constexpr uint32_t down_lanes = 4;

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

// Both stages are one kernel, so that the decoders are compiled once. Grid: (rows' blocks, tiles).
template <int Tokens>
STRATA_KERNEL(expert_threads, 2)
multiply_expert_rows(const ExpertStage with) {
  const ExpertProducts& experts = with.experts;
  const ExpertTile tile = experts.groups.tiles[blockIdx.y];
  if (tile.count == 0 || tile.wave != with.wave) return;
  if (!with.is_down && tile.source != nullptr) fetch_share(experts, tile);

  const Matrix shape = with.is_down ? experts.down : experts.gate_up;
  const Rows x = with.is_down ? experts.hidden : experts.x;
  const uint32_t lanes = with.is_down ? down_lanes : gate_up_lanes;
  const uint32_t lane = threadIdx.x % lanes;
  const uint32_t local_row = threadIdx.x / lanes;
  const uint32_t row = with.is_down ? blockIdx.x * (expert_threads / down_lanes) + local_row
                                    : blockIdx.x * group_size + local_row % group_size;
  const uint8_t* matrix = with.is_down ? tile.down : (local_row < group_size ? tile.gate : tile.up);
  const uint8_t* weights = vendor::in_global_memory(matrix) + size_t{min(row, shape.rows - 1)} * shape.row_bytes;
  prefetch_row(weights, shape.row_bytes, lane, lanes);

  __shared__ float gate_and_up[Tokens][2 * group_size];
  for (uint32_t first = 0; first < tile.count; first += Tokens) {
    const uint32_t count = tile.count - first;
    const uint32_t* pairs = experts.groups.pair_of_slot + tile.first_slot + first;
    uint32_t x_rows[Tokens];
    STRATA_UNROLL
    for (uint32_t t = 0; t < Tokens; ++t) {
      x_rows[t] = pairs[min(t, count - 1)] / (with.is_down ? 1 : experts.groups.choices_per_row);
    }
    float sums[Tokens] = {};
    add_quant_dots(shape.type, weights, lane, lanes, x, x_rows, count, sums);
    STRATA_UNROLL
    for (uint32_t t = 0; t < Tokens; ++t) {
      if (t >= count) break;
      const float sum = warp_sum(sums[t], lanes);
      if (lane != 0) continue;
      if (!with.is_down) {
        gate_and_up[t][local_row] = sum;
      } else if (row < shape.rows) {
        experts.results.f32[size_t{x_rows[t]} * shape.rows + row] = sum;
      }
    }
    if (with.is_down) continue;
    __syncthreads();
    if (warp_index() < Tokens && warp_index() < count) {
      const float* own = gate_and_up[warp_index()] + lane_index();
      experts.hidden.put(pairs[warp_index()], blockIdx.x * group_size + lane_index(), silu(own[0]) * own[group_size]);
    }
    __syncthreads();
  }
}

}  // namespace

void multiply_experts_by_rows(Lowering& to, const ExpertProducts& experts) {
  const bool has_one_row = experts.groups.tile_limit <= experts.groups.choices_per_row;
  const auto kernel = has_one_row ? multiply_expert_rows<1> : multiply_expert_rows<4>;
  const uint32_t tiles = experts.groups.tile_limit;
  to.launch(kernel, {experts.gate_up.rows / group_size, tiles}, expert_threads, ExpertStage{experts, false});
  to.launch(kernel, {ceil_div(experts.down.rows, expert_threads / down_lanes), tiles}, expert_threads,
            ExpertStage{experts, true});
}

}  // namespace strata::gpu
