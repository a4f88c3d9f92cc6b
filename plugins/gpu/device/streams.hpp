// The residual streams of hyper-connections, as their kernels read them.
#pragma once

#include "plugins/gpu/device/math.hpp"

namespace strata::gpu {

// The last step of `hc_read`.
struct StreamMix {
  const float* streams;      // [tokens, count, width]
  const float* inverse_rms;  // [tokens, count]
  const float* norm;         // [count, width]
  uint32_t count;
  uint32_t width;

  // `gate_input(c)` is the up projection's result for this column of stream c.
  template <class GateInput>
  [[nodiscard]] STRATA_INLINE float at(uint32_t token, uint32_t column, GateInput gate_input) const {
    if (column >= width) return 0;
    float sum = 0;
    STRATA_UNROLL_BY(4)
    for (uint32_t c = 0; c < count; ++c) {
      const size_t stream = size_t{token} * count + c;
      sum += sigmoid(gate_input(c)) * streams[stream * width + column] * inverse_rms[stream] * norm[c * width + column];
    }
    return sum / static_cast<float>(count);
  }
};

}  // namespace strata::gpu
