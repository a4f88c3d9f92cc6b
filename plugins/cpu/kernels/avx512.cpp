// The kernels for AVX-512 with VNNI and VBMI: Ice Lake, Zen 4 and later.
#include <immintrin.h>

#define STRATA_ISA avx512
#define STRATA_LANES 16
#include "plugins/cpu/kernels/vector.hpp"

namespace strata::cpu::avx512 {

constexpr int full_range_offset = 128;
constexpr bool has_byte_tables = true;
constexpr size_t float_tile_rows = 8;
constexpr size_t integer_tile_rows = 6;
constexpr Range range_of(int /*largest_code*/, int /*chain_length*/) { return Range::full; }

STRATA_INLINE __mmask16 first_lanes(size_t count) { return static_cast<__mmask16>((1U << count) - 1); }
STRATA_INLINE Floats load_some(const float* from, size_t count) {
  return _mm512_maskz_loadu_ps(first_lanes(count), from);
}
STRATA_INLINE void store_some(float* to, Floats values, size_t count) {
  _mm512_mask_storeu_ps(to, first_lanes(count), values);
}
STRATA_INLINE Words load_u16(const void* from) { return as<Words>(_mm512_cvtepu16_epi32(load_as<__m256i>(from))); }
STRATA_INLINE Ints load_i8(const void* from) { return as<Ints>(_mm512_cvtepi8_epi32(load_as<__m128i>(from))); }
STRATA_INLINE Floats load_f16(const void* from) { return _mm512_cvtph_ps(load_as<__m256i>(from)); }
STRATA_INLINE Floats from_f16_bits(Words bits) { return _mm512_cvtph_ps(_mm512_cvtepi32_epi16(as<__m512i>(bits))); }
STRATA_INLINE Floats splat_f16(uint16_t bits) { return _mm512_cvtph_ps(_mm256_set1_epi16(static_cast<int16_t>(bits))); }
STRATA_INLINE float sum_of(Floats values) { return _mm512_reduce_add_ps(values); }

STRATA_INLINE void transpose(Floats (&square)[lanes]) {
  Floats other[lanes];
  for (size_t i = 0; i < lanes; i += 2) {
    other[i] = _mm512_unpacklo_ps(square[i], square[i + 1]);
    other[i + 1] = _mm512_unpackhi_ps(square[i], square[i + 1]);
  }
  for (size_t i = 0; i < lanes; i += 2) {
    const size_t from = i / 4 * 4 + i / 2 % 2;
    square[i] = _mm512_shuffle_ps(other[from], other[from + 2], 0x44);
    square[i + 1] = _mm512_shuffle_ps(other[from], other[from + 2], 0xEE);
  }
  for (size_t i = 0; i < lanes / 2; ++i) {
    const size_t at = i / 4 * 8 + i % 4;
    other[at] = _mm512_shuffle_f32x4(square[at], square[at + 4], 0x88);
    other[at + 4] = _mm512_shuffle_f32x4(square[at], square[at + 4], 0xDD);
  }
  for (size_t i = 0; i < lanes / 2; ++i) {
    square[i] = _mm512_shuffle_f32x4(other[i], other[i + 8], 0x88);
    square[i + 8] = _mm512_shuffle_f32x4(other[i], other[i + 8], 0xDD);
  }
}

STRATA_INLINE Bytes shuffle(Bytes table, Bytes indices) {
  return as<Bytes>(_mm512_shuffle_epi8(as<__m512i>(table), as<__m512i>(indices)));
}

STRATA_INLINE Bytes choose(Bytes flags, Bytes bits, Bytes if_set, Bytes if_clear) {
  const __mmask64 is_set = _mm512_test_epi8_mask(as<__m512i>(flags), as<__m512i>(bits));
  return as<Bytes>(_mm512_mask_mov_epi8(as<__m512i>(if_clear), is_set, as<__m512i>(if_set)));
}

template <size_t Count>
STRATA_INLINE Words look_up_six_bits(const uint8_t (&table)[Count], Words indices) {
  return as<Words>(_mm512_permutexvar_epi8(as<__m512i>(indices), load_as<__m512i>(table)));
}

// A permutation looks up 64 bytes of a table. The higher bits of the offsets, as masks, choose between those.
template <size_t TableBytes>
STRATA_INLINE __m512i look_up(const uint8_t* table, Words offsets, const __mmask64* high_bits) {
  if constexpr (TableBytes > 256) {
    return _mm512_mask_blend_epi8(high_bits[__builtin_ctzl(TableBytes / 128)],
                                  look_up<TableBytes / 2>(table, offsets, high_bits),
                                  look_up<TableBytes / 2>(table + TableBytes / 2, offsets, high_bits));
  } else {
    const __mmask64 masks[4]{~__mmask64{0}, high_bits[0], high_bits[1], _kand_mask64(high_bits[0], high_bits[1])};
    __m512i found{};
    for (size_t i = 0; i < 4; ++i) {
      found = _mm512_mask_permutexvar_epi8(found, masks[i], as<__m512i>(offsets), load_as<__m512i>(table + 64 * i));
    }
    return found;
  }
}

template <size_t Count>
STRATA_INLINE Words look_up_pairs(const uint16_t (&table)[Count], Words indices) {
  const auto in_both_bytes = [](Words halves) {
    return as<Words>(shuffle(as<Bytes>(halves), as<Bytes>(lane_numbers() % 4 * 0x04040404 + 0x02020000)));
  };
  const Words upper = in_both_bytes(indices >> 3);
  __mmask64 high_bits[6];
  for (int i = 0; i < 6; ++i) high_bits[i] = _mm512_movepi8_mask(as<__m512i>(upper << (5 - i)));
  const Words offsets = in_both_bytes(indices + indices) | 0x01000100;
  return as<Words>(look_up<2 * Count>(reinterpret_cast<const uint8_t*>(table), offsets, high_bits));
}

template <size_t Count>
STRATA_INLINE Words look_up_bytes(const uint8_t (&table)[Count], Words indices, uint64_t ninth_bits) {
  const __mmask64 high_bits[]{_mm512_movepi8_mask(as<__m512i>(indices << 1)), _mm512_movepi8_mask(as<__m512i>(indices)),
                              ninth_bits};
  return as<Words>(look_up<Count>(table, indices, high_bits));
}

template <ByteSources Sources>
constexpr Windows<64> windows_of{Sources.of};

template <ByteSources Sources>
STRATA_INLINE Words pick_bytes(const uint8_t* from) {
  constexpr const Windows<64>& windows = windows_of<Sources>;
  __m512i picked{};
#pragma GCC unroll 16
  for (size_t i = 0; i < windows.count; ++i) {
    picked = _mm512_mask_permutexvar_epi8(picked, windows.given[i], load_as<__m512i>(windows.indices[i]),
                                          load_as<__m512i>(from + windows.start[i]));
  }
  return as<Words>(picked);
}

// Whether all runs are whole words of the two vectors that start at the first.
constexpr bool fits_two_vectors(LaneOffsets offsets) {
  bool fits = true;
  for (const int offset : offsets.of) fits = fits && (offset - offsets.of[0]) % 4 == 0 && offset - offsets.of[0] <= 112;
  return fits;
}

template <LaneOffsets Offsets>
STRATA_INLINE Runs load_runs(const uint8_t* from) {
  if constexpr (fits_two_vectors(Offsets)) {
    constexpr int start = Offsets.of[0];
    const Words words = (constant_words<Offsets>() - start) / 4;
    const auto low = load_as<__m512i>(from + start);
    const auto high = load_as<__m512i>(from + start + 64);
    Runs runs;
    for (int i = 0; i < 4; ++i) runs.part[i] = as<Words>(_mm512_permutex2var_epi32(low, as<__m512i>(words + i), high));
    return runs;
  } else {
    return {{pick_bytes<lane_bytes(Offsets, 0, 4)>(from), pick_bytes<lane_bytes(Offsets, 0, 4)>(from + 4),
             pick_bytes<lane_bytes(Offsets, 0, 4)>(from + 8), pick_bytes<lane_bytes(Offsets, 0, 4)>(from + 12)}};
  }
}

template <Range Codes>
STRATA_INLINE Ints add_products(Ints sums, Words codes, Words x) {
  return as<Ints>(_mm512_dpbusd_epi32(as<__m512i>(sums), as<__m512i>(codes), as<__m512i>(x)));
}

template <Range Codes>
STRATA_INLINE Ints finish_products(Ints sums) {
  return sums;
}

}  // namespace strata::cpu::avx512

#include "plugins/cpu/kernels/table.hpp"
