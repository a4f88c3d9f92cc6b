// The formats' tables, in the forms that vectors look up.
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

// A codebook with 16 bits for each row: from each entry, the bits from `first_bit` on that tell its values apart.
template <size_t Count>
struct Codebook {
  alignas(64) uint16_t rows[Count]{};
  alignas(64) uint8_t low_bytes[Count]{};
  alignas(64) uint8_t high_bytes[Count]{};

  template <class Row>
  constexpr Codebook(const Row (&plain)[Count], int first_bit) {
    constexpr size_t width = 16 / sizeof(Row);
    for (size_t i = 0; i < Count; ++i) {
      for (size_t e = 0; e < sizeof(Row); ++e)
        rows[i] |= (plain[i] >> (8 * e + first_bit) & ((1U << width) - 1)) << width * e;
      low_bytes[i] = rows[i] & 0xFF;
      high_bytes[i] = rows[i] >> 8;
    }
  }
};

// The code of a zero weight.
constexpr int iq1_zero = 9;
constexpr int iq2_zero = 64;
constexpr int iq3_xxs_zero = 64;
constexpr int iq3_s_zero = 16;
constexpr int mxfp4_zero = 12;

constexpr Codebook iq1_book(iq1_rows, 0);
constexpr Codebook iq2_xxs_book(iq2_xxs_rows, 0);
constexpr Codebook iq2_xs_book(iq2_xs_rows, 0);
constexpr Codebook iq2_s_book(iq2_s_rows, 0);
constexpr Codebook iq3_xxs_book(iq3_xxs_rows, 3);
constexpr Codebook iq3_s_book(iq3_s_rows, 0);

constexpr Lookup iq4_code([](size_t i) { return iq4_levels[i] + full_range_offset; });
constexpr Lookup mxfp4_code([](size_t i) { return mxfp4_levels[i] + mxfp4_zero; });
// In eighths, shifted up by one eighth. The entries are -1, 0 and 1.
constexpr TwoBitLookup iq1_code([](size_t i) { return iq1_zero + 1 + (i == 3 ? -8 : i == 1 ? 8 : 0); });
// The entries are 0x08, 0x19 and 0x2B.
constexpr TwoBitLookup iq2_code([](size_t i) { return iq2_zero + (i == 0 ? 0x08 : i == 1 ? 0x19 : 0x2B); });
constexpr Lookup iq3_xxs_code([](size_t i) { return iq3_xxs_zero + (i == 7 ? 62 : 8 * i + 4); });
constexpr Lookup parity_bit([](size_t i) { return (0x6996 >> i & 1) << 7; });

}  // namespace strata::cpu::STRATA_ISA
