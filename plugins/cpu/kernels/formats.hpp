// Unpacks every quantised format to one form: weight = scale * code + bias, with a byte for each code.
#pragma once

#include <strata/codebooks.h>

#include "plugins/cpu/kernels/fields.hpp"

namespace strata::cpu::STRATA_ISA {

// `lanes` groups of 16 weights.
struct Unpacked {
  Runs codes;
  Floats scale;
  Floats bias;
};

struct Traits {
  int largest_code;        // 255 stands for Range::full
  bool has_paired_groups;  // two groups share their scale and bias
  bool is_strided;         // byte b of a lane's part i is weight 4 b + i, rather than 4 i + b
};

constexpr Traits traits_of(strata_type type) {
  switch (type) {
    case STRATA_TYPE_Q2_0: return {3, true, true};
    case STRATA_TYPE_Q2_K:
    case STRATA_TYPE_Q3_K: return {7, false, false};
    case STRATA_TYPE_Q4_0:
    case STRATA_TYPE_Q4_1:
    case STRATA_TYPE_Q4_K: return {15, true, false};
    case STRATA_TYPE_IQ1_M: return {18, false, false};
    case STRATA_TYPE_IQ1_S:
    case STRATA_TYPE_MXFP4:
    case STRATA_TYPE_IQ3_S:
    case STRATA_TYPE_Q5_0:
    case STRATA_TYPE_Q5_1:
    case STRATA_TYPE_Q5_K: return {31, true, false};
    case STRATA_TYPE_Q6_K:
    case STRATA_TYPE_IQ2_XS:
    case STRATA_TYPE_IQ2_S: return {127, false, false};
    case STRATA_TYPE_IQ2_XXS:
    case STRATA_TYPE_IQ3_XXS: return {127, true, false};
    default: return {255, true, false};
  }
}

// ---- Codebooks ----

constexpr int8_t iq4_levels[] STRATA_CODEBOOK_IQ4;
constexpr int8_t mxfp4_levels[] STRATA_CODEBOOK_MXFP4;
constexpr uint64_t iq1_rows[] STRATA_CODEBOOK_IQ1;
constexpr uint64_t iq2_xxs_rows[] STRATA_CODEBOOK_IQ2_XXS;
constexpr uint64_t iq2_xs_rows[] STRATA_CODEBOOK_IQ2_XS;
constexpr uint64_t iq2_s_rows[] STRATA_CODEBOOK_IQ2_S;
constexpr uint32_t iq3_xxs_rows[] STRATA_CODEBOOK_IQ3_XXS;
constexpr uint32_t iq3_s_rows[] STRATA_CODEBOOK_IQ3_S;

// A codebook with one word for each row, so that one gather fetches a row for every lane.
template <size_t Count>
struct Codebook {
  uint32_t rows[Count]{};

  // Rows of 4 keep their bytes, plus `zero`.
  constexpr Codebook(const uint32_t (&plain)[Count], uint32_t zero) {
    for (size_t i = 0; i < Count; ++i) rows[i] = plain[i] + zero * 0x01010101U;
  }
  // Rows of 8 keep the low nibble of each entry, which tells its three values apart.
  constexpr explicit Codebook(const uint64_t (&plain)[Count]) {
    for (size_t i = 0; i < Count; ++i) rows[i] = (plain[i] & 0x0F0F0F0F) | (plain[i] >> 28 & 0xF0F0F0F0);
  }
};

// The code of a zero weight.
constexpr int iq1_zero = 9;
constexpr int iq2_zero = 64;
constexpr int iq3_xxs_zero = 64;
constexpr int iq3_s_zero = 16;
constexpr int mxfp4_zero = 12;

constexpr Codebook iq1_book(iq1_rows);
constexpr Codebook iq2_xxs_book(iq2_xxs_rows);
constexpr Codebook iq2_xs_book(iq2_xs_rows);
constexpr Codebook iq2_s_book(iq2_s_rows);
constexpr Codebook iq3_xxs_book(iq3_xxs_rows, iq3_xxs_zero);
constexpr Codebook iq3_s_book(iq3_s_rows, iq3_s_zero);

constexpr Lookup iq4_code([](size_t i) { return iq4_levels[i] + full_range_offset; });
constexpr Lookup mxfp4_code([](size_t i) { return mxfp4_levels[i] + mxfp4_zero; });
// In eighths, shifted up by one eighth. The entries are -1, 0 and 1.
constexpr Lookup iq1_code([](size_t i) { return iq1_zero + 1 + (i == 15 ? -8 : i == 1 ? 8 : 0); });
// The entries are 0x08, 0x19 and 0x2B.
constexpr Lookup iq2_code([](size_t i) { return iq2_zero + (i == 8 ? 0x08 : i == 9 ? 0x19 : 0x2B); });
constexpr Lookup parity_bit([](size_t i) { return (0x6996 >> i & 1) << 7; });

// ---- Parts that formats share ----

STRATA_INLINE Unpacked centred(Runs codes, int zero, Floats scale) {
  return {codes, scale, scale * static_cast<float>(-zero)};
}

STRATA_INLINE Floats less(Words numbers, int amount) { return to_floats(as<Ints>(numbers) - amount); }

// 2 s + 1
STRATA_INLINE Floats odd(Words twice) { return to_floats(twice | 1); }

STRATA_INLINE Runs two_rows(const uint32_t* book, Words first, Words second) {
  const Words a = gather(book, first);
  const Words b = gather(book, second);
  return {{a & 0x0F0F0F0F, a >> 4 & 0x0F0F0F0F, b & 0x0F0F0F0F, b >> 4 & 0x0F0F0F0F}};
}

// Of eight signs, seven are stored; the last makes the number of minuses even.
template <PerGroup At, PerGroup First, int Step, class Source>
STRATA_INLINE Words even_signs(Source b) {
  const Words stored = bits<At, First, 7>(b) | bits<At, First + Step, 7, 8>(b);
  return stored | parity_bit((stored ^ stored >> 4) & 0x0F0F);
}

STRATA_INLINE Unpacked with_signs(Runs codes, Words signs, int zero, Floats scale) {
  const auto mirror = static_cast<uint8_t>(2 * zero);
  return centred(where_set(signs, codes, [=](Bytes code) { return mirror - code; }), zero, scale);
}

// A lane's shift bits are 2 for a shift down by an eighth, and 0 for one up.
STRATA_INLINE Unpacked iq1_unpacked(Words first, Words second, Words first_shift, Words second_shift, Floats scale) {
  Runs codes = iq1_code(two_rows(iq1_book.rows, first, second));
  for (size_t i = 0; i < 4; ++i) codes.part[i] -= (i < 2 ? first_shift : second_shift) * 0x01010101U;
  return centred(codes, iq1_zero, scale * 0.125F);
}

template <int At, class Source>
STRATA_INLINE Runs five_bit_codes(Source b) {
  return where_set(bits<At + 2 * nth, 0, 16>(b), striped<At + 4, 4, 16>(b), [](Bytes code) { return code + 16; });
}

// The 6-bit scales and biases of Q4_K and Q5_K.
template <class Source>
STRATA_INLINE Unpacked with_k_scales(Source b, Runs codes) {
  constexpr PerGroup late = pair / 4;
  const Words scale = bits<4 + pair + 4 * late, 0, 4>(b) | bits<4 + pair - 4 * late, 4 + 2 * late, 2, 4>(b);
  const Words bias = bits<8 + pair, 4 * late, 4>(b) | bits<8 + pair - 4 * late, 4 + 2 * late, 2, 4>(b);
  return {codes, half<0>(b) * to_floats(scale), -half<2>(b) * to_floats(bias)};
}

// ---- The formats. sdk/reference/weights.cpp has the same formulas for one weight at a time. ----

template <size_t First>
STRATA_INLINE Unpacked unpack(Groups<STRATA_TYPE_Q2_0, First> b) {
  const Words all = bits<2 + 4 * nth, 0, 32>(b);
  constexpr uint32_t mask = 0x03030303;
  return centred({{all & mask, all >> 2 & mask, all >> 4 & mask, all >> 6 & mask}}, 1, half<0>(b));
}

template <size_t First>
STRATA_INLINE Unpacked unpack(Groups<STRATA_TYPE_Q4_0, First> b) {
  return centred(striped<2, 4, 16>(b), 8, half<0>(b));
}

template <size_t First>
STRATA_INLINE Unpacked unpack(Groups<STRATA_TYPE_Q4_1, First> b) {
  return {striped<4, 4, 16>(b), half<0>(b), half<2>(b)};
}

template <size_t First>
STRATA_INLINE Unpacked unpack(Groups<STRATA_TYPE_Q5_0, First> b) {
  return centred(five_bit_codes<2>(b), 16, half<0>(b));
}

template <size_t First>
STRATA_INLINE Unpacked unpack(Groups<STRATA_TYPE_Q5_1, First> b) {
  return {five_bit_codes<4>(b), half<0>(b), half<2>(b)};
}

template <size_t First>
STRATA_INLINE Unpacked unpack(Groups<STRATA_TYPE_Q8_0, First> b) {
  Runs codes = striped<2, 8, 32>(b);
  for (Words& part : codes.part) part ^= full_range_offset * 0x01010101U;
  return centred(codes, full_range_offset, half<0>(b));
}

template <size_t First>
STRATA_INLINE Unpacked unpack(Groups<STRATA_TYPE_Q2_K, First> b) {
  return {striped<16, 2, 32>(b), half<80>(b) * to_floats(bits<nth, 0, 4>(b)),
          -half<82>(b) * to_floats(bits<nth, 4, 4>(b))};
}

template <size_t First>
STRATA_INLINE Unpacked unpack(Groups<STRATA_TYPE_Q3_K, First> b) {
  const Words scale = bits<96 + nth % 8, 4 * (nth / 8), 4>(b) | bits<104 + nth % 4, 2 * (nth / 4), 2, 4>(b);
  return centred(striped<32, 2, 32>(b) | striped<0, 1, 32, 2>(b), 4, half<108>(b) * less(scale, 32));
}

template <size_t First>
STRATA_INLINE Unpacked unpack(Groups<STRATA_TYPE_Q4_K, First> b) {
  return with_k_scales(b, striped<16, 4, 32>(b));
}

template <size_t First>
STRATA_INLINE Unpacked unpack(Groups<STRATA_TYPE_Q5_K, First> b) {
  return with_k_scales(b, striped<48, 4, 32>(b) | striped<16, 1, 32, 4>(b));
}

template <size_t First>
STRATA_INLINE Unpacked unpack(Groups<STRATA_TYPE_Q6_K, First> b) {
  const Floats scale = to_floats(load_i8(b.stretch + 192 + First));
  return centred(striped<0, 4, 64>(b) | striped<128, 2, 32, 4>(b), 32, half<208>(b) * scale);
}

template <size_t First>
STRATA_INLINE Unpacked unpack(Groups<STRATA_TYPE_IQ4_NL, First> b) {
  return centred(iq4_code(striped<2, 4, 16>(b)), full_range_offset, half<0>(b));
}

template <size_t First>
STRATA_INLINE Unpacked unpack(Groups<STRATA_TYPE_IQ4_XS, First> b) {
  const Words scale = bits<4, 4 * pair, 4>(b) | bits<2, 2 * pair, 2, 4>(b);
  return centred(iq4_code(striped<8, 4, 16>(b)), full_range_offset, half<0>(b) * less(scale, 32));
}

template <size_t First>
STRATA_INLINE Unpacked unpack(Groups<STRATA_TYPE_MXFP4, First> b) {
  const Words exponent = bits<0, 0, 8>(b);  // the scale is 2^(exponent - 128), subnormal for 0 and 1
  const auto scale = as<Floats>(exponent < 2 ? (exponent + 1) << 21 : (exponent - 1) << 23);
  return centred(mxfp4_code(striped<1, 4, 16>(b)), mxfp4_zero, scale);
}

template <size_t First>
STRATA_INLINE Unpacked unpack(Groups<STRATA_TYPE_IQ1_S, First> b) {
  constexpr PerGroup word = 34 + 2 * pair;
  const Words shift = bits<word, 15, 1, 1>(b);
  return iq1_unpacked(bits<2 + 2 * nth, 0, 8>(b) | bits<word, 6 * (nth % 2), 3, 8>(b),
                      bits<3 + 2 * nth, 0, 8>(b) | bits<word, 6 * (nth % 2) + 3, 3, 8>(b), shift, shift,
                      half<0>(b) * odd(bits<word, 12, 3, 1>(b)));
}

template <size_t First>
STRATA_INLINE Unpacked unpack(Groups<STRATA_TYPE_IQ1_M, First> b) {
  const uint64_t tops = load_as<uint64_t>(b.stretch + 48) >> 12 & 0x000F000F000F000F;
  const Floats scale = splat_f16(static_cast<uint16_t>(tops | tops >> 12 | tops >> 24 | tops >> 36));
  return iq1_unpacked(bits<2 * nth, 0, 8>(b) | bits<32 + nth, 0, 3, 8>(b),
                      bits<1 + 2 * nth, 0, 8>(b) | bits<32 + nth, 4, 3, 8>(b), bits<32 + nth, 3, 1, 1>(b),
                      bits<32 + nth, 7, 1, 1>(b), scale * odd(bits<48 + 2 * (nth / 4), 3 * (nth % 4), 3, 1>(b)));
}

template <size_t First>
STRATA_INLINE Unpacked unpack(Groups<STRATA_TYPE_IQ2_XXS, First> b) {
  constexpr PerGroup index = 2 + 8 * pair + 2 * (nth % 2);
  return with_signs(iq2_code(two_rows(iq2_xxs_book.rows, bits<index, 0, 8>(b), bits<index, 8, 8>(b))),
                    even_signs<6 + 8 * pair, 14 * (nth % 2), 7>(b), iq2_zero,
                    half<0>(b) * 0.125F * odd(bits<6 + 8 * pair, 28, 4, 1>(b)));
}

template <size_t First>
STRATA_INLINE Unpacked unpack(Groups<STRATA_TYPE_IQ2_XS, First> b) {
  return with_signs(iq2_code(two_rows(iq2_xs_book.rows, bits<2 + 4 * nth, 0, 9>(b), bits<4 + 4 * nth, 0, 9>(b))),
                    even_signs<2 + 4 * nth, 9, 16>(b), iq2_zero, half<0>(b) * 0.125F * odd(bits<66, 4 * nth, 4, 1>(b)));
}

template <size_t First>
STRATA_INLINE Unpacked unpack(Groups<STRATA_TYPE_IQ2_S, First> b) {
  return with_signs(iq2_code(two_rows(iq2_s_book.rows, bits<2 + 2 * nth, 0, 8>(b) | bits<66, 4 * nth, 2, 8>(b),
                                      bits<3 + 2 * nth, 0, 8>(b) | bits<66, 4 * nth + 2, 2, 8>(b))),
                    bits<34 + 2 * nth, 0, 16>(b), iq2_zero, half<0>(b) * 0.125F * odd(bits<74, 4 * nth, 4, 1>(b)));
}

// Four index bytes for each group, from byte 2 on, and four ninth bits.
template <class Source>
STRATA_INLINE Runs four_rows(Source b, const uint32_t* book, Words ninth_bits) {
  const auto indices = load_as<Words>(b.stretch + 2 + 4 * Source::first_group);
  Runs rows;
#pragma GCC unroll 4
  for (uint32_t i = 0; i < 4; ++i) rows.part[i] = gather(book, (indices >> 8 * i & 0xFF) | (ninth_bits >> i & 0x100));
  return rows;
}

template <size_t First>
STRATA_INLINE Unpacked unpack(Groups<STRATA_TYPE_IQ3_XXS, First> b) {
  return with_signs(four_rows(b, iq3_xxs_book.rows, Words{}), even_signs<66 + 4 * pair, 14 * (nth % 2), 7>(b),
                    iq3_xxs_zero, half<0>(b) * 0.25F * odd(bits<66 + 4 * pair, 28, 4, 1>(b)));
}

template <size_t First>
STRATA_INLINE Unpacked unpack(Groups<STRATA_TYPE_IQ3_S, First> b) {
  return with_signs(four_rows(b, iq3_s_book.rows, bits<66, 4 * nth, 4, 8>(b)), bits<74 + 2 * nth, 0, 16>(b), iq3_s_zero,
                    half<0>(b) * odd(bits<106, 4 * pair, 4, 1>(b)));
}

}  // namespace strata::cpu::STRATA_ISA
