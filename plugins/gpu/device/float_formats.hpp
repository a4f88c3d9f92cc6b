// The formats that can be read a few weights at a time, straight to F32.
#pragma once

#include <strata/types.h>

#include "plugins/gpu/device/math.hpp"
#include "plugins/gpu/device/words.hpp"

namespace strata::gpu {

// `four(row, i)` is weights 4 i to 4 i + 3 of a row whose width is a multiple of 4.
struct FloatsF32 {
  STRATA_INLINE static float4 four(const uint8_t* row, uint32_t i) { return load<float4>(row + 16 * i); }
};

struct FloatsF16 {
  STRATA_INLINE static float4 four(const uint8_t* row, uint32_t i) {
    const auto words = load<uint2>(row + 8 * i);
    return {from_f16(words.x), from_f16(words.x >> 16), from_f16(words.y), from_f16(words.y >> 16)};
  }
};

struct FloatsBf16 {
  STRATA_INLINE static float4 four(const uint8_t* row, uint32_t i) {
    const auto words = load<uint2>(row + 8 * i);
    return {from_bf16(words.x), from_bf16(words.x >> 16), from_bf16(words.y), from_bf16(words.y >> 16)};
  }
};

struct FloatsQ80 {
  STRATA_INLINE static float4 four(const uint8_t* row, uint32_t i) {
    const uint8_t* block = row + i / 8 * 34;
    const float scale = from_f16(load<uint16_t>(block));
    const uint32_t codes = load_words<1, 2>(block + 2 + i % 8 * 4).at[0];
    const auto weight = [&](int byte) { return scale * static_cast<float>(static_cast<int8_t>(codes >> 8 * byte)); };
    return {weight(0), weight(1), weight(2), weight(3)};
  }
};

__host__ __device__ constexpr bool is_float_type(strata_type type) {
  return type == STRATA_TYPE_F32 || type == STRATA_TYPE_F16 || type == STRATA_TYPE_BF16;
}

constexpr bool is_read_as_floats(strata_type type) { return is_float_type(type) || type == STRATA_TYPE_Q8_0; }

STRATA_INLINE float dot(float4 a, float4 b, float sum) {
  return fmaf(a.w, b.w, fmaf(a.z, b.z, fmaf(a.y, b.y, fmaf(a.x, b.x, sum))));
}

// Adds one lane's share of the row's products with the first `count` of x, of which each is `width` wide.
// `lanes` lanes share the row.
template <int Tokens>
STRATA_INLINE void add_float_dots(strata_type type, const uint8_t* row, uint32_t width, uint32_t lane, uint32_t lanes,
                                  const float* x, uint32_t count, float (&sums)[Tokens]) {
  const auto add_dots = [&](auto format) {
    constexpr uint32_t in_flight = 5;
    for (uint32_t first = lane; first < width / 4; first += in_flight * lanes) {
      float4 weights[in_flight];
      STRATA_UNROLL
      for (uint32_t i = 0; i < in_flight; ++i) weights[i] = format.four(row, min(first + i * lanes, width / 4 - 1));
      STRATA_UNROLL
      for (uint32_t i = 0; i < in_flight; ++i) {
        const uint32_t column = 4 * (first + i * lanes);
        STRATA_UNROLL
        for (uint32_t t = 0; t < Tokens; ++t) {
          if (column < width && (t == 0 || t < count)) {
            sums[t] = dot(weights[i], load<float4>(x + t * width + column), sums[t]);
          }
        }
      }
    }
  };
  switch (type) {
    case STRATA_TYPE_F32: return add_dots(FloatsF32{});
    case STRATA_TYPE_F16: return add_dots(FloatsF16{});
    case STRATA_TYPE_BF16: return add_dots(FloatsBf16{});
    default: return add_dots(FloatsQ80{});
  }
}

// Asks for all of a row at once, so that the loop over it meets the memory's latency only once.
STRATA_INLINE void prefetch_row(const uint8_t* row, uint32_t bytes, uint32_t lane, uint32_t lanes) {
  constexpr uint32_t line_bytes = 128;
  for (uint32_t at = lane * line_bytes; at < bytes; at += lanes * line_bytes) vendor::prefetch(row + at);
}

}  // namespace strata::gpu
