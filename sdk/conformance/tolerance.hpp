// How far a plugin's numbers may lie from the reference's.
#pragma once

#include <strata/types.h>

#include <optional>
#include <span>
#include <string>

namespace strata::conformance {

// "Noise" is the deviation that a kind of rounding adds to a result, relative to the results' typical size.
// A rounding with step q has the deviation q / sqrt(12).
constexpr double f32_noise = 4e-6;     // sums of thousands of terms in any order, and fast exponentials
constexpr double f16_noise = 2.9e-4;   // q is at most 2^-10
constexpr double bf16_noise = 2.3e-3;  // q is at most 2^-7
constexpr double int8_noise = 5.5e-3;  // q is the largest of 32 normal values, about 2.4, over 127

// Between two correct encodings of almost equal values, which differ by one step in a few codes.
double cache_noise(strata_cache_type type);

struct Tolerance {
  double noise = f32_noise;  // 0 demands equal values
  // 0 takes the RMS of the expected values, and at least 1 if they are too few to tell.
  double typical_size = 0;
};

// No error may exceed 10 times the noise, nor their RMS twice the noise (more in small samples). Where NaN is
// expected, which includes what must stay unwritten, NaN is required. Returns what is wrong.
std::optional<std::string> compare(std::span<const float> expected, std::span<const float> actual, size_t columns,
                                   Tolerance tolerance);
std::optional<std::string> compare(std::span<const int32_t> expected, std::span<const int32_t> actual, size_t columns);

}  // namespace strata::conformance
