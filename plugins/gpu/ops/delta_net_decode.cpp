// `delta_scan` for a decode step: one block takes a head through all three steps.
#include "plugins/gpu/ops/delta_net.hpp"

namespace strata::gpu {
namespace {

constexpr uint32_t rows_per_lane = 2;
constexpr uint32_t whole_head_threads = widest_head / rows_per_lane * row_lanes;
static_assert(whole_head_threads >= step_rows_limit * warp_size);

// Grid: (value heads, sequences).
template <bool Journals>
STRATA_KERNEL(whole_head_threads, 1)
scan_head(const DeltaScan scan) {
  __shared__ float4 inputs[step_rows_limit][3][widest_head / 4];  // q, k and v
  __shared__ Gates gates[step_rows_limit];
  __shared__ float4 recalled[step_rows_limit][widest_head / 4];
  const strata_sequence sequence = scan.sequences.list[blockIdx.y];
  const uint32_t key_heads = scan.heads.state.key_heads;
  const uint32_t head = blockIdx.x;
  const uint32_t row = threadIdx.x / row_lanes * rows_per_lane;
  StateRows<rows_per_lane, Decay::eager> state(scan.heads, sequence, head, row);

  if (const uint32_t t = whole_head_threads - 1 - threadIdx.x; t < sequence.row_count) {
    gates[t] = input_gates(scan, sequence.first_row + t, head);
  }
  STRATA_UNROLL_BY(1)
  for (uint32_t i = warp_index(); i < 3 * sequence.row_count; i += whole_head_threads / warp_size) {
    const bool is_value = i % 3 == 2;
    const uint32_t index = i % 3 * key_heads + (is_value ? head : head % key_heads);
    inputs[i / 3][i % 3][lane_index()] = input_head(scan, sequence, sequence.first_row + i / 3, index,
                                                    scan.keeps_history && (is_value || head < key_heads));
  }
  __syncthreads();

  STRATA_UNROLL_BY(1)
  for (uint32_t t = 0; t < sequence.row_count; ++t) {
    const auto input = [&](uint32_t which) { return reinterpret_cast<const float*>(inputs[t][which]); };
    state.advance<Journals>(sequence.first_row + t, input(0), input(1), input(2) + row, gates[t],
                            reinterpret_cast<float*>(recalled[t]) + row);
  }
  if constexpr (!Journals) state.store_in(sequence);
  __syncthreads();
  if (warp_index() < sequence.row_count)
    output_head(scan, sequence.first_row + warp_index(), head, reinterpret_cast<const float*>(recalled[warp_index()]));
}

}  // namespace

void scan_step(Lowering& to, const DeltaScan& scan) {
  to.launch(scan.heads.journal != nullptr ? scan_head<true> : scan_head<false>,
            {scan.heads.state.value_heads, scan.sequences.count}, whole_head_threads, scan);
}

}  // namespace strata::gpu
