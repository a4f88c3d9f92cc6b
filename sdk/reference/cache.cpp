#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <strata/reference/cache.hpp>
#include <strata/reference/half.hpp>
#include <strata/reference/weights.hpp>

namespace strata::reference {
namespace {

constexpr size_t group_width = 32;

// Returns the value as it was stored.
float store_half(float value, std::byte* halves, size_t index) {
  const uint16_t half = float_to_half(value);
  std::memcpy(halves + index * sizeof half, &half, sizeof half);
  return half_to_float(half);
}

float load_half(const std::byte* halves, size_t index) {
  uint16_t half = 0;
  std::memcpy(&half, halves + index * sizeof half, sizeof half);
  return half_to_float(half);
}

float largest_in_magnitude(std::span<const float> group) {
  return *std::max_element(group.begin(), group.end(), [](float a, float b) { return std::abs(a) < std::abs(b); });
}

int code_of(float value, float scale, float lowest, float highest) {
  const float code = std::round(value / scale);
  return scale == 0 || std::isnan(code) ? 0 : static_cast<int>(std::clamp(code, lowest, highest));
}

void encode_int8(std::span<const float> values, Cell cell) {
  for (size_t first = 0; first < values.size(); first += group_width) {
    const auto group = values.subspan(first, std::min(group_width, values.size() - first));
    const float scale = store_half(std::abs(largest_in_magnitude(group)) / 127, cell.scales, first / group_width);
    for (size_t i = 0; i < group.size(); ++i) {
      cell.codes[first + i] = static_cast<std::byte>(code_of(group[i], scale, -127, 127));
    }
  }
}

void encode_int4(std::span<const float> values, Cell cell) {
  for (size_t first = 0; first < values.size(); first += group_width) {
    std::array<float, group_width> group{};
    std::copy_n(&values[first], group_width, group.begin());
    hadamard(group);
    const float scale = store_half(largest_in_magnitude(group) / -8, cell.scales, first / group_width);
    const auto code = [&](size_t i) { return code_of(group[i], scale, -8, 7) + 8; };
    for (size_t i = 0; i < group_width; i += 2) {
      cell.codes[(first + i) / 2] = static_cast<std::byte>(code(i) | code(i + 1) << 4);
    }
  }
}

}  // namespace

void hadamard(std::span<float, 32> group) {
  for (size_t stride = 1; stride < group.size(); stride *= 2) {
    for (size_t i = 0; i < group.size(); ++i) {
      if ((i & stride) != 0) continue;
      const float difference = group[i] - group[i + stride];
      group[i] += group[i + stride];
      group[i + stride] = difference;
    }
  }
  for (float& value : group) value /= std::sqrt(32.0F);
}

void encode_cell(strata_cache_type type, std::span<const float> values, Cell cell) {
  switch (type) {
    case STRATA_CACHE_F32: std::memcpy(cell.codes, values.data(), values.size_bytes()); break;
    case STRATA_CACHE_F16:
      for (size_t i = 0; i < values.size(); ++i) store_half(values[i], cell.codes, i);
      break;
    case STRATA_CACHE_INT8: encode_int8(values, cell); break;
    default: encode_int4(values, cell);
  }
}

void decode_cell(strata_cache_type type, Cell cell, std::span<float> values) {
  if (type == STRATA_CACHE_F32 || type == STRATA_CACHE_F16) {
    decode_row(type == STRATA_CACHE_F32 ? STRATA_TYPE_F32 : STRATA_TYPE_F16, cell.codes, values);
    return;
  }
  for (size_t first = 0; first < values.size(); first += group_width) {
    const float scale = load_half(cell.scales, first / group_width);
    for (size_t i = first; i < std::min(first + group_width, values.size()); ++i) {
      const int code = type == STRATA_CACHE_INT8 ? static_cast<int8_t>(cell.codes[i])
                                                 : (static_cast<int>(cell.codes[i / 2]) >> (4 * (i % 2)) & 15) - 8;
      values[i] = scale * static_cast<float>(code);
    }
    if (type == STRATA_CACHE_INT4) hadamard(values.subspan(first).first<group_width>());
  }
}

}  // namespace strata::reference
