#include "runtime/grammar/schema/numbers.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <map>
#include <tuple>
#include <vector>

namespace strata::grammar {
namespace {

constexpr Decimal most_remainders = 1024;

Decimal common_divisor(Decimal a, Decimal b) { return b == 0 ? a : common_divisor(b, a % b); }

Decimal remainder_of(Decimal value, Decimal step) { return (value % step + step) % step; }

// Writes magnitudes digit by digit, with one rule for each state: what the digits to come must add up to.
class DigitWriter {
 public:
  DigitWriter(Ebnf& ebnf, const Numbers& numbers) : ebnf_(ebnf), numbers_(numbers) {}

  // Empty if there are none.
  std::string magnitudes(Decimal least, Decimal most) {
    std::vector<std::string> lengths;
    for (Decimal place = decimal_one; place <= std::max(most, decimal_one); place *= 10) {
      const Decimal shortest = place == decimal_one ? 0 : place;  // no zero leads
      if (std::string rule = rest(place, std::max(least, shortest), most, 0); !rule.empty()) lengths.push_back(rule);
    }
    return lengths.empty() ? "" : any_of(lengths);
  }

 private:
  // The digits from `place` down, whose sum is within the bounds and leaves `remainder`. Empty if none do.
  std::string rest(Decimal place, Decimal least, Decimal most, Decimal remainder) {
    least = std::max<Decimal>(least, 0);
    most = std::min(most, place == 0 ? 0 : 10 * place - 1);
    if (least + remainder_of(remainder - least, numbers_.step) > most) return {};
    if (place == 0 || (numbers_.are_integers && place < decimal_one)) return literal("");
    const auto [state, is_new] = rules_.try_emplace({place, least, most, remainder});
    if (is_new) state->second = ebnf_.rule(next_digit(place, least, most, remainder));
    return state->second;
  }

  std::string next_digit(Decimal place, Decimal least, Decimal most, Decimal remainder) {
    std::map<std::string, std::string> digits_by_rest;
    for (int digit = 0; digit < 10; ++digit) {
      const Decimal value = digit * place;
      const std::string rule =
          rest(place / 10, least - value, most - value, remainder_of(remainder - value, numbers_.step));
      if (!rule.empty()) digits_by_rest[rule] += static_cast<char>('0' + digit);
    }
    const char* point = place == decimal_one / 10 ? R"("." )" : "";
    std::vector<std::string> ways;
    if (place < decimal_one && least == 0 && remainder == 0) ways.push_back(literal(""));
    for (const auto& [rule, digits] : digits_by_rest) ways.push_back(fmt::format("{}[{}] {}", point, digits, rule));
    return any_of(ways);
  }

  Ebnf& ebnf_;
  const Numbers& numbers_;
  std::map<std::tuple<Decimal, Decimal, Decimal, Decimal>, std::string> rules_;
};

}  // namespace

DecimalBounds decimals_around(double value) {
  if (value < 0) {
    const DecimalBounds mirrored = decimals_around(-value);
    return {-mirrored.above, -mirrored.below};
  }
  if (value >= 1e18) return {largest_decimal + 1, largest_decimal + 1};
  std::array<char, 400> spelling{};  // the smallest double has 324 places
  const char* end = std::to_chars(spelling.begin(), spelling.end(), std::abs(value), std::chars_format::fixed).ptr;
  const char* at = spelling.data();
  Decimal below = 0;
  for (; at != end && *at != '.'; ++at) below = 10 * below + (*at - '0') * decimal_one;
  if (at != end) ++at;
  for (Decimal place = decimal_one / 10; at != end && place > 0; place /= 10) below += (*at++ - '0') * place;
  return {below, at == end ? below : below + 1};
}

bool Numbers::narrow_to_multiples_of(Decimal factor) {
  const Decimal multiplier = factor / common_divisor(factor, step);
  if (multiplier > largest_decimal / step) return false;
  Decimal significant = step * multiplier;
  while (significant % 10 == 0) significant /= 10;
  if (significant > most_remainders) return false;
  step *= multiplier;
  return true;
}

bool Numbers::is_empty() const { return least + remainder_of(-least, step) > most; }

std::string write_numbers(Ebnf& ebnf, const Numbers& numbers) {
  if (numbers == Numbers{})
    return ebnf.rule(R"("-"? ("0" | [1-9] [0-9]{0,17}) ("." [0-9]{1,20})? ([eE] [+\-]? [0-9]{1,2})?)");
  DigitWriter writer(ebnf, numbers);
  std::vector<std::string> signs;
  if (std::string rule = writer.magnitudes(numbers.least, numbers.most); !rule.empty()) signs.push_back(rule);
  if (std::string rule = writer.magnitudes(std::max<Decimal>(-numbers.most, 1), -numbers.least); !rule.empty())
    signs.push_back(R"("-" )" + rule);
  return ebnf.rule(any_of(signs));
}

}  // namespace strata::grammar
