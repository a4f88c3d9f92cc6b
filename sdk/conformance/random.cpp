#include "sdk/conformance/random.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <strata/reference/half.hpp>
#include <strata/reference/math.hpp>
#include <strata/reference/weights.hpp>
#include <vector>

namespace strata::conformance {
namespace {

// Sets the factor of a whole block, and a bias that about centres its weights.
void set_scale(strata_type type, std::byte* block, float scale) {
  const auto set_half = [&](size_t at, float value) {
    const uint16_t half = reference::float_to_half(value);
    std::memcpy(block + at, &half, sizeof half);
  };
  const auto set_with_bias = [&](size_t at, float bias) {
    set_half(at, scale);
    set_half(at + 2, bias * scale);
  };
  switch (type) {
    case STRATA_TYPE_Q4_1: return set_with_bias(0, -7.3F);
    case STRATA_TYPE_Q5_1: return set_with_bias(0, -15.3F);
    case STRATA_TYPE_Q2_K: return set_with_bias(80, 1.4F);
    case STRATA_TYPE_Q4_K: return set_with_bias(0, 7.3F);
    case STRATA_TYPE_Q5_K: return set_with_bias(0, 15.3F);
    case STRATA_TYPE_Q3_K: return set_half(108, scale);
    case STRATA_TYPE_Q6_K: return set_half(208, scale);
    case STRATA_TYPE_MXFP4: block[0] = static_cast<std::byte>(128 + std::lround(std::log2(std::abs(scale)))); return;
    case STRATA_TYPE_IQ1_M:
      for (unsigned nibble = 0; nibble < 4; ++nibble) {
        std::byte& holder = block[49 + 2 * nibble];
        holder = (holder & std::byte{15}) | static_cast<std::byte>(reference::float_to_half(scale) >> 4 * nibble << 4);
      }
      return;
    default: return set_half(0, scale);
  }
}

void store_float(strata_type type, float value, std::byte* to) {
  const uint16_t narrow = type == STRATA_TYPE_F16 ? reference::float_to_half(value) : reference::float_to_bf16(value);
  if (type == STRATA_TYPE_F32) {
    std::memcpy(to, &value, sizeof value);
  } else {
    std::memcpy(to, &narrow, sizeof narrow);
  }
}

}  // namespace

Random::Random(std::string_view seed) {
  for (const char letter : seed) state_ = next() + static_cast<uint8_t>(letter);
}

// SplitMix64.
uint64_t Random::next() {
  uint64_t bits = state_ += 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

uint32_t Random::below(size_t limit) { return static_cast<uint32_t>(next() % limit); }

float Random::uniform(float low, float high) {
  return low + (high - low) * static_cast<float>(next() >> 40) * 0x1p-24F;
}

// The sum of four uniform numbers: normal enough, and without far outliers.
float Random::normal() {
  const uint64_t bits = next();
  const uint64_t sum = (bits & 0xFFFF) + (bits >> 16 & 0xFFFF) + (bits >> 32 & 0xFFFF) + (bits >> 48);
  return (static_cast<float>(sum) * 0x1p-16F - 2) * 1.7320508F;
}

void Random::fill(std::span<float> values, float deviation, float mean) {
  for (float& value : values) value = mean + deviation * normal();
}

void Random::fill_distinct(std::span<int32_t> numbers, size_t limit) {
  std::vector<int32_t> all(limit);
  std::iota(all.begin(), all.end(), 0);
  for (size_t i = 0; i < numbers.size(); ++i) {
    std::swap(all[i], all[i + below(limit - i)]);
    numbers[i] = all[i];
  }
}

void Random::fill_weights(strata_type type, size_t rows, size_t columns, std::byte* weights) {
  const sdk::Format format = sdk::format_of(type);
  const size_t block_count = rows * columns / format.block_weights;
  const auto block = [&](size_t index) { return weights + index * format.block_bytes; };
  const float wanted_rms = 1 / std::sqrt(static_cast<float>(columns));
  if (!sdk::is_quantised(type)) {
    for (size_t i = 0; i < block_count; ++i) store_float(type, wanted_rms * normal(), block(i));
    return;
  }
  std::generate(weights, block(block_count), [&] { return static_cast<std::byte>(next()); });
  const size_t sampled = std::min<size_t>(block_count, 16);
  std::vector<float> sample(sampled * format.block_weights);
  for (size_t i = 0; i < sampled; ++i) set_scale(type, block(i), 1);
  reference::decode_row(type, weights, sample);
  const float scale = wanted_rms / std::sqrt(reference::dot(sample, sample) / static_cast<float>(sample.size()));
  for (size_t i = 0; i < block_count; ++i) {
    const float size = uniform(0.6F, 1.4F);
    set_scale(type, block(i), (below(2) == 0 ? scale : -scale) * size);
  }
}

}  // namespace strata::conformance
