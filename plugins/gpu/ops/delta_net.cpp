// `delta_scan` and `state_commit`.
//
// A scan is three kernels. The first convolves and normalises every head of every token. In the second, eight
// lanes keep two rows of a head's state in registers, as the rows are independent, and walk the tokens. The third
// normalises and gates the results.
#include "plugins/gpu/ops/delta_net.hpp"

#include "plugins/gpu/device/float_formats.hpp"
#include "plugins/gpu/device/tiles.hpp"
#include "plugins/gpu/lowering/ops.hpp"

namespace strata::gpu {
namespace {

constexpr uint32_t widest_head = 128;  // narrower ones are padded with zeros
constexpr uint32_t row_lanes = 8;
constexpr uint32_t lane_quads = widest_head / row_lanes / 4;
constexpr uint32_t batch_tokens = 16;
constexpr uint32_t scan_threads = 128;
constexpr uint32_t rows_per_lane = 2;
constexpr uint32_t scan_rows = scan_threads / row_lanes * rows_per_lane;
constexpr uint32_t heads_per_block = 8;  // of the first and the third kernel, a warp each

// A lane's share of a row of keys.
struct KeyShare {
  float4 quads[lane_quads];

  STRATA_INLINE static uint32_t first_key(uint32_t quad) { return 4 * (quad * row_lanes + threadIdx.x % row_lanes); }

  STRATA_INLINE static KeyShare from_padded(const float* row) {
    KeyShare share;
    STRATA_UNROLL
    for (uint32_t i = 0; i < lane_quads; ++i) share.quads[i] = load<float4>(row + first_key(i));
    return share;
  }

  STRATA_INLINE static KeyShare from(const float* row, uint32_t width, bool is_aligned) {
    if (width == widest_head && is_aligned) return from_padded(row);
    const auto at = [&](uint32_t key) { return key < width ? row[key] : 0.0F; };
    KeyShare share;
    STRATA_UNROLL
    for (uint32_t i = 0; i < lane_quads; ++i) {
      const uint32_t key = first_key(i);
      share.quads[i] = {at(key), at(key + 1), at(key + 2), at(key + 3)};
    }
    return share;
  }

  STRATA_INLINE void store_to(float* row, uint32_t width) const {
    STRATA_UNROLL
    for (uint32_t i = 0; i < lane_quads; ++i) {
      const uint32_t key = first_key(i);
      if (width == widest_head) {
        store(row + key, quads[i]);
        continue;
      }
      if (key < width) row[key] = quads[i].x;
      if (key + 1 < width) row[key + 1] = quads[i].y;
      if (key + 2 < width) row[key + 2] = quads[i].z;
      if (key + 3 < width) row[key + 3] = quads[i].w;
    }
  }

  [[nodiscard]] STRATA_INLINE float dot_share(const KeyShare& other) const {
    float sums[2] = {};
    STRATA_UNROLL
    for (uint32_t i = 0; i < lane_quads; ++i) sums[i % 2] = dot(quads[i], other.quads[i], sums[i % 2]);
    return sums[0] + sums[1];
  }

  STRATA_INLINE void update(float decay, const KeyShare& key, float delta) {
    STRATA_UNROLL
    for (uint32_t i = 0; i < lane_quads; ++i) {
      const float4 k = key.quads[i];
      float4& s = quads[i];
      s = {fmaf(k.x, delta, decay * s.x), fmaf(k.y, delta, decay * s.y), fmaf(k.z, delta, decay * s.z),
           fmaf(k.w, delta, decay * s.w)};
    }
  }
};

struct DeltaHeads {
  strata_delta_state state;
  float* journal;  // may be null

  [[nodiscard]] STRATA_INLINE uint32_t width() const { return state.head_width; }

  [[nodiscard]] STRATA_INLINE float* state_row(const strata_sequence& sequence, uint32_t head, uint32_t row) const {
    return state_of(sequence, state.offset_bytes) + (size_t{head} * width() + min(row, width() - 1)) * width();
  }
  [[nodiscard]] STRATA_INLINE KeyShare load_state(const strata_sequence& sequence, uint32_t head, uint32_t row) const {
    return sequence.first_position == 0 ? KeyShare{} : KeyShare::from(state_row(sequence, head, row), width(), true);
  }

  [[nodiscard]] STRATA_INLINE float* journal_key(uint32_t token, uint32_t key_head) const {
    const uint32_t journal_width = (state.key_heads + state.value_heads) * width() + state.value_heads;
    return journal + size_t{token} * journal_width + key_head * width();
  }
  [[nodiscard]] STRATA_INLINE float* journal_delta(uint32_t token, uint32_t head) const {
    return journal_key(token, state.key_heads + head);
  }
  [[nodiscard]] STRATA_INLINE float* journal_decay(uint32_t token, uint32_t head) const {
    return journal_delta(token, state.value_heads) + head;
  }
};

struct alignas(8) Gates {
  float decay;
  float strength;
};

struct DeltaScan {
  DeltaHeads heads;
  Sequences sequences;
  Convolution qkv;  // without taps, its input is the operand itself
  const float* gate;
  const float* alpha;
  const float* beta;
  const float* decay_rate;
  const float* alpha_bias;
  const float* norm;
  float* prepared;  // [tokens, 2 Hk + Hv, widest_head]; the scan puts S^T q in place of v
  Gates* gates;     // [tokens, Hv]
  Rows out;
  uint32_t gate_function;
  float epsilon;
  bool keeps_history;

  [[nodiscard]] STRATA_INLINE float* prepared_head(uint32_t token, uint32_t index) const {
    return prepared + (size_t{token} * (2 * heads.state.key_heads + heads.state.value_heads) + index) * widest_head;
  }
  [[nodiscard]] STRATA_INLINE float* prepared_value(uint32_t token, uint32_t head) const {
    return prepared_head(token, 2 * heads.state.key_heads + head);
  }
};

// Columns `first` to `first` + 3 of the scan's input, of which `count` exist.
STRATA_INLINE float4 four_inputs(const DeltaScan& scan, uint32_t token, uint32_t first, uint32_t count) {
  const Convolution& qkv = scan.qkv;
  const strata_sequence sequence = scan.sequences.of_row(token);
  float inputs[4] = {};
  if (qkv.tap_count == 4 && scan.heads.width() == widest_head) {
    float4 x[4];
    STRATA_UNROLL
    for (uint32_t j = 0; j < 4; ++j) x[j] = qkv.input.at<float4>(sequence, token, (3 - j) * qkv.dilation, first);
    const auto taps = [&](uint32_t i) { return load<float4>(qkv.taps + 4 * (first + i)); };
    inputs[0] = silu(dot(taps(0), {x[0].x, x[1].x, x[2].x, x[3].x}, 0));
    inputs[1] = silu(dot(taps(1), {x[0].y, x[1].y, x[2].y, x[3].y}, 0));
    inputs[2] = silu(dot(taps(2), {x[0].z, x[1].z, x[2].z, x[3].z}, 0));
    inputs[3] = silu(dot(taps(3), {x[0].w, x[1].w, x[2].w, x[3].w}, 0));
    if (scan.keeps_history) store(qkv.input.ring_row(sequence, position_of(sequence, token)) + first, x[3]);
  } else {
    STRATA_UNROLL
    for (uint32_t i = 0; i < 4; ++i) {
      if (i >= count) break;
      inputs[i] = qkv.tap_count != 0 ? qkv.at(sequence, token, first + i) : qkv.input.at(sequence, token, 0, first + i);
      if (scan.keeps_history) qkv.input.keep(sequence, token, first + i);
    }
  }
  return {inputs[0], inputs[1], inputs[2], inputs[3]};
}

// Grid: (blocks of the heads of q, k and v, then one for the gates) for each token.
STRATA_KERNEL(heads_per_block* warp_size, 4) prepare_heads(const DeltaScan scan) {
  const strata_delta_state& shape = scan.heads.state;
  const uint32_t head_count = 2 * shape.key_heads + shape.value_heads;
  const uint32_t head_blocks = ceil_div(head_count, heads_per_block);
  const uint32_t token = blockIdx.x / (head_blocks + 1);
  const uint32_t block = blockIdx.x % (head_blocks + 1);
  if (block == head_blocks) {
    for (uint32_t head = threadIdx.x; head < shape.value_heads; head += blockDim.x) {
      const size_t at = size_t{token} * shape.value_heads + head;
      scan.gates[at] = {expf(scan.decay_rate[head] * softplus(scan.alpha[at] + scan.alpha_bias[head])),
                        sigmoid(scan.beta[at])};
    }
    return;
  }
  const uint32_t index = block * heads_per_block + warp_index();
  if (index >= head_count) return;
  const uint32_t width = shape.head_width;
  const uint32_t first = 4 * lane_index();
  const float4 x = four_inputs(scan, token, index * width + first, width - min(first, width));
  const float squares = warp_sum(dot(x, x, 0)) + scan.epsilon;
  float scale = 1;
  if (index < 2 * shape.key_heads)
    scale = rsqrtf(index < shape.key_heads ? squares * static_cast<float>(width) : squares);
  store(scan.prepared_head(token, index) + first, float4{x.x * scale, x.y * scale, x.z * scale, x.w * scale});
}

struct alignas(16) ScanBatch {
  float queries[batch_tokens][widest_head];
  float keys[batch_tokens][widest_head];
  float values[batch_tokens][scan_rows];
  Gates gates[batch_tokens];

  // Starts copying the tokens from `first` to before `end` that fit.
  STRATA_INLINE void fill(const DeltaScan& scan, uint32_t first, uint32_t end) {
    const strata_delta_state& shape = scan.heads.state;
    const uint32_t key_head = blockIdx.y % shape.key_heads;
    const uint32_t column = 4 * lane_index();
    for (uint32_t t = warp_index(); t < batch_tokens && first + t < end; t += scan_threads / warp_size) {
      tiles::start_copy<16>(&queries[t][column], scan.prepared_head(first + t, key_head) + column);
      tiles::start_copy<16>(&keys[t][column], scan.prepared_head(first + t, shape.key_heads + key_head) + column);
    }
    const uint32_t t = threadIdx.x / row_lanes;
    if (first + t >= end) return;
    const uint32_t row = threadIdx.x % row_lanes * 4;
    tiles::start_copy<16>(&values[t][row], scan.prepared_value(first + t, blockIdx.y) + blockIdx.x * scan_rows + row);
    if (row == 0) tiles::start_copy<8>(&gates[t], scan.gates + size_t{first + t} * shape.value_heads + blockIdx.y);
  }
};
static_assert(batch_tokens * row_lanes == scan_threads && 4 * row_lanes == scan_rows);

// Grid: (blocks of state rows, value heads, sequences). One batch arrives while the other is walked.
template <bool Journals>
STRATA_KERNEL(scan_threads, 2)
scan_tokens(const DeltaScan scan) {
  __shared__ ScanBatch batches[2];
  const DeltaHeads& heads = scan.heads;
  const strata_sequence sequence = scan.sequences.list[blockIdx.z];
  const uint32_t end = sequence.first_row + sequence.row_count;
  batches[0].fill(scan, sequence.first_row, end);
  const uint32_t head = blockIdx.y;
  const uint32_t local_row = threadIdx.x / row_lanes * rows_per_lane;
  const uint32_t row = blockIdx.x * scan_rows + local_row;
  KeyShare state[rows_per_lane] = {heads.load_state(sequence, head, row), heads.load_state(sequence, head, row + 1)};

  for (uint32_t first = sequence.first_row, now = 0; first < end; first += batch_tokens, now ^= 1) {
    tiles::finish_copies();
    __syncthreads();
    batches[now ^ 1].fill(scan, first + batch_tokens, end);
    const ScanBatch& batch = batches[now];
    const uint32_t count = min(end - first, batch_tokens);
    STRATA_UNROLL_BY(2)
    for (uint32_t t = 0; t < count; ++t) {
      const KeyShare key = KeyShare::from_padded(batch.keys[t]);
      const KeyShare query = KeyShare::from_padded(batch.queries[t]);
      const Gates gates = batch.gates[t];
      float deltas[rows_per_lane];
      float results[rows_per_lane];
      STRATA_UNROLL
      for (uint32_t i = 0; i < rows_per_lane; ++i) {
        const float recalled = gates.decay * warp_sum(state[i].dot_share(key), row_lanes);
        deltas[i] = gates.strength * (batch.values[t][local_row + i] - recalled);
      }
      STRATA_UNROLL
      for (uint32_t i = 0; i < rows_per_lane; ++i) {
        state[i].update(gates.decay, key, deltas[i]);
        results[i] = state[i].dot_share(query);
      }
      float* out = scan.prepared_value(first + t, head) + row;
      scatter_sums<row_lanes>(results, [&](uint32_t i, float result) { out[i] = result; });
      if constexpr (Journals) {
        const uint32_t i = threadIdx.x % row_lanes;
        if (i >= rows_per_lane || row + i >= heads.width()) continue;
        heads.journal_delta(first + t, head)[row + i] = i == 0 ? deltas[0] : deltas[1];
        if (row + i == 0) *heads.journal_decay(first + t, head) = gates.decay;
        if (head < heads.state.key_heads) heads.journal_key(first + t, head)[row + i] = batch.keys[t][row + i];
      }
    }
  }
  STRATA_UNROLL
  for (uint32_t i = 0; i < rows_per_lane; ++i) {
    if (!Journals && row + i < heads.width())
      state[i].store_to(heads.state_row(sequence, head, row + i), heads.width());
  }
}

// Grid: (tokens, blocks of heads).
STRATA_KERNEL(heads_per_block* warp_size, 4) finish_heads(const DeltaScan scan) {
  constexpr uint32_t groups = widest_head / warp_size;
  const uint32_t token = blockIdx.x;
  const uint32_t head = blockIdx.y * heads_per_block + warp_index();
  if (head >= scan.heads.state.value_heads) return;
  const uint32_t width = scan.heads.width();
  float values[groups];
  float gates[groups];
  float norms[groups];
  STRATA_UNROLL
  for (uint32_t i = 0; i < groups; ++i) {
    const uint32_t column = min(i * warp_size + lane_index(), width - 1);
    gates[i] = scan.gate[size_t{token} * scan.out.width + head * width + column];
    norms[i] = scan.norm[column];
    values[i] = scan.prepared_value(token, head)[column];
  }
  float squares = 0;
  STRATA_UNROLL
  for (uint32_t i = 0; i < groups; ++i) squares += i * warp_size + lane_index() < width ? values[i] * values[i] : 0.0F;
  const float scale = inverse_rms(warp_sum(squares), width, scan.epsilon);
  STRATA_UNROLL
  for (uint32_t i = 0; i < groups; ++i) {
    const uint32_t column = i * warp_size + lane_index();
    const float gate = sigmoid(gates[i]) * (scan.gate_function == STRATA_GATE_SILU ? gates[i] : 1.0F);
    scan.out.put(token, head * width + column, values[i] * scale * norms[i] * gate, column < width);
  }
}

constexpr uint32_t commit_rows = 32;
constexpr uint32_t commits_per_launch = 48;

struct StateCommits {
  DeltaHeads layers[commits_per_launch];  // all of one shape
  Sequences sequences;
};

// Grid: (blocks of state rows of all heads, layers, sequences).
STRATA_KERNEL(commit_rows* row_lanes, 1) commit_tokens(const StateCommits with) {
  const DeltaHeads heads = with.layers[blockIdx.y];
  const strata_sequence sequence = with.sequences.list[blockIdx.z];
  const uint32_t index = blockIdx.x * commit_rows + threadIdx.x / row_lanes;
  const uint32_t head = index / heads.width();
  const uint32_t row = index % heads.width();
  if (sequence.row_count == 0 || head >= heads.state.value_heads) return;
  KeyShare state = heads.load_state(sequence, head, row);
  for (uint32_t token = sequence.first_row; token < sequence.first_row + sequence.row_count; ++token) {
    const float* key = heads.journal_key(token, head % heads.state.key_heads);
    state.update(*heads.journal_decay(token, head),
                 KeyShare::from(key, heads.width(), heads.state.value_heads % 4 == 0),
                 heads.journal_delta(token, head)[row]);
  }
  state.store_to(heads.state_row(sequence, head, row), heads.width());
}

void require_head_width(const strata_delta_state& state) {
  require(state.head_width <= widest_head, "the delta net",
          "heads of at most " + std::to_string(widest_head) + " values");
}

}  // namespace

void scan_convolved(Lowering& to, const strata_op_delta_scan& op, const Convolution& convolution) {
  require_head_width(op.state);
  const uint32_t tokens = to.value(op.out).rows;
  const uint32_t head_count = 2 * op.state.key_heads + op.state.value_heads;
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
                       to.scratch<float>(size_t{tokens} * head_count * widest_head),
                       to.scratch<Gates>(size_t{tokens} * op.state.value_heads),
                       to.output(op.out, op.state.head_width % warp_size == 0),
                       op.gate_function,
                       op.epsilon,
                       keeps_history};
  constexpr uint32_t head_threads = heads_per_block * warp_size;
  to.launch(prepare_heads, {tokens * (ceil_div(head_count, heads_per_block) + 1)}, head_threads, scan);
  if (convolves && !keeps_history) keep_history(to, convolution.input, tokens);
  to.launch(op.journal != STRATA_NO_VALUE ? scan_tokens<true> : scan_tokens<false>,
            {ceil_div(op.state.head_width, scan_rows), op.state.value_heads, to.sequences().count}, scan_threads, scan);
  to.launch(finish_heads, {tokens, ceil_div(op.state.value_heads, heads_per_block)}, head_threads, scan);
}

void lower(Lowering& to, const strata_op_delta_scan& op) {
  scan_convolved(to, op, {.input = {.x = to.data(op.qkv), .ring_rows = 1, .width = to.value(op.qkv).columns}});
}

void lower(Lowering& to, const strata_op_state_commit& op) {
  require_head_width(op.state);
  StateCommits with{.sequences = to.sequences()};
  uint32_t count = 0;
  for (const strata_op_state_commit* fused = &op;; to.fuse_next()) {
    with.layers[count++] = {fused->state, to.data(fused->journal)};
    const uint64_t previous_offset_bytes = fused->state.offset_bytes;
    fused = to.next<strata_op_state_commit>();
    if (fused == nullptr || count == commits_per_launch || fused->state.offset_bytes <= previous_offset_bytes ||
        fused->state.value_heads != op.state.value_heads || fused->state.head_width != op.state.head_width) {
      break;
    }
  }
  to.launch(commit_tokens,
            {ceil_div(op.state.value_heads * op.state.head_width, commit_rows), count, to.sequences().count},
            commit_rows * row_lanes, with);
}

}  // namespace strata::gpu
