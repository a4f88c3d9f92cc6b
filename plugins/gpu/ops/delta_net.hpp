// The three steps of `delta_scan`, which a decode step takes in one kernel and a prompt in three.
#pragma once

#include "plugins/gpu/device/delta_state.hpp"
#include "plugins/gpu/lowering/lowering.hpp"

namespace strata::gpu {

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
  Rows out;
  uint32_t gate_function;
  float epsilon;
  bool keeps_history;
};

// ---- The inputs ----

// Columns `first` to `first` + 3 of the scan's input, of which `count` exist.
STRATA_INLINE float4 four_inputs(const DeltaScan& scan, const strata_sequence& sequence, uint32_t token, uint32_t first,
                                 uint32_t count, bool keeps) {
  const Convolution& qkv = scan.qkv;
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
    if (keeps) store(qkv.input.ring_row(sequence, position_of(sequence, token)) + first, x[3]);
  } else {
    STRATA_UNROLL
    for (uint32_t i = 0; i < 4; ++i) {
      if (i >= count) continue;
      inputs[i] = qkv.tap_count != 0 ? qkv.at(sequence, token, first + i) : qkv.input.at(sequence, token, 0, first + i);
      if (keeps) qkv.input.keep(sequence, token, first + i);
    }
  }
  return {inputs[0], inputs[1], inputs[2], inputs[3]};
}

// A warp convolves head `index` of q, k and v, four values a lane, and normalises it unless it is one of v.
STRATA_INLINE float4 input_head(const DeltaScan& scan, const strata_sequence& sequence, uint32_t token, uint32_t index,
                                bool keeps) {
  const strata_delta_state& shape = scan.heads.state;
  const uint32_t width = shape.head_width;
  const uint32_t first = 4 * lane_index();
  const float4 x = four_inputs(scan, sequence, token, index * width + first, width - min(first, width), keeps);
  const float squares = warp_sum(dot(x, x, 0)) + scan.epsilon;
  float scale = 1;
  if (index < 2 * shape.key_heads)
    scale = rsqrtf(index < shape.key_heads ? squares * static_cast<float>(width) : squares);
  return {x.x * scale, x.y * scale, x.z * scale, x.w * scale};
}

STRATA_INLINE Gates input_gates(const DeltaScan& scan, uint32_t token, uint32_t head) {
  const size_t at = size_t{token} * scan.heads.state.value_heads + head;
  return {expf(scan.decay_rate[head] * softplus(scan.alpha[at] + scan.alpha_bias[head])), sigmoid(scan.beta[at])};
}

// ---- The recurrence ----

enum class Decay : uint8_t {
  eager,  // rounds as `state_commit` does
  lazy,   // keeps the product of the decays apart from the state, which saves a quarter of the arithmetic
};

// A lane's share of some rows of a head's state.
template <uint32_t Count, Decay Kind>
class StateRows {
 public:
  STRATA_INLINE StateRows(const DeltaHeads& heads, const strata_sequence& sequence, uint32_t head, uint32_t row)
      : heads_(heads), head_(head), row_(row) {
    STRATA_UNROLL
    for (uint32_t i = 0; i < Count; ++i) rows_[i] = heads.load_state(sequence, head, row + i);
  }

  // Takes in one token. `values` and `out`, which gets S^T q, start at these rows.
  template <bool Journals>
  STRATA_INLINE void advance(uint32_t token, const float* queries, const float* keys, const float* values, Gates gates,
                             float* out) {
    constexpr float least_factor = 1e-9F;
    const KeyShare key = KeyShare::from_padded(keys);
    const KeyShare query = KeyShare::from_padded(queries);
    factor_ *= gates.decay;
    if (Kind == Decay::lazy && !(factor_ > least_factor)) apply_factor();
    const float inverse_factor = Kind == Decay::lazy ? vendor::fast_divide(1.0F, factor_) : 1.0F;

    float deltas[Count];
    float results[Count];
    STRATA_UNROLL
    for (uint32_t i = 0; i < Count; ++i) {
      const float recalled = factor_ * warp_sum(rows_[i].dot_share(key), row_lanes);
      deltas[i] = gates.strength * (values[i] - recalled);
    }
    STRATA_UNROLL
    for (uint32_t i = 0; i < Count; ++i) {
      rows_[i].update(Kind == Decay::lazy ? 1.0F : factor_, key, deltas[i] * inverse_factor);
      results[i] = rows_[i].dot_share(query);
    }
    if constexpr (Kind == Decay::eager) factor_ = 1;
    scatter_sums<row_lanes>(results, [&](uint32_t i, float result) { out[i] = factor_ * result; });

    const uint32_t own = threadIdx.x % row_lanes;
    if (!Journals || own >= Count || row_ + own >= heads_.width()) return;
    float delta = 0;
    STRATA_UNROLL
    for (uint32_t i = 0; i < Count; ++i) delta = i == own ? deltas[i] : delta;
    heads_.journal_delta(token, head_)[row_ + own] = delta;
    if (row_ + own == 0) *heads_.journal_decay(token, head_) = gates.decay;
    if (head_ < heads_.state.key_heads) heads_.journal_key(token, head_)[row_ + own] = keys[row_ + own];
  }

  STRATA_INLINE void store_in(const strata_sequence& sequence) {
    if constexpr (Kind == Decay::lazy) apply_factor();
    STRATA_UNROLL
    for (uint32_t i = 0; i < Count; ++i) {
      if (row_ + i < heads_.width()) rows_[i].store_to(heads_.state_row(sequence, head_, row_ + i), heads_.width());
    }
  }

 private:
  STRATA_INLINE void apply_factor() {
    STRATA_UNROLL
    for (KeyShare& row : rows_) {
      STRATA_UNROLL
      for (float4& quad : row.quads) quad = quad * factor_;
    }
    factor_ = 1;
  }

  const DeltaHeads& heads_;
  uint32_t head_;
  uint32_t row_;
  KeyShare rows_[Count];  // the state, over `factor_`
  float factor_ = 1;
};

// ---- The outputs ----

// A warp normalises and gates a head's S^T q.
STRATA_INLINE void output_head(const DeltaScan& scan, uint32_t token, uint32_t head, const float* recalled) {
  const uint32_t width = scan.heads.width();
  const uint32_t column = 4 * lane_index();
  const uint32_t count = width - min(column, width);
  const auto four_of = [&](const float* row) {
    if (width == widest_head) return load<float4>(row + column);
    const auto at = [&](uint32_t i) { return i < count ? row[column + i] : 0.0F; };
    return float4{at(0), at(1), at(2), at(3)};
  };
  const float4 gates = four_of(scan.gate + size_t{token} * scan.out.width + head * width);
  const float4 norms = four_of(scan.norm);
  const float4 values = four_of(recalled);
  const float scale = inverse_rms(warp_sum(dot(values, values, 0)), width, scan.epsilon);
  const float4 gated = values * scale * norms * sigmoid(gates);
  scan.out.put(token, head * width + column, scan.gate_function == STRATA_GATE_SILU ? gated * gates : gated, count);
}

// ---- Lowering ----

inline void require_head_width(const strata_delta_state& state) {
  require(state.head_width <= widest_head, "the delta net",
          "heads of at most " + std::to_string(widest_head) + " values");
}

// `delta_scan`, with the convolution before it fused. That may have no taps.
void scan_convolved(Lowering& to, const strata_op_delta_scan& op, const Convolution& convolution);

void scan_step(Lowering& to, const DeltaScan& scan);

}  // namespace strata::gpu
