// `delta_scan`. For a prompt it is three kernels, since only the recurrence has to walk the tokens in order.
#include "plugins/gpu/ops/delta_net.hpp"

#include "plugins/gpu/device/tiles.hpp"
#include "plugins/gpu/lowering/ops.hpp"

namespace strata::gpu {
namespace {

constexpr uint32_t batch_tokens = 8;
constexpr uint32_t scan_threads = 128;
constexpr uint32_t lane_rows = 4;
constexpr uint32_t scan_rows = scan_threads / row_lanes * lane_rows;
constexpr uint32_t heads_per_block = 8;  // of the first and the third kernel, a warp each

struct PromptScan : DeltaScan {
  float* prepared;  // [tokens, 2 Hk + Hv, widest_head]; the scan puts S^T q in place of v
  Gates* gates;     // [tokens, Hv]

  [[nodiscard]] STRATA_INLINE float* prepared_head(uint32_t token, uint32_t index) const {
    return prepared + (size_t{token} * (2 * heads.state.key_heads + heads.state.value_heads) + index) * widest_head;
  }
  [[nodiscard]] STRATA_INLINE float* prepared_value(uint32_t token, uint32_t head) const {
    return prepared_head(token, 2 * heads.state.key_heads + head);
  }
};

// Grid: (blocks of the heads of q, k and v, then one for the gates) for each token.
STRATA_KERNEL(heads_per_block* warp_size, 4) prepare_heads(const PromptScan scan) {
  const strata_delta_state& shape = scan.heads.state;
  const uint32_t head_count = 2 * shape.key_heads + shape.value_heads;
  const uint32_t head_blocks = ceil_div(head_count, heads_per_block);
  const uint32_t token = blockIdx.x / (head_blocks + 1);
  const uint32_t block = blockIdx.x % (head_blocks + 1);
  if (block == head_blocks) {
    for (uint32_t head = threadIdx.x; head < shape.value_heads; head += blockDim.x) {
      scan.gates[size_t{token} * shape.value_heads + head] = input_gates(scan, token, head);
    }
    return;
  }
  const uint32_t index = block * heads_per_block + warp_index();
  if (index >= head_count) return;
  store(scan.prepared_head(token, index) + 4 * lane_index(),
        input_head(scan, scan.sequences.of_row(token), token, index, scan.keeps_history));
}

struct alignas(16) ScanBatch {
  float queries[batch_tokens][widest_head];
  float keys[batch_tokens][widest_head];
  float values[batch_tokens][scan_rows];
  Gates gates[batch_tokens];

  // Starts copying the tokens from `first` to before `end` that fit.
  STRATA_INLINE void fill(const PromptScan& scan, uint32_t first, uint32_t end) {
    const strata_delta_state& shape = scan.heads.state;
    const uint32_t key_head = blockIdx.y % shape.key_heads;
    const uint32_t column = 4 * lane_index();
    for (uint32_t t = warp_index(); t < batch_tokens && first + t < end; t += scan_threads / warp_size) {
      tiles::start_copy<16>(&queries[t][column], scan.prepared_head(first + t, key_head) + column);
      tiles::start_copy<16>(&keys[t][column], scan.prepared_head(first + t, shape.key_heads + key_head) + column);
    }
    const uint32_t t = threadIdx.x / (scan_rows / 4);
    if (first + t >= end) return;
    const uint32_t row = threadIdx.x * 4 % scan_rows;
    tiles::start_copy<16>(&values[t][row], scan.prepared_value(first + t, blockIdx.y) + blockIdx.x * scan_rows + row);
    if (row == 0) tiles::start_copy<8>(&gates[t], scan.gates + size_t{first + t} * shape.value_heads + blockIdx.y);
  }
};
static_assert(batch_tokens * scan_rows == 4 * scan_threads);

// Grid: (blocks of state rows, value heads, sequences). One batch arrives while the other is walked.
template <bool Journals>
STRATA_KERNEL(scan_threads, 4)
scan_tokens(const PromptScan scan) {
  __shared__ ScanBatch batches[2];
  const strata_sequence sequence = scan.sequences.list[blockIdx.z];
  const uint32_t end = sequence.first_row + sequence.row_count;
  batches[0].fill(scan, sequence.first_row, end);
  const uint32_t head = blockIdx.y;
  const uint32_t local_row = threadIdx.x / row_lanes * lane_rows;
  const uint32_t row = blockIdx.x * scan_rows + local_row;
  StateRows<lane_rows, Decay::lazy> state(scan.heads, sequence, head, row);

  for (uint32_t first = sequence.first_row, now = 0; first < end; first += batch_tokens, now ^= 1) {
    tiles::finish_copies();
    __syncthreads();
    batches[now ^ 1].fill(scan, first + batch_tokens, end);
    const ScanBatch& batch = batches[now];
    const uint32_t count = min(end - first, batch_tokens);
    STRATA_UNROLL_BY(1)
    for (uint32_t t = 0; t < count; ++t) {
      state.advance<Journals>(first + t, batch.queries[t], batch.keys[t], batch.values[t] + local_row, batch.gates[t],
                              scan.prepared_value(first + t, head) + row);
    }
  }
  if constexpr (!Journals) state.store_in(sequence);
}

// Grid: (tokens, blocks of heads).
STRATA_KERNEL(heads_per_block* warp_size, 4) finish_heads(const PromptScan scan) {
  const uint32_t head = blockIdx.y * heads_per_block + warp_index();
  if (head < scan.heads.state.value_heads) output_head(scan, blockIdx.x, head, scan.prepared_value(blockIdx.x, head));
}

void scan_prompt(Lowering& to, const DeltaScan& steps, uint32_t tokens) {
  constexpr uint32_t threads = heads_per_block * warp_size;
  const strata_delta_state& shape = steps.heads.state;
  const uint32_t head_count = 2 * shape.key_heads + shape.value_heads;
  const PromptScan scan{steps, to.scratch<float>(size_t{tokens} * head_count * widest_head),
                        to.scratch<Gates>(size_t{tokens} * shape.value_heads)};
  to.launch(prepare_heads, {tokens * (ceil_div(head_count, heads_per_block) + 1)}, threads, scan);
  to.launch(steps.heads.journal != nullptr ? scan_tokens<true> : scan_tokens<false>,
            {ceil_div(shape.head_width, scan_rows), shape.value_heads, steps.sequences.count}, scan_threads, scan);
  to.launch(finish_heads, {tokens, ceil_div(shape.value_heads, heads_per_block)}, threads, scan);
}

}  // namespace

void scan_convolved(Lowering& to, const strata_op_delta_scan& op, const Convolution& convolution) {
  require_head_width(op.state);
  const uint32_t tokens = to.value(op.out).rows;
  const bool convolves = convolution.tap_count != 0;
  const bool keeps_history =
      convolves && convolution.input.has_room((convolution.tap_count - 1) * convolution.dilation, tokens);
  const DeltaScan scan{{op.state, to.data(op.journal)},
                       to.sequences(),
                       convolution,
                       to.data(op.gate),
                       to.data(op.alpha),
                       to.data(op.beta),
                       to.data(op.decay_rate),
                       to.data(op.alpha_bias),
                       to.data(op.norm),
                       to.output(op.out, op.state.head_width % warp_size == 0),
                       op.gate_function,
                       op.epsilon,
                       keeps_history};
  tokens <= step_rows_limit ? scan_step(to, scan) : scan_prompt(to, scan, tokens);
  if (convolves && !keeps_history) keep_history(to, convolution.input, tokens);
}

void lower(Lowering& to, const strata_op_delta_scan& op) {
  scan_convolved(to, op, {.input = {.x = to.data(op.qkv), .ring_rows = 1, .width = to.value(op.qkv).columns}});
}

}  // namespace strata::gpu
