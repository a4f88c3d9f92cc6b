// Unpacks every quantised format to one form: weight = scale * code + bias, with a byte for each code.
#pragma once

#include "plugins/cpu/kernels/codebooks.hpp"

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
    case STRATA_TYPE_MXFP4:
    case STRATA_TYPE_Q5_0:
    case STRATA_TYPE_Q5_1:
    case STRATA_TYPE_Q5_K: return {31, true, false};
    case STRATA_TYPE_Q6_K: return {63, false, false};
    case STRATA_TYPE_IQ1_M: return {18, false, true};
    case STRATA_TYPE_IQ1_S:
    case STRATA_TYPE_IQ3_S: return {31, true, true};
    case STRATA_TYPE_IQ2_XS:
    case STRATA_TYPE_IQ2_S: return {127, false, true};
    case STRATA_TYPE_IQ2_XXS:
    case STRATA_TYPE_IQ3_XXS: return {127, true, true};
    default: return {255, true, false};
  }
}

// ---- Parts that formats share ----

STRATA_INLINE Unpacked centred(Runs codes, int zero, Floats scale) {
  return {codes, scale, scale * static_cast<float>(-zero)};
}

STRATA_INLINE Floats less(Words numbers, int amount) { return to_floats(as<Ints>(numbers) - amount); }

// 2 s + 1
STRATA_INLINE Floats odd(Words twice) { return to_floats(twice | 1); }

// A group's four rows of 4. The low bytes of their indices begin at byte 2, and any ninth bits at byte 66.
template <size_t Count, class Source>
STRATA_INLINE Runs four_rows(const Codebook<Count>& book, Source b) {
  const auto indices = load_as<Words>(b.stretch + 2 + 4 * Source::first_group);
  Words low;
  Words high;
  if constexpr (has_byte_tables) {
    low = look_up_bytes(book.low_bytes, indices, load_as<uint64_t>(b.stretch + 66));
    high = look_up_bytes(book.high_bytes, indices, load_as<uint64_t>(b.stretch + 66));
  } else {
    Words ninth = Count > 256 ? bits<66, 4 * nth, 4>(b) : Words{};
    ninth |= ninth << 14;
    const Words evens = look_up_pairs(book.rows, (indices & 0x00FF00FF) | (ninth << 8 & 0x01000100));
    const Words odds = look_up_pairs(book.rows, (indices >> 8 & 0x00FF00FF) | (ninth << 7 & 0x01000100));
    low = (evens & 0x00FF00FF) | (odds << 8 & 0xFF00FF00);
    high = (evens >> 8 & 0x00FF00FF) | (odds & 0xFF00FF00);
  }
  constexpr uint32_t mask = 0x0F0F0F0F;
  return {{low & mask, low >> 4 & mask, high & mask, high >> 4 & mask}};
}

// Two fields of Count bits, Step bits apart, at bit To of each half of a lane.
template <PerGroup At, PerGroup First, int Count, int Step, int To = 0, class Source>
STRATA_INLINE Words two_fields(Source b) {
  constexpr uint32_t mask = ((1U << Count) - 1) << To;
  const Words both = bits<At, First, Step + Count, To>(b);
  return (both & mask) | (both << (16 - Step) & mask << 16);
}

// Of eight signs, seven are stored; the last makes the number of minuses even.
template <PerGroup At, PerGroup First, int Step, class Source>
STRATA_INLINE Words even_signs(Source b) {
  const Words both = bits<At, First, Step + 7>(b);
  const Words stored = (both & 0x7F) | (move_bits<Step, 8, Source>(both) & 0x7F00);
  return stored | parity_bit((stored ^ stored >> 4) & 0x0F0F);
}

STRATA_INLINE Unpacked with_signs(Runs codes, Words signs, int zero, Floats scale) {
  const auto mirror = static_cast<uint8_t>(2 * zero);
  return centred(where_set<true>(signs, codes, [=](Bytes code) { return mirror - code; }), zero, scale);
}

// Each half of a lane has the index of a row of 8, and in `shifts` 2 for a shift down by an eighth, and 0 for one up.
STRATA_INLINE Unpacked iq1_unpacked(Words indices, Words shifts, Floats scale) {
  Runs codes = iq1_code(look_up_pairs(iq1_book.rows, indices));
  for (Words& part : codes.part) part -= shifts | shifts << 8;
  return centred(codes, iq1_zero, scale * 0.125F);
}

template <int At, class Source>
STRATA_INLINE Runs five_bit_codes(Source b) {
  return where_set<false>(bits<At + 2 * nth, 0, 16>(b), striped<At + 4, 4, 16>(b),
                          [](Bytes code) { return code + 16; });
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
  return centred(two_bit_codes(bits<2 + 4 * nth, 0, 32>(b)), 1, half<0>(b));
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
  return iq1_unpacked(two_fields<2 + 2 * nth, 0, 8, 8>(b) | two_fields<word, 6 * (nth % 2), 3, 3, 8>(b),
                      two_fields<word, 15, 1, 0, 1>(b), half<0>(b) * odd(bits<word, 12, 3, 1>(b)));
}

template <size_t First>
STRATA_INLINE Unpacked unpack(Groups<STRATA_TYPE_IQ1_M, First> b) {
  const uint64_t tops = load_as<uint64_t>(b.stretch + 48) >> 12 & 0x000F000F000F000F;
  const Floats scale = splat_f16(static_cast<uint16_t>(tops | tops >> 12 | tops >> 24 | tops >> 36));
  return iq1_unpacked(two_fields<2 * nth, 0, 8, 8>(b) | two_fields<32 + nth, 0, 3, 4, 8>(b),
                      two_fields<32 + nth, 3, 1, 4, 1>(b),
                      scale * odd(bits<48 + 2 * (nth / 4), 3 * (nth % 4), 3, 1>(b)));
}

template <size_t First>
STRATA_INLINE Unpacked unpack(Groups<STRATA_TYPE_IQ2_XXS, First> b) {
  return with_signs(iq2_code(look_up_pairs(iq2_xxs_book.rows, two_fields<2 + 8 * pair + 2 * (nth % 2), 0, 8, 8>(b))),
                    even_signs<6 + 8 * pair, 14 * (nth % 2), 7>(b), iq2_zero,
                    half<0>(b) * 0.125F * odd(bits<6 + 8 * pair, 28, 4, 1>(b)));
}

template <size_t First>
STRATA_INLINE Unpacked unpack(Groups<STRATA_TYPE_IQ2_XS, First> b) {
  return with_signs(iq2_code(look_up_pairs(iq2_xs_book.rows, load_as<Words>(b.stretch + 2 + 4 * First) & 0x01FF01FF)),
                    even_signs<2 + 4 * nth, 9, 16>(b), iq2_zero, half<0>(b) * 0.125F * odd(bits<66, 4 * nth, 4, 1>(b)));
}

template <size_t First>
STRATA_INLINE Unpacked unpack(Groups<STRATA_TYPE_IQ2_S, First> b) {
  const Words indices = two_fields<2 + 2 * nth, 0, 8, 8>(b) | two_fields<66, 4 * nth, 2, 2, 8>(b);
  return with_signs(iq2_code(look_up_pairs(iq2_s_book.rows, indices)), bits<34 + 2 * nth, 0, 16>(b), iq2_zero,
                    half<0>(b) * 0.125F * odd(bits<74, 4 * nth, 4, 1>(b)));
}

template <size_t First>
STRATA_INLINE Unpacked unpack(Groups<STRATA_TYPE_IQ3_XXS, First> b) {
  return with_signs(iq3_xxs_code(four_rows(iq3_xxs_book, b)), even_signs<66 + 4 * pair, 14 * (nth % 2), 7>(b),
                    iq3_xxs_zero, half<0>(b) * 0.25F * odd(bits<66 + 4 * pair, 28, 4, 1>(b)));
}

template <size_t First>
STRATA_INLINE Unpacked unpack(Groups<STRATA_TYPE_IQ3_S, First> b) {
  Runs codes = four_rows(iq3_s_book, b);
  for (Words& part : codes.part) part |= iq3_s_zero * 0x01010101U;
  return with_signs(codes, bits<74 + 2 * nth, 0, 16>(b), iq3_s_zero, half<0>(b) * odd(bits<106, 4 * pair, 4, 1>(b)));
}

}  // namespace strata::cpu::STRATA_ISA
