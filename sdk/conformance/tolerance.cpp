#include "sdk/conformance/tolerance.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <sstream>

namespace strata::conformance {
namespace {

constexpr size_t fewest_for_rms = 64;

double rms_of_numbers(std::span<const float> values) {
  double squares = 0;
  size_t count = 0;
  for (const double value : values) {
    if (!std::isfinite(value)) continue;
    squares += value * value;
    ++count;
  }
  return count == 0 ? 0 : std::sqrt(squares / static_cast<double>(count));
}

double relative_error(double expected, double actual, double typical_size) {
  if (expected == actual || (std::isnan(expected) && std::isnan(actual))) return 0;
  const double error = std::abs(actual - expected) / std::max(typical_size, std::abs(expected));
  return std::isnan(error) ? std::numeric_limits<double>::infinity() : error;
}

// The values that are out of bounds.
struct Misses {
  size_t count = 0;
  size_t first = 0;
  size_t last = 0;

  void add(size_t index) {
    if (count++ == 0) first = index;
    last = index;
  }

  template <class Element>
  void describe(std::ostream& text, std::span<const Element> expected, std::span<const Element> actual,
                size_t columns) const {
    text << count << " of " << expected.size() << " values are wrong, from [" << first / columns << ", "
         << first % columns << "] (" << actual[first] << ", expected " << expected[first] << ") to [" << last / columns
         << ", " << last % columns << "]";
  }
};

}  // namespace

double cache_noise(strata_cache_type type) {
  switch (type) {
    case STRATA_CACHE_F32: return f32_noise;
    case STRATA_CACHE_F16: return f16_noise / 2;
    case STRATA_CACHE_INT8: return 4e-3;  // a step is up to 0.04; truncating would give an RMS of 0.013
    default: return 0.02;                 // a step of 0.3, spread over 32 values
  }
}

std::optional<std::string> compare(std::span<const float> expected, std::span<const float> actual, size_t columns,
                                   Tolerance tolerance) {
  if (expected.empty()) return std::nullopt;
  double typical_size = tolerance.typical_size;
  if (typical_size == 0) typical_size = std::max(rms_of_numbers(expected), expected.size() < fewest_for_rms ? 1.0 : 0);

  const double largest_bound = 10 * tolerance.noise;
  Misses misses;
  double largest = 0;
  double squares = 0;
  for (size_t first = 0; first < expected.size(); first += columns) {
    const double row_size = std::max(typical_size, rms_of_numbers(expected.subspan(first, columns)));
    for (size_t i = first; i < first + columns; ++i) {
      const double error = relative_error(expected[i], actual[i], row_size);
      if (error > largest_bound) misses.add(i);
      largest = std::max(largest, error);
      squares += error * error;
    }
  }
  const auto count = static_cast<double>(expected.size());
  const double rms = std::sqrt(squares / count);
  const double rms_bound = tolerance.noise * (2 + 6 / std::sqrt(count));
  if (misses.count == 0 && rms <= rms_bound) return std::nullopt;

  std::ostringstream text;
  text << "relative error " << largest << " at most (bound " << largest_bound << "), RMS " << rms << " (bound "
       << rms_bound << ")";
  if (misses.count > 0) misses.describe(text << "; ", expected, actual, columns);
  return text.str();
}

std::optional<std::string> compare(std::span<const int32_t> expected, std::span<const int32_t> actual, size_t columns) {
  Misses misses;
  for (size_t i = 0; i < expected.size(); ++i) {
    if (expected[i] != actual[i]) misses.add(i);
  }
  if (misses.count == 0) return std::nullopt;
  std::ostringstream text;
  misses.describe(text, expected, actual, columns);
  return text.str();
}

}  // namespace strata::conformance
