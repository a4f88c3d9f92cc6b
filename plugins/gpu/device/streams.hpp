// The residual streams of hyper-connections, as their kernels read them.
#pragma once

#include "plugins/gpu/device/math.hpp"
#include "plugins/gpu/device/words.hpp"

namespace strata::gpu {

// The last step of `hc_read`.
struct StreamMix {
  const float* streams;      // [tokens, count, width]
  const float* inverse_rms;  // [tokens, count]
  const float* norm;         // [count, width]
  uint32_t count;
  uint32_t width;

  [[nodiscard]] STRATA_INLINE float normed(uint32_t token, uint32_t stream, uint32_t column) const {
    const size_t index = size_t{token} * count + stream;
    column = min(column, width - 1);
    return streams[index * width + column] * inverse_rms[index] * norm[stream * width + column];
  }

  // `gate_input(c)` is the up projection's result for this column of stream c.
  template <class GateInput>
  [[nodiscard]] STRATA_INLINE float at(uint32_t token, uint32_t column, uint32_t streams_count,
                                       GateInput gate_input) const {
    float sum = 0;
    STRATA_UNROLL_BY(4)
    for (uint32_t c = 0; c < streams_count; ++c) sum += sigmoid(gate_input(c)) * normed(token, c, column);
    return sum / static_cast<float>(streams_count);
  }

  // The same for four columns, of a width that is a multiple of 4.
  template <uint32_t Count, class GateInputs>
  [[nodiscard]] STRATA_INLINE float4 four_at(uint32_t token, uint32_t column, GateInputs gate_inputs) const {
    column = min(column, width - 4);
    const float* own = streams + size_t{token} * Count * width + column;
    float4 sum{};
    STRATA_UNROLL
    for (uint32_t c = 0; c < Count; ++c) {
      sum = sum + sigmoid(gate_inputs(c)) * load<float4>(own + c * width) * load<float4>(norm + c * width + column) *
                      inverse_rms[token * Count + c];
    }
    return sum * (1.0F / Count);
  }
};

}  // namespace strata::gpu
