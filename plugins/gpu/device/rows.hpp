// Activations, in whichever forms their readers want.
#pragma once

#include "plugins/gpu/device/math.hpp"
#include "plugins/gpu/device/warp.hpp"
#include "plugins/gpu/device/words.hpp"

namespace strata::gpu {

// Of 32 activations rounded to signed bytes.
struct alignas(8) GroupScale {
  float step;  // a code's worth
  float sum;   // of the 32 rounded activations, for formats with a bias
};

struct RoundedValue {
  float step;
  float code;
};

// Magnitudes order as their bits do, with NaN on top, so that it reaches the products.
STRATA_INLINE uint32_t magnitude_bits(float value) { return __float_as_uint(value) & 0x7FFFFFFF; }

STRATA_INLINE float step_for(uint32_t largest_bits) { return __uint_as_float(largest_bits) * (1.0F / 127); }
STRATA_INLINE float codes_per_unit(float step) { return step > 1e-37F ? vendor::fast_divide(1.0F, step) : 0.0F; }

// The whole warp rounds its 32 values to signed bytes.
STRATA_INLINE RoundedValue round_in_group(float value) {
  const float step = step_for(warp_max(magnitude_bits(value)));
  return {step, rintf(value * codes_per_unit(step))};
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

  // The same for the first `count` of four adjacent columns, in a third of the instructions for each. If there are
  // codes, every eight lanes have one aligned group of 32.
  STRATA_INLINE void put(size_t row, uint32_t column, float4 values, uint32_t count) const {
    const size_t at = row * width + column;
    if (count >= 4 && (width | column) % 4 == 0) {
      if (f32 != nullptr) store(f32 + at, values);
      if (f16 != nullptr) store(f16 + at, uint2{pair_of_f16(values.x, values.y), pair_of_f16(values.z, values.w)});
      if (bf16 != nullptr) store(bf16 + at, uint2{pair_of_bf16(values.x, values.y), pair_of_bf16(values.z, values.w)});
    } else {
      float4 rest = values;
      STRATA_UNROLL_BY(1)
      for (uint32_t i = 0; i < min(count, 4U); ++i, rest = {rest.y, rest.z, rest.w, 0})
        Rows{f32, f16, bf16, nullptr, nullptr, width}.put(row, column + i, rest.x);
    }
    if (codes != nullptr) put_codes(at, values, count > 0);
  }

  STRATA_INLINE void put_codes(size_t at, float4 values, bool is_wanted) const {
    constexpr uint32_t group_lanes = 8;
    constexpr float rounder = 12582912.0F;  // 3 * 2^22: added to a small number, it leaves that in the lowest byte
    uint32_t largest = max(max(magnitude_bits(values.x), magnitude_bits(values.y)),
                           max(magnitude_bits(values.z), magnitude_bits(values.w)));
    STRATA_UNROLL
    for (uint32_t mask = 1; mask < group_lanes; mask *= 2) largest = max(largest, vendor::shuffle_xor(largest, mask));
    const float step = step_for(largest);
    const auto code = [&](float value) { return __float_as_uint(fmaf(value, codes_per_unit(step), rounder)); };
    const uint32_t four = vendor::pick_bytes(vendor::pick_bytes(code(values.x), code(values.y), 0x40),
                                             vendor::pick_bytes(code(values.z), code(values.w), 0x40), 0x5410);
    const float code_sum = warp_sum(static_cast<float>(vendor::dot4(four, each_byte, 0)), group_lanes);
    if (!is_wanted) return;
    store(codes + at, four);
    if (lane_index() % group_lanes == 0) scales[at / warp_size] = {step, step * code_sum};
  }
};

}  // namespace strata::gpu
