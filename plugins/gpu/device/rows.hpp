// Activations, in whichever forms their readers want.
#pragma once

#include "plugins/gpu/device/math.hpp"
#include "plugins/gpu/device/warp.hpp"

namespace strata::gpu {

// Of 32 activations rounded to signed bytes.
struct alignas(8) GroupScale {
  float step;  // a code's worth. Its lowest two bits are 0, which makes its product with 3 * 2^22 exact
  float sum;   // of the 32 rounded activations, for formats with a bias
};

struct RoundedValue {
  float step;
  float code;
};

// The whole warp rounds its 32 values to signed bytes.
STRATA_INLINE RoundedValue round_in_group(float value) {
  // Magnitudes order as their bits do, with NaN on top, so that it reaches the products.
  const float largest = __uint_as_float(warp_max(__float_as_uint(value) & 0x7FFFFFFF));
  const float step = __uint_as_float(__float_as_uint(largest * (1.0F / 127)) & ~3U);
  return {step, step > 1e-37F ? rintf(vendor::fast_divide(value, step)) : 0.0F};
}

// A matrix [rows, width]. The kernel that computes it writes every form that is not null, which saves the
// products a conversion pass.
struct Rows {
  float* f32;
  uint16_t* f16;
  uint16_t* bf16;
  uint8_t* codes;  // signed bytes
  GroupScale* scales;
  uint32_t width;

  // The whole warp calls this. If there are codes, its columns are one aligned group of 32.
  STRATA_INLINE void put(size_t row, uint32_t column, float value, bool is_wanted = true) const {
    const size_t at = row * width + column;
    is_wanted = is_wanted && column < width;
    if (is_wanted) {
      if (f32 != nullptr) f32[at] = value;
      if (f16 != nullptr) f16[at] = to_f16(value);
      if (bf16 != nullptr) bf16[at] = to_bf16(value);
    }
    if (codes == nullptr) return;
    const auto [step, code] = round_in_group(value);
    const float code_sum = warp_sum(code);
    if (!is_wanted) return;
    codes[at] = static_cast<uint8_t>(static_cast<int>(code));
    if (lane_index() == 0) scales[at / warp_size] = {step, step * code_sum};
  }
};

}  // namespace strata::gpu
