// The formats' tables, in the forms that vectors look up.
//
// A row of a codebook has 8 or 4 weights, each one of a few levels. With byte tables, permutations look up its two
// bytes, and the codes come out strided. Otherwise it is loaded as a word, with a nibble for each weight.
#pragma once

#include <strata/codebooks.h>

#include "plugins/cpu/kernels/fields.hpp"

namespace strata::cpu::STRATA_ISA {

constexpr int8_t iq4_levels[] STRATA_CODEBOOK_IQ4;
constexpr int8_t mxfp4_levels[] STRATA_CODEBOOK_MXFP4;
constexpr uint64_t iq1_rows[] STRATA_CODEBOOK_IQ1;
constexpr uint64_t iq2_xxs_rows[] STRATA_CODEBOOK_IQ2_XXS;
constexpr uint64_t iq2_xs_rows[] STRATA_CODEBOOK_IQ2_XS;
constexpr uint64_t iq2_s_rows[] STRATA_CODEBOOK_IQ2_S;
constexpr uint32_t iq3_xxs_rows[] STRATA_CODEBOOK_IQ3_XXS;
constexpr uint32_t iq3_s_rows[] STRATA_CODEBOOK_IQ3_S;

constexpr int mxfp4_zero = 12;
constexpr Lookup iq4_code([](size_t i) { return iq4_levels[i] + full_range_offset; });
constexpr Lookup mxfp4_code([](size_t i) { return mxfp4_levels[i] + mxfp4_zero; });
constexpr Lookup parity_bit([](size_t i) { return (0x6996 >> i & 1) << 7; });

// The code of each level, by its number.
struct Levels {
  int zero;
  int largest_code;
  bool has_shifts;                           // a row's flags move all its codes down, rather than negate each
  Lookup of_nibble;                          // bit 3 is a minus
  alignas(64) uint8_t of_six_bits[3][64]{};  // for each of the three 2-bit numbers that they hold

  template <class Level>
  constexpr Levels(int largest_level, Level level, bool shifts = false)
      : zero(largest_level),
        largest_code(2 * largest_level),
        has_shifts(shifts),
        of_nibble([=](size_t i) { return largest_level + (i < 8 ? level(i) : -level(i - 8)); }) {
    for (size_t i = 0; i < sizeof of_six_bits; ++i)
      of_six_bits[i / 64][i % 64] = of_nibble.entries[i % 64 >> 2 * (i / 64) & 3];
  }
};

// In eighths, shifted up by one eighth. The entries are -1, 0 and 1.
constexpr Levels iq1_levels(
    9, [](size_t i) { return 1 + (i == 3   ? -8
                                  : i == 1 ? 8
                                           : 0); }, true);
constexpr Levels iq2_levels(0x2B, [](size_t i) { return i == 0 ? 0x08 : i == 1 ? 0x19 : 0x2B; });
constexpr Levels iq3_xxs_levels(62, [](size_t i) { return i == 7 ? 62 : static_cast<int>(8 * i + 4); });
constexpr Levels iq3_s_levels(15, [](size_t i) { return static_cast<int>(2 * i + 1); });

// An entry's number is its bits from `first_bit` on, which tell the levels apart.
template <class Row, size_t Count>
struct Codebook {
  static constexpr size_t row_count = Count;
  static constexpr size_t width = sizeof(Row);  // weights in a row

  // Four numbers in the low nibbles, any more in the high. Being first, it is addressed without an offset.
  alignas(64) uint32_t words[has_byte_tables ? 1 : Count + 2 * margin_words]{};
  alignas(64) uint8_t bytes[2][has_byte_tables ? Count : 1]{};  // the numbers one after the other, in 16 bits
  Levels levels;

  constexpr Codebook(const Row (&plain)[Count], const Levels& meaning, int first_bit = 0) : levels(meaning) {
    constexpr size_t number_bits = 16 / width;
    for (size_t i = 0; i < Count; ++i) {
      for (size_t e = 0; e < width; ++e) {
        const uint32_t number = plain[i] >> (8 * e + first_bit) & (width == 8 ? 3 : 7);
        if constexpr (has_byte_tables) {
          bytes[number_bits * e / 8][i] |= number << number_bits * e % 8;
        } else {
          words[margin_words + i] |= number << (e % 4 * 8 + e / 4 * 4);
        }
      }
    }
  }
};

inline constexpr Codebook iq1_book(iq1_rows, iq1_levels);
inline constexpr Codebook iq2_xxs_book(iq2_xxs_rows, iq2_levels);
inline constexpr Codebook iq2_xs_book(iq2_xs_rows, iq2_levels);
inline constexpr Codebook iq2_s_book(iq2_s_rows, iq2_levels);
inline constexpr Codebook iq3_xxs_book(iq3_xxs_rows, iq3_xxs_levels, 3);
inline constexpr Codebook iq3_s_book(iq3_s_rows, iq3_s_levels, 1);

// A unit whose weights are rows of a codebook, before those are looked up.
template <const auto& Book>
struct Indexed {
  static constexpr size_t width = Book.width;

  // Rows of 8 have theirs in the halves of the lanes. Rows of 4 have there those of the even rows, and in the second
  // vector those of the odd; but with byte tables, the first has all their low bytes.
  Words indices[8 / width];
  Words flags;  // each half of a lane has eight signs; or 2 for a shift down by an eighth, and 0 for one up
  Floats scale;
  uint64_t ninth_bits;  // only of those low bytes
};

// For rows of 4. The low bytes of their indices begin at byte 2, and any ninth bits at byte 66.
template <const auto& Book, class Source>
STRATA_INLINE Indexed<Book> indexed_fours(Source b, Words signs, Floats scale) {
  const Words bytes = bits<2 + 4 * nth, 0, 32>(b);
  if constexpr (has_byte_tables) return {{bytes}, signs, scale, load_as<uint64_t>(b.stretch + 66)};
  Words evens = bytes & 0x00FF00FF;
  auto odds = as<Words>(as<Halves>(bytes) >> 8);
  if constexpr (Book.row_count > 256) {
    evens |= two_fields<66, 4 * nth, 1, 2, 8>(b);
    odds |= two_fields<66, 4 * nth + 1, 1, 2, 8>(b);
  }
  return {{evens, odds}, signs, scale};
}

// What a unit's indices find: two vectors of nibbles. With byte tables, rows of 8 are both in the first, as 2-bit
// numbers.
struct BookRows {
  Words of[2];
};

// Without byte tables. It takes a copy of the indices in memory, since loading them is cheaper than extracting them.
template <const auto& Book>
STRATA_INLINE BookRows load_rows(const Indexed<Book>& /*unit*/, const Words* indices) {
  const auto rows = [&](size_t vector, size_t half) __attribute__((always_inline)) {
    return load_words([&](size_t lane) __attribute__((always_inline)) {
      const auto index = load_as<uint16_t>(reinterpret_cast<const uint8_t*>(&indices[vector]) + 4 * lane + 2 * half);
      return &Book.words[margin_words + index];
    });
  };
  if constexpr (Book.width == 8) {
    return {{rows(0, 0), rows(0, 1)}};
  } else {
    return {{rows(0, 0) | rows(1, 0) << 4, rows(0, 1) | rows(1, 1) << 4}};
  }
}

template <const auto& Book>
STRATA_INLINE BookRows look_up_fours(const Indexed<Book>& unit) {
  return {{look_up_bytes(Book.bytes[0], unit.indices[0], unit.ninth_bits),
           look_up_bytes(Book.bytes[1], unit.indices[0], unit.ninth_bits)}};
}

// The low bytes of the halves of `a` and `b`, side by side, and their high bytes. Done twice, it changes nothing.
STRATA_INLINE BookRows exchange_bytes(Words a, Words b) {
  return {{(a & 0x00FF00FF) | (b << 8 & 0xFF00FF00), (a >> 8 & 0x00FF00FF) | (b & 0xFF00FF00)}};
}

// The rows of two units, one in each vector: only together do their indices fill a permutation.
template <const auto& Book>
STRATA_INLINE BookRows look_up_eights(const Indexed<Book>& first, const Indexed<Book>& second) {
  const BookRows at = exchange_bytes(first.indices[0], second.indices[0]);
  return exchange_bytes(look_up_bytes(Book.bytes[0], at.of[0], at.of[1]),
                        look_up_bytes(Book.bytes[1], at.of[0], at.of[1]));
}

template <const auto& Book>
STRATA_INLINE Runs codes_of_levels(BookRows rows) {
  if constexpr (has_byte_tables && Book.width == 8) {
    const auto code = [&](size_t number, int shift) __attribute__((always_inline)) {
      return look_up_six_bits(Book.levels.of_six_bits[number], rows.of[0] >> shift);
    };
    return {{code(0, 0), code(1, 0), code(2, 0), code(0, 6)}};
  } else {
    constexpr uint32_t mask = 0x0F0F0F0F;
    return Book.levels.of_nibble(
        Runs{{rows.of[0] & mask, rows.of[0] >> 4 & mask, rows.of[1] & mask, rows.of[1] >> 4 & mask}});
  }
}

template <const auto& Book>
STRATA_INLINE Runs codes_of(const Indexed<Book>& unit, BookRows rows) {
  if constexpr (Book.levels.has_shifts) {
    Runs codes = codes_of_levels<Book>(rows);
    for (uint32_t i = 0; i < 4; ++i) codes.part[i] -= flags_of_part<has_byte_tables>(unit.flags, i);
    return codes;
  } else if constexpr (has_byte_tables) {
    constexpr auto mirror = static_cast<uint8_t>(2 * Book.levels.zero);
    return where_set<true>(unit.flags, codes_of_levels<Book>(rows), [=](Bytes code) { return mirror - code; });
  } else {
    // Each nibble keeps its own sign, which adding 7 carries to its bit 3.
    for (uint32_t i = 0; i < 2; ++i) {
      rows.of[i] |= ((flags_of_part<false>(unit.flags, 2 * i) & 0x88442211) + 0x77777777) & 0x88888888;
    }
    return codes_of_levels<Book>(rows);
  }
}

}  // namespace strata::cpu::STRATA_ISA
