// `delta_scan` and `state_commit`.
//
// The rows of a head's state are independent of each other, so eight lanes keep one in registers and walk the
// tokens, which the block prepares in shared memory a batch at a time. For a prompt, small blocks spread a head
// over the device. For a window one block takes a whole head, and with it the convolution and the final norm.
#include "plugins/gpu/ops/delta_net.hpp"

#include "plugins/gpu/device/float_formats.hpp"
#include "plugins/gpu/lowering/ops.hpp"

namespace strata::gpu {
namespace {

constexpr uint32_t widest_head = 128;  // narrower ones are padded with zeros
constexpr uint32_t row_lanes = 8;
constexpr uint32_t lane_quads = widest_head / row_lanes / 4;
constexpr uint32_t batch_tokens = 16;
constexpr uint32_t prompt_state_rows = 16;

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

  // Over the whole row, in all of its lanes.
  [[nodiscard]] STRATA_INLINE float dot_row(const KeyShare& other) const {
    float sums[2] = {};
    STRATA_UNROLL
    for (uint32_t i = 0; i < lane_quads; ++i) sums[i % 2] = dot(quads[i], other.quads[i], sums[i % 2]);
    return warp_sum(sums[0] + sums[1], row_lanes);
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
  float* unnormed;  // a prompt's S^T q, [tokens, Hv D]
  Rows out;
  uint32_t gate_function;
  float epsilon;
};

template <uint32_t StateRows>
struct alignas(16) ScanBatch {
  float query_and_key[2][batch_tokens][widest_head];
  float value[batch_tokens][StateRows];
  float result[batch_tokens][StateRows];
  float decay[batch_tokens];
  float strength[batch_tokens];
};

// A warp normalises, gates and stores one head of one token.
STRATA_INLINE void finish_head(const DeltaScan& scan, uint32_t token, uint32_t head, const float* unnormed) {
  const uint32_t width = scan.heads.width();
  float values[widest_head / warp_size];
  float gates[widest_head / warp_size];
  float squares = 0;
  STRATA_UNROLL
  for (uint32_t i = 0; i < widest_head / warp_size; ++i) {
    const uint32_t column = min(i * warp_size + lane_index(), width - 1);
    const float gate = scan.gate[size_t{token} * scan.out.width + head * width + column];
    gates[i] = scan.norm[column] * (scan.gate_function == STRATA_GATE_SILU ? silu(gate) : sigmoid(gate));
    values[i] = i * warp_size + lane_index() < width ? unnormed[column] : 0.0F;
    squares += values[i] * values[i];
  }
  const float scale = inverse_rms(warp_sum(squares), width, scan.epsilon);
  STRATA_UNROLL
  for (uint32_t i = 0; i < widest_head / warp_size; ++i) {
    const uint32_t column = i * warp_size + lane_index();
    scan.out.put(token, head * width + column, values[i] * scale * gates[i], column < width);
  }
}

// Fills the batch with tokens `first` to `first` + `count` - 1.
template <uint32_t StateRows, bool Convolves>
STRATA_INLINE void prepare_batch(const DeltaScan& scan, const strata_sequence& sequence, uint32_t first, uint32_t count,
                                 ScanBatch<StateRows>& batch) {
  const strata_delta_state& shape = scan.heads.state;
  const uint32_t width = shape.head_width;
  const uint32_t head = blockIdx.y;
  const uint32_t key_head = head % shape.key_heads;
  const auto input = [&](uint32_t t, uint32_t run, uint32_t i, bool keeps) {
    if (i >= width) return 0.0F;
    const uint32_t column = run * width + i;
    if constexpr (!Convolves) return scan.qkv.input.x[size_t{first + t} * scan.qkv.input.width + column];
    const float convolved = scan.qkv.at(sequence, first + t, column);
    if (keeps) scan.qkv.input.keep(sequence, first + t, column);
    return convolved;
  };
  constexpr uint32_t threads = StateRows * row_lanes;
  STRATA_UNROLL_BY(8)
  for (uint32_t i = threadIdx.x; i < count * 2 * widest_head; i += threads) {
    const uint32_t t = i / (2 * widest_head);
    const uint32_t which = i / widest_head % 2;
    batch.query_and_key[which][t][i % widest_head] =
        input(t, which * shape.key_heads + key_head, i % widest_head, head == key_head);
  }
  // From the other end, so that a window's threads each make one trip to memory.
  const uint32_t reversed = threads - 1 - threadIdx.x;
  for (uint32_t i = reversed; i < count * StateRows; i += threads) {
    batch.value[i / StateRows][i % StateRows] =
        input(i / StateRows, 2 * shape.key_heads + head, blockIdx.x * StateRows + i % StateRows, true);
  }
  const uint32_t t = (threadIdx.x + threads / 2) % threads;
  if (t < count) {
    const size_t at = size_t{first + t} * shape.value_heads + head;
    batch.decay[t] = expf(scan.decay_rate[head] * softplus(scan.alpha[at] + scan.alpha_bias[head]));
    batch.strength[t] = sigmoid(scan.beta[at]);
  }
  __syncthreads();

  // Eight lanes normalise each query and key. Whole warps stay together, for their reductions.
  for (uint32_t warp_first = warp_index() * 4; warp_first < 2 * count; warp_first += StateRows) {
    const uint32_t index = warp_first + lane_index() / row_lanes;
    float* row = batch.query_and_key[index % 2][min(index / 2, count - 1)];
    KeyShare share = KeyShare::from_padded(row);
    const float scale =
        rsqrtf((share.dot_row(share) + scan.epsilon) * (index % 2 == 0 ? static_cast<float>(width) : 1.0F));
    share.update(scale, share, 0);
    if (index < 2 * count) share.store_to(row, widest_head);
  }
  __syncthreads();
}

// Grid: (blocks of state rows, value heads, sequences).
template <uint32_t StateRows, bool Convolves>
STRATA_KERNEL(StateRows* row_lanes, 1)
scan_tokens(const DeltaScan scan) {
  __shared__ ScanBatch<StateRows> batch;
  const DeltaHeads& heads = scan.heads;
  const strata_sequence sequence = scan.sequences.list[blockIdx.z];
  const uint32_t head = blockIdx.y;
  const uint32_t local_row = threadIdx.x / row_lanes;
  const uint32_t row = blockIdx.x * StateRows + local_row;
  const bool is_first_lane = threadIdx.x % row_lanes == 0;
  KeyShare state = heads.load_state(sequence, head, row);

  const uint32_t end = sequence.first_row + sequence.row_count;
  for (uint32_t first = sequence.first_row; first < end; first += batch_tokens) {
    const uint32_t count = min(end - first, batch_tokens);
    prepare_batch<StateRows, Convolves>(scan, sequence, first, count, batch);
    STRATA_UNROLL_BY(2)
    for (uint32_t t = 0; t < count; ++t) {
      const KeyShare key = KeyShare::from_padded(batch.query_and_key[1][t]);
      const float decay = batch.decay[t];
      const float value = batch.value[t][local_row];
      const float delta = batch.strength[t] * (value - decay * state.dot_row(key));
      state.update(decay, key, delta);
      const float result = state.dot_row(KeyShare::from_padded(batch.query_and_key[0][t]));
      if (is_first_lane) batch.result[t][local_row] = result;
      if (heads.journal == nullptr || row >= heads.width()) continue;
      if (is_first_lane) heads.journal_delta(first + t, head)[row] = delta;
      if (is_first_lane && row == 0) *heads.journal_decay(first + t, head) = decay;
      if (is_first_lane && head < heads.state.key_heads) {
        heads.journal_key(first + t, head)[row] = batch.query_and_key[1][t][row];
      }
    }
    __syncthreads();
    if constexpr (StateRows == widest_head) {
      if (warp_index() < count) finish_head(scan, first + warp_index(), head, batch.result[warp_index()]);
    } else {
      for (uint32_t i = threadIdx.x; i < count * StateRows; i += StateRows * row_lanes) {
        const uint32_t column = blockIdx.x * StateRows + i % StateRows;
        if (column >= heads.width()) continue;
        scan.unnormed[size_t{first + i / StateRows} * scan.out.width + head * heads.width() + column] =
            batch.result[i / StateRows][i % StateRows];
      }
    }
  }
  if (heads.journal == nullptr && row < heads.width())
    state.store_to(heads.state_row(sequence, head, row), heads.width());
}

constexpr uint32_t finish_warps = 8;

// Grid: (tokens, blocks of heads).
STRATA_KERNEL(finish_warps* warp_size, 1) finish_heads(const DeltaScan scan) {
  const uint32_t head = blockIdx.y * finish_warps + warp_index();
  if (head >= scan.heads.state.value_heads) return;
  finish_head(scan, blockIdx.x, head, scan.unnormed + size_t{blockIdx.x} * scan.out.width + head * scan.heads.width());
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

DeltaScan scan_of(Lowering& to, const strata_op_delta_scan& op, const Convolution& qkv) {
  require_head_width(op.state);
  return {{op.state, to.data(op.journal)},
          to.sequences(),
          qkv,
          to.data(op.gate),
          to.data(op.alpha),
          to.data(op.beta),
          to.data(op.decay_rate),
          to.data(op.alpha_bias),
          to.data(op.norm),
          nullptr,
          to.output(op.out, op.state.head_width % warp_size == 0),
          op.gate_function,
          op.epsilon};
}

}  // namespace

void scan_convolved(Lowering& to, const strata_op_delta_scan& op, const Convolution& convolution) {
  to.launch(scan_tokens<widest_head, true>, {1, op.state.value_heads, to.sequences().count}, widest_head * row_lanes,
            scan_of(to, op, convolution));
}

void lower(Lowering& to, const strata_op_delta_scan& op) {
  const strata_value& qkv = to.value(op.qkv);
  DeltaScan scan = scan_of(to, op, {.input = {.x = to.data(op.qkv), .width = qkv.columns}});
  scan.unnormed = to.scratch<float>(size_t{qkv.rows} * scan.out.width);
  to.launch(scan_tokens<prompt_state_rows, false>,
            {ceil_div(op.state.head_width, prompt_state_rows), op.state.value_heads, to.sequences().count},
            prompt_state_rows * row_lanes, scan);
  to.launch(finish_heads, {qkv.rows, ceil_div(op.state.value_heads, finish_warps)}, finish_warps * warp_size, scan);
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
