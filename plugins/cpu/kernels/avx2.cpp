// The kernels for AVX2 with FMA and F16C: Haswell, Zen and later.
#include <immintrin.h>

#define STRATA_ISA avx2
#define STRATA_LANES 8
#include "plugins/cpu/kernels/vector.hpp"

namespace strata::cpu::avx2 {

constexpr int full_range_offset = 0;
constexpr bool has_byte_tables = false;
constexpr size_t float_tile_rows = 6;
constexpr size_t integer_tile_rows = 4;

// Each link of a chain adds two products to a 16-bit sum.
constexpr Range range_of(int largest_code, int chain_length) {
  if (largest_code > 127) return Range::full;
  return largest_code * 127 * 2 * chain_length <= INT16_MAX ? Range::narrow : Range::seven_bit;
}

STRATA_INLINE __m256i first_lanes(size_t count) { return as<__m256i>(lane_numbers() < static_cast<uint32_t>(count)); }
STRATA_INLINE Floats load_some(const float* from, size_t count) { return _mm256_maskload_ps(from, first_lanes(count)); }
STRATA_INLINE void store_some(float* to, Floats values, size_t count) {
  _mm256_maskstore_ps(to, first_lanes(count), values);
}
STRATA_INLINE Words load_u16(const void* from) { return as<Words>(_mm256_cvtepu16_epi32(load_as<__m128i>(from))); }
STRATA_INLINE Ints load_i8(const void* from) {
  return as<Ints>(_mm256_cvtepi8_epi32(_mm_cvtsi64_si128(load_as<int64_t>(from))));
}
STRATA_INLINE Floats load_f16(const void* from) { return _mm256_cvtph_ps(load_as<__m128i>(from)); }
STRATA_INLINE Floats splat_f16(uint16_t bits) { return _mm256_cvtph_ps(_mm_set1_epi16(static_cast<int16_t>(bits))); }

STRATA_INLINE Floats from_f16_bits(Words bits) {
  const auto both = as<__m256i>(bits);
  return _mm256_cvtph_ps(_mm_packus_epi32(_mm256_castsi256_si128(both), _mm256_extracti128_si256(both, 1)));
}

STRATA_INLINE float sum_of(Floats values) {
  __m128 sums = _mm256_castps256_ps128(values) + _mm256_extractf128_ps(values, 1);
  sums += _mm_movehl_ps(sums, sums);
  return sums[0] + sums[1];
}

// Transposes the low halves of four vectors, and their high halves.
STRATA_INLINE void transpose_halves(Floats* four) {
  const Floats pairs[4]{_mm256_unpacklo_ps(four[0], four[1]), _mm256_unpackhi_ps(four[0], four[1]),
                        _mm256_unpacklo_ps(four[2], four[3]), _mm256_unpackhi_ps(four[2], four[3])};
  for (size_t i = 0; i < 2; ++i) {
    four[2 * i] = _mm256_shuffle_ps(pairs[i], pairs[i + 2], 0x44);
    four[2 * i + 1] = _mm256_shuffle_ps(pairs[i], pairs[i + 2], 0xEE);
  }
}

STRATA_INLINE void transpose(Floats (&square)[lanes]) {
  transpose_halves(square);
  transpose_halves(square + 4);
  for (size_t i = 0; i < 4; ++i) {
    const Floats low = _mm256_permute2f128_ps(square[i], square[i + 4], 0x20);
    square[i + 4] = _mm256_permute2f128_ps(square[i], square[i + 4], 0x31);
    square[i] = low;
  }
}

STRATA_INLINE Bytes shuffle(Bytes table, Bytes indices) {
  return as<Bytes>(_mm256_shuffle_epi8(as<__m256i>(table), as<__m256i>(indices)));
}

STRATA_INLINE Bytes choose(Bytes flags, Bytes bits, Bytes if_set, Bytes if_clear) {
  return (flags & bits) == 0 ? if_clear : if_set;
}

template <size_t Count>
STRATA_INLINE Words look_up_pairs(const uint16_t (&table)[Count], Words indices) {
  uint16_t at[16];
  std::memcpy(at, &indices, sizeof at);
  asm("" : "+m"(at));  // loading them back is cheaper than extracting them
  const auto eight = [&](const uint16_t* from) __attribute__((always_inline)) {
    return _mm_setr_epi16(table[from[0]], table[from[1]], table[from[2]], table[from[3]], table[from[4]],
                          table[from[5]], table[from[6]], table[from[7]]);
  };
  return as<Words>(_mm256_set_m128i(eight(at + 8), eight(at)));
}

STRATA_INLINE Bytes load_halves(const uint8_t* from, int low, int high) {
  if (low == high) return as<Bytes>(_mm256_broadcastsi128_si256(load_as<__m128i>(from + low)));
  if (low + 16 == high) return load_as<Bytes>(from + low);
  return as<Bytes>(_mm256_set_m128i(load_as<__m128i>(from + high), load_as<__m128i>(from + low)));
}

// A shuffle stays within each half of a vector, so each half has windows of its own.
struct HalfWindows {
  size_t count = 0;
  int start[16][2]{};
  uint8_t indices[16][32]{};

  constexpr explicit HalfWindows(ByteSources sources) {
    for (size_t half = 0; half < 2; ++half) {
      const Windows<16> windows(sources.of + 16 * half);
      count = windows.count > count ? windows.count : count;
      for (size_t i = 0; i < 16; ++i) {
        start[i][half] = windows.start[i];
        for (size_t j = 0; j < 16; ++j) indices[i][16 * half + j] = windows.indices[i][j];
      }
    }
  }
};

template <ByteSources Sources>
constexpr HalfWindows windows_of{Sources};

template <ByteSources Sources>
STRATA_INLINE Words pick_bytes(const uint8_t* from) {
  constexpr const HalfWindows& windows = windows_of<Sources>;
  Bytes picked{};
#pragma GCC unroll 16
  for (size_t i = 0; i < windows.count; ++i) {
    picked |= shuffle(load_halves(from, windows.start[i][0], windows.start[i][1]), load_as<Bytes>(windows.indices[i]));
  }
  return as<Words>(picked);
}

template <LaneOffsets Offsets>
STRATA_INLINE Runs load_runs(const uint8_t* from) {
  Floats four[4];
#pragma GCC unroll 4
  for (size_t i = 0; i < 4; ++i) four[i] = as<Floats>(load_halves(from, Offsets.of[i], Offsets.of[i + 4]));
  transpose_halves(four);
  return {{as<Words>(four[0]), as<Words>(four[1]), as<Words>(four[2]), as<Words>(four[3])}};
}

STRATA_INLINE Ints add_pairs(__m256i shorts) { return as<Ints>(_mm256_madd_epi16(shorts, _mm256_set1_epi16(1))); }

template <Range Codes>
STRATA_INLINE Ints add_products(Ints sums, Words codes, Words x) {
  const auto weights = as<__m256i>(codes);
  const auto inputs = as<__m256i>(x);
  // One factor must be unsigned, so a signed code hands its sign to the input.
  const __m256i pairs = Codes == Range::full
                            ? _mm256_maddubs_epi16(_mm256_abs_epi8(weights), _mm256_sign_epi8(inputs, weights))
                            : _mm256_maddubs_epi16(weights, inputs);
  sums = Codes == Range::narrow ? as<Ints>(_mm256_add_epi16(as<__m256i>(sums), pairs)) : sums + add_pairs(pairs);
  asm("" : "+x"(sums));  // or else GCC puts off the additions, and spills every product
  return sums;
}

template <Range Codes>
STRATA_INLINE Ints finish_products(Ints sums) {
  return Codes == Range::narrow ? add_pairs(as<__m256i>(sums)) : sums;
}

}  // namespace strata::cpu::avx2

#include "plugins/cpu/kernels/table.hpp"
