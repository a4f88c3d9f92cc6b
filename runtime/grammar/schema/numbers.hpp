// The numbers that a schema's bounds and multipleOf leave, and a grammar of their decimal spellings.
#pragma once

#include <compare>
#include <optional>
#include <string>

#include "runtime/grammar/ebnf.hpp"

namespace strata::grammar {

// Exact decimals with 18 digits on each side of the point, in units of the last.
__extension__ using Decimal = __int128;
inline constexpr Decimal decimal_one = 1'000'000'000'000'000'000;
inline constexpr Decimal largest_decimal = decimal_one * decimal_one - 1;

// The nearest at or below a value's shortest spelling, and at or above it. Larger ones end just beyond the range.
struct DecimalBounds {
  Decimal below = 0;
  Decimal above = 0;
};
DecimalBounds decimals_around(double value);

// The multiples of `step` from `least` to `most`.
struct Numbers {
  Decimal least = -largest_decimal;
  Decimal most = largest_decimal;
  Decimal step = 1;
  bool are_integers = false;  // written without a point

  auto operator<=>(const Numbers&) const = default;

  // False, and no change, if the grammar would have to follow too many remainders.
  bool narrow_to_multiples_of(Decimal factor);
  [[nodiscard]] bool is_empty() const;
  [[nodiscard]] bool contains(Decimal value) const { return value >= least && value <= most && value % step == 0; }
};

// `numbers` are not empty. Only those without any bound or step may have an exponent.
std::string write_numbers(Ebnf& ebnf, const Numbers& numbers);

}  // namespace strata::grammar
