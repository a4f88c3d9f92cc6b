// Scalar functions that several kernels share.
#pragma once

#include <cstdint>

#include "plugins/gpu/vendor.hpp"

namespace strata::gpu {

using vendor::from_f16;
using vendor::to_f16;

// Below every score, yet finite, so that differences of two are never NaN.
inline constexpr float lowest_score = -1e30F;

__host__ __device__ constexpr uint32_t ceil_div(uint32_t count, uint32_t size) { return (count + size - 1) / size; }

STRATA_INLINE float from_bf16(uint32_t bits) { return __uint_as_float(bits << 16); }

STRATA_INLINE uint16_t to_bf16(float value) {
  const uint32_t bits = __float_as_uint(value);
  const uint32_t rounded = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
  return static_cast<uint16_t>((bits & 0x7FFFFFFF) > 0x7F800000 ? 0x7FC0 : rounded);
}

STRATA_INLINE uint32_t pair_of_f16(float low, float high) { return to_f16(low) | uint32_t{to_f16(high)} << 16; }

STRATA_INLINE uint32_t pair_of_bf16(float low, float high) {
#ifdef STRATA_GPU_MATRIX_UNITS
  return vendor::pair_of_bf16(low, high);
#else
  return to_bf16(low) | uint32_t{to_bf16(high)} << 16;
#endif
}

STRATA_INLINE float4 operator*(float4 a, float4 b) { return {a.x * b.x, a.y * b.y, a.z * b.z, a.w * b.w}; }
STRATA_INLINE float4 operator*(float4 a, float b) { return {a.x * b, a.y * b, a.z * b, a.w * b}; }
STRATA_INLINE float4 operator+(float4 a, float4 b) { return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w}; }

STRATA_INLINE float sigmoid(float x) { return vendor::fast_divide(1.0F, 1.0F + vendor::fast_exp(-x)); }
STRATA_INLINE float silu(float x) { return x * sigmoid(x); }
STRATA_INLINE float4 sigmoid(float4 x) { return {sigmoid(x.x), sigmoid(x.y), sigmoid(x.z), sigmoid(x.w)}; }
STRATA_INLINE float softplus(float x) { return x > 20.0F ? x : log1pf(expf(x)); }

STRATA_INLINE float inverse_rms(float sum_of_squares, uint32_t count, float epsilon) {
  return rsqrtf(sum_of_squares / static_cast<float>(count) + epsilon);
}

// An integer that sorts as `value` does. NaN gives 1, below every number; nothing gives 0.
STRATA_INLINE uint32_t sort_key(float value) {
  const uint32_t bits = __float_as_uint(value + 0.0F);  // -0 becomes 0
  if ((bits & 0x7FFFFFFF) > 0x7F800000) return 1;
  return (bits >> 31) != 0 ? ~bits : bits | 0x80000000;
}

STRATA_INLINE float from_sort_key(uint32_t key) { return __uint_as_float((key >> 31) != 0 ? key & 0x7FFFFFFF : ~key); }

}  // namespace strata::gpu
