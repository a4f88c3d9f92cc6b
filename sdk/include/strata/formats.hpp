// Block sizes of the weight formats, and sizes of K/V planes.
#pragma once

#include <strata/ops.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace strata::sdk {

struct Format {
  strata_type type;
  std::string_view name;
  uint32_t block_weights;
  uint32_t block_bytes;
};

inline constexpr std::array<Format, 24> weight_formats{{
    {STRATA_TYPE_F32, "F32", 1, 4},
    {STRATA_TYPE_F16, "F16", 1, 2},
    {STRATA_TYPE_BF16, "BF16", 1, 2},
    {STRATA_TYPE_Q2_0, "Q2_0", 64, 18},
    {STRATA_TYPE_Q4_0, "Q4_0", 32, 18},
    {STRATA_TYPE_Q4_1, "Q4_1", 32, 20},
    {STRATA_TYPE_Q5_0, "Q5_0", 32, 22},
    {STRATA_TYPE_Q5_1, "Q5_1", 32, 24},
    {STRATA_TYPE_Q8_0, "Q8_0", 32, 34},
    {STRATA_TYPE_Q2_K, "Q2_K", 256, 84},
    {STRATA_TYPE_Q3_K, "Q3_K", 256, 110},
    {STRATA_TYPE_Q4_K, "Q4_K", 256, 144},
    {STRATA_TYPE_Q5_K, "Q5_K", 256, 176},
    {STRATA_TYPE_Q6_K, "Q6_K", 256, 210},
    {STRATA_TYPE_IQ1_S, "IQ1_S", 256, 50},
    {STRATA_TYPE_IQ1_M, "IQ1_M", 256, 56},
    {STRATA_TYPE_IQ2_XXS, "IQ2_XXS", 256, 66},
    {STRATA_TYPE_IQ2_XS, "IQ2_XS", 256, 74},
    {STRATA_TYPE_IQ2_S, "IQ2_S", 256, 82},
    {STRATA_TYPE_IQ3_XXS, "IQ3_XXS", 256, 98},
    {STRATA_TYPE_IQ3_S, "IQ3_S", 256, 110},
    {STRATA_TYPE_IQ4_NL, "IQ4_NL", 32, 18},
    {STRATA_TYPE_IQ4_XS, "IQ4_XS", 256, 136},
    {STRATA_TYPE_MXFP4, "MXFP4", 32, 17},
}};

constexpr bool is_weight_format(strata_type type) {
  size_t matches = 0;
  for (const Format& format : weight_formats) matches += format.type == type ? 1 : 0;
  return matches != 0;
}

// `type` is a weight format or I32.
constexpr Format format_of(strata_type type) {
  for (const Format& format : weight_formats) {
    if (format.type == type) return format;
  }
  return {STRATA_TYPE_I32, "I32", 1, 4};
}

constexpr bool is_quantised(strata_type type) { return format_of(type).block_weights > 1; }

constexpr size_t row_bytes(strata_type type, size_t columns) {
  const Format format = format_of(type);
  return columns / format.block_weights * format.block_bytes;
}

constexpr size_t value_bytes(const strata_value& value) { return value.rows * row_bytes(value.type, value.columns); }

constexpr size_t round_up(size_t count, size_t multiple) { return (count + multiple - 1) / multiple * multiple; }

// The elements of one head of one cell.
constexpr size_t cache_code_bytes(strata_cache_type type, size_t head_width) {
  switch (type) {
    case STRATA_CACHE_F32: return head_width * 4;
    case STRATA_CACHE_F16: return head_width * 2;
    case STRATA_CACHE_INT8: return head_width;
    default: return head_width / 2;
  }
}

// The scales of one head of one cell.
constexpr size_t cache_scale_bytes(strata_cache_type type, size_t head_width) {
  return type == STRATA_CACHE_INT8 || type == STRATA_CACHE_INT4 ? (head_width + 31) / 32 * 2 : 0;
}

// A plane's share of a page that gives it `cells` cells.
constexpr size_t plane_bytes(const strata_cache_plane& plane, size_t cells) {
  return plane.heads * cells *
         (cache_code_bytes(plane.type, plane.head_width) + cache_scale_bytes(plane.type, plane.head_width));
}

}  // namespace strata::sdk
