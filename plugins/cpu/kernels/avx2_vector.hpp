// The operations of vector.hpp in AVX2, apart from the products of bytes.
#pragma once

#include <immintrin.h>

#define STRATA_LANES 8
#include "plugins/cpu/kernels/vector.hpp"

namespace strata::cpu::STRATA_ISA {

constexpr bool has_byte_tables = false;
constexpr size_t float_tile_rows = 6;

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

STRATA_INLINE Floats add_neighbours(Floats a, Floats b) {
  return as<Floats>(_mm256_permute4x64_pd(as<__m256d>(_mm256_hadd_ps(a, b)), 0xD8));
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

// A blend runs on any port, and does its own load: that of the vector which has the word in the right lane.
template <class AddressOf>
STRATA_INLINE Words load_words(AddressOf address_of) {
  const auto four = [&](size_t first) __attribute__((always_inline)) {
    const auto around = [&](size_t lane) __attribute__((always_inline)) {
      return load_as<__m128i>(address_of(first + lane) - lane);
    };
    const __m128i two = _mm_blend_epi32(_mm_cvtsi32_si128(load_as<int32_t>(address_of(first))), around(1), 2);
    return _mm_blend_epi32(_mm_blend_epi32(two, around(2), 4), around(3), 8);
  };
  return as<Words>(_mm256_set_m128i(four(4), four(0)));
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

// Bytes that each lane takes from one word, which lies 8 bytes after that of the lane before.
struct EvenWords {
  int start;  // of the first lane's word; blocks have their words behind a scale of two bytes
  bool hold_all = true;
  bool are_whole = true;
  uint8_t indices[32]{};

  constexpr explicit EvenWords(ByteSources sources) : start(sources.of[0] - (sources.of[0] + 2) % 4) {
    for (int i = 0; i < 32; ++i) {
      const bool is_zero = sources.of[i] < 0;
      const int byte = sources.of[i] - start - i / 4 * 8;
      hold_all = hold_all && start >= 0 && (is_zero || (byte >= 0 && byte < 4));
      are_whole = are_whole && !is_zero && byte == i % 4;
      indices[i] = is_zero ? 0x80 : i / 4 % 4 * 4 + byte;
    }
  }
};

template <ByteSources Sources>
constexpr EvenWords even_words_of{Sources};

template <ByteSources Sources>
STRATA_INLINE Words pick_bytes(const uint8_t* from) {
  // Fields of the same word then share its loads.
  if constexpr (constexpr const EvenWords& even = even_words_of<Sources>; even.hold_all) {
    const Floats words = _mm256_shuffle_ps(as<Floats>(load_halves(from, even.start, even.start + 32)),
                                           as<Floats>(load_halves(from, even.start + 16, even.start + 48)), 0x88);
    return even.are_whole ? as<Words>(words) : as<Words>(shuffle(as<Bytes>(words), load_as<Bytes>(even.indices)));
  }
  constexpr const HalfWindows& windows = windows_of<Sources>;
  Bytes picked{};
#pragma GCC unroll 16
  for (size_t i = 0; i < windows.count; ++i) {
    picked |= shuffle(load_halves(from, windows.start[i][0], windows.start[i][1]), load_as<Bytes>(windows.indices[i]));
  }
  return as<Words>(picked);
}

template <LaneOffsets Offsets>
STRATA_INLINE Floats pick_f16(const uint8_t* from) {
  const auto every_other = [=](size_t first) __attribute__((always_inline)) {
    const auto word = [=](size_t i) { return _mm_set1_epi32(load_as<int32_t>(from + Offsets.of[first + 2 * i])); };
    return _mm_blend_epi32(_mm_blend_epi32(word(0), word(1), 2), _mm_blend_epi32(word(2), word(3), 8), 12);
  };
  return _mm256_cvtph_ps(_mm_blend_epi16(every_other(0), _mm_slli_epi32(every_other(1), 16), 0xAA));
}

template <class LoadTwo>
STRATA_INLINE Runs transposed_runs(LoadTwo load_two) {
  Floats four[4]{as<Floats>(load_two(0)), as<Floats>(load_two(1)), as<Floats>(load_two(2)), as<Floats>(load_two(3))};
  transpose_halves(four);
  return {{as<Words>(four[0]), as<Words>(four[1]), as<Words>(four[2]), as<Words>(four[3])}};
}

template <LaneOffsets Offsets>
STRATA_INLINE Runs load_runs(const uint8_t* from) {
  return transposed_runs([=](size_t i) __attribute__((always_inline)) {
    return load_halves(from, Offsets.of[i], Offsets.of[i + 4]);
  });
}

template <class AddressOf>
STRATA_INLINE Runs load_across(AddressOf address_of) {
  return transposed_runs([&](size_t i) __attribute__((always_inline)) {
    return _mm256_set_m128i(load_as<__m128i>(address_of(i + 4)), load_as<__m128i>(address_of(i)));
  });
}

STRATA_INLINE Ints add_halves(Ints sums) {
  return as<Ints>(_mm256_madd_epi16(as<__m256i>(sums), _mm256_set1_epi16(1)));
}

STRATA_INLINE Floats times_without_rounder(Floats values, Floats scale) {
  return _mm256_fmadd_ps(values, scale, scale * -rounder);
}

}  // namespace strata::cpu::STRATA_ISA
