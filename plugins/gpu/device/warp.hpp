// Reductions over a warp and a block. Every thread of the warp, or the block, must take part.
#pragma once

#include <cstdint>

#include "plugins/gpu/vendor.hpp"

namespace strata::gpu {

inline constexpr uint32_t warp_size = 32;

STRATA_INLINE uint32_t lane_index() { return threadIdx.x % warp_size; }
STRATA_INLINE uint32_t warp_index() { return threadIdx.x / warp_size; }
STRATA_INLINE uint32_t warp_count() { return blockDim.x / warp_size; }

STRATA_INLINE float shuffle_xor(float value, uint32_t mask) {
  return __uint_as_float(vendor::shuffle_xor(__float_as_uint(value), mask));
}

// The sum over each run of `lanes` lanes, a power of two, in all of them.
STRATA_INLINE float warp_sum(float value, uint32_t lanes = warp_size) {
  STRATA_UNROLL
  for (uint32_t mask = warp_size / 2; mask > 0; mask /= 2) {
    if (mask < lanes) value += shuffle_xor(value, mask);
  }
  return value;
}

STRATA_INLINE float warp_max(float value, uint32_t lanes = warp_size) {
  STRATA_UNROLL
  for (uint32_t mask = warp_size / 2; mask > 0; mask /= 2) {
    if (mask < lanes) value = fmaxf(value, shuffle_xor(value, mask));
  }
  return value;
}

STRATA_INLINE uint32_t warp_max(uint32_t value) {
#ifdef STRATA_GPU_MATRIX_UNITS
  return vendor::warp_max(value);
#else
  STRATA_UNROLL
  for (uint32_t mask = warp_size / 2; mask > 0; mask /= 2) value = max(value, vendor::shuffle_xor(value, mask));
  return value;
#endif
}

STRATA_INLINE uint32_t warp_min(uint32_t value) { return ~warp_max(~value); }

// Sums each of N values over runs of `Lanes` lanes, and calls `use(index, sum)` for each in one of those lanes.
// Every exchange halves the values that a lane is left with, so it takes about N of them in all.
template <uint32_t Lanes, int N, class Use>
STRATA_INLINE void scatter_sums(const float (&values)[N], Use use, uint32_t first = 0, uint32_t end = N) {
  if constexpr (Lanes == 1) {
    STRATA_UNROLL
    for (int i = 0; i < N; ++i) {
      if (first + i < end) use(first + i, values[i]);
    }
  } else {
    constexpr int half = (N + 1) / 2;
    const bool is_upper = (lane_index() & Lanes / 2) != 0;
    float kept[half];
    STRATA_UNROLL
    for (int i = 0; i < half; ++i) {
      const float upper = i + half < N ? values[(i + half) % N] : 0.0F;
      kept[i] = (is_upper ? upper : values[i]) + shuffle_xor(is_upper ? values[i] : upper, Lanes / 2);
    }
    scatter_sums<Lanes / 2>(kept, use, is_upper ? first + half : first, is_upper ? end : min(end, first + half));
  }
}

// The sum over the lower lanes.
STRATA_INLINE uint32_t warp_sum_before(uint32_t value) {
  uint32_t before = 0;
  STRATA_UNROLL
  for (uint32_t mask = 1; mask < warp_size; mask *= 2) {
    const uint32_t other = vendor::shuffle_xor(value, mask);
    if ((lane_index() & mask) != 0) before += other;
    value += other;
  }
  return before;
}

// Combines each warp's result over the block, in all threads. `reduce` is the warp's own reduction.
template <class Value, class Reduce>
STRATA_INLINE Value block_reduce(Value value, Value neutral, Reduce reduce) {
  __shared__ Value of_warp[warp_size];
  value = reduce(value);
  __syncthreads();  // the previous call's readers are done
  if (lane_index() == 0) of_warp[warp_index()] = value;
  __syncthreads();
  return reduce(lane_index() < warp_count() ? of_warp[lane_index()] : neutral);
}

STRATA_INLINE float block_sum(float value) {
  return block_reduce(value, 0.0F, [](float part) { return warp_sum(part); });
}

STRATA_INLINE uint32_t block_max(uint32_t value) {
  return block_reduce(value, 0U, [](uint32_t part) { return warp_max(part); });
}

// Multiplies the warp's 32 values by the orthonormal Hadamard matrix.
STRATA_INLINE float warp_hadamard(float value) {
  STRATA_UNROLL
  for (uint32_t mask = 1; mask < warp_size; mask *= 2) {
    const float other = shuffle_xor(value, mask);
    value = (lane_index() & mask) != 0 ? other - value : other + value;
  }
  return value * 0.17677669529663688F;
}

}  // namespace strata::gpu
