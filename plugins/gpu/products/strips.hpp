// A warp's product of 16 quantised weight rows and up to 8 tokens, over its share of the width.
//
// The warp first copies the rows' bytes to shared memory, in aligned pieces that are all in flight at once, so
// the formats' odd block sizes cost nothing on the way from memory. Four lanes then take a group each of two rows.
#pragma once

#include <algorithm>

#include "plugins/gpu/device/formats.hpp"
#include "plugins/gpu/device/tiles.hpp"
#include "plugins/gpu/lowering/lowering.hpp"

namespace strata::gpu {

inline constexpr uint32_t strip_rows = 16;
inline constexpr uint32_t strip_tokens = 8;
inline constexpr uint32_t strip_warps = 8;  // of a block, at most

// Shares and slices start at multiples of 8 groups, which are whole blocks in every format.
constexpr uint32_t whole_blocks(uint32_t groups) { return ceil_div(groups, 8) * 8; }

// How the warps cut a matrix's width.
struct StripCuts {
  uint32_t share_groups;  // of one warp
  uint32_t slice_groups;  // in shared memory at once
  uint32_t stride_bytes;  // between rows there
  uint32_t eight_groups_bytes;

  static StripCuts of(const Matrix& weight, uint32_t splits) {
    constexpr uint32_t slice_limit_bytes = 384;
    const uint32_t share = whole_blocks(ceil_div(weight.width / group_size, splits));
    const auto eight_groups_bytes = static_cast<uint32_t>(sdk::row_bytes(weight.type, 8 * group_size));
    const uint32_t slice = std::min(share, slice_limit_bytes / eight_groups_bytes * 8);
    // Room for a start that is not aligned, and an odd number of pieces, which spreads the rows over the banks.
    return {share, slice, (ceil_div(slice / 8 * eight_groups_bytes + 15, 16) | 1) * 16, eight_groups_bytes};
  }

  [[nodiscard]] STRATA_INLINE uint32_t bytes_of(uint32_t groups) const { return groups * eight_groups_bytes / 8; }
  [[nodiscard]] __host__ __device__ uint32_t warp_bytes() const { return strip_rows * stride_bytes; }
};

struct Strip {
  const uint8_t* first_row;
  uint32_t row_count;  // further rows repeat the last
  uint32_t split;      // which share of the width
};

// [token][row]
using StripSums = float[strip_tokens][strip_rows];

// Adds one group of two rows times two tokens: sums[i] is row i / 2 and token i % 2.
template <class Format>
STRATA_INLINE void add_group_products(const Group (&weights)[2], const Rows& x, const uint32_t (&x_groups)[2],
                                      bool counts, float (&sums)[4]) {
  const uint8_t* const codes[2] = {x.codes + size_t{x_groups[0]} * group_size,
                                   x.codes + size_t{x_groups[1]} * group_size};
  const GroupScale scales[2] = {x.scales[x_groups[0]], x.scales[x_groups[1]]};
  int products[Format::parts][4] = {};
  tiles::dot_groups(products, weights[0].codes.at, weights[1].codes.at, codes);
  int code_sums[Format::parts][4] = {};
  if constexpr (Format::has_bias && Format::parts == 2) {
    const uint32_t ones[8] = {each_byte, each_byte, each_byte, each_byte, each_byte, each_byte, each_byte, each_byte};
    tiles::dot_groups(code_sums, ones, ones, codes);
  }
  if (!counts) return;
  STRATA_UNROLL
  for (int i = 0; i < 4; ++i) {
    const Group& row = weights[i / 2];
    float unscaled = 0;
    STRATA_UNROLL
    for (int part = 0; part < Format::parts; ++part) {
      unscaled += row.scale[part] * static_cast<float>(products[part][i]);
      if constexpr (Format::has_bias && Format::parts == 2)
        unscaled += row.bias[part] * static_cast<float>(code_sums[part][i]);
    }
    sums[i] += scales[i % 2].step * unscaled;
    if constexpr (Format::has_bias && Format::parts == 1) sums[i] += row.bias[0] * scales[i % 2].sum;
  }
}

// `x_row(t)` is token t's row of x, for every t below strip_tokens. `stage` has cuts.warp_bytes().
template <class XRow>
STRATA_INLINE void multiply_strip(const Matrix& shape, const StripCuts& cuts, const Strip& strip, const Rows& x,
                                  XRow x_row, uint32_t tokens, uint8_t* stage, StripSums& out) {
  const uint32_t groups = shape.width / group_size;
  const uint32_t share_end = min((strip.split + 1) * cuts.share_groups, groups);
  const auto row_at = [&](uint32_t r) { return strip.first_row + min(r, strip.row_count - 1) * shape.row_bytes; };
  const auto skew_of = [](const uint8_t* address) {
    return static_cast<uint32_t>(reinterpret_cast<uintptr_t>(address) % 16);
  };
  float sums[strip_tokens / 2][4] = {};

  STRATA_UNROLL_BY(1)
  for (uint32_t first = strip.split * cuts.share_groups; first < share_end; first += cuts.slice_groups) {
    const uint32_t count = min(share_end - first, cuts.slice_groups);
    const uint32_t start = cuts.bytes_of(first);
    const uint32_t bytes = cuts.bytes_of(count);
    const uint8_t* from = row_at(lane_index() / 2) + start;
    const uint32_t skew = skew_of(from);
    vendor::sync_warp();
    STRATA_UNROLL_BY(4)
    for (uint32_t at = lane_index() % 2 * 16; at < skew + bytes; at += 32) {
      tiles::start_copy<16>(stage + lane_index() / 2 * cuts.stride_bytes + at, from - skew + at);
    }
    prefetch_bytes(from + bytes, cuts.bytes_of(share_end - first - count), lane_index() % 2, 2);
    const auto staged = [&](uint32_t r) { return stage + r * cuts.stride_bytes + skew_of(row_at(r) + start); };
    const uint8_t* const rows[2] = {staged(tile_row(0)), staged(tile_row(2))};
    // Brings this slice of the activations close while the weights arrive.
    const uint32_t own_x = x_row(lane_index() / 4) * groups + first;
    for (uint32_t group = lane_index() % 4 * 4; group < count; group += 16) {
      vendor::prefetch_near(x.codes + size_t{own_x + group} * group_size);
      vendor::prefetch_near(x.scales + own_x + group);
    }
    tiles::finish_copies();
    vendor::sync_warp();

    visit_quant_format(shape.type, [&](auto format) {
      using Format = decltype(format);
      STRATA_UNROLL_BY(1)
      for (uint32_t quad = 0; quad < count; quad += 4) {
        const uint32_t group = min(quad + lane_index() % 4, count - 1);
        const Group weights[2] = {decode_group<Format>(fetch_group<Format>(rows[0], group), group),
                                  decode_group<Format>(fetch_group<Format>(rows[1], group), group)};
        STRATA_UNROLL
        for (uint32_t t = 0; t < strip_tokens; t += 2) {
          if (t > 0 && t >= tokens) break;
          add_group_products<Format>(weights, x,
                                     {x_row(t) * groups + first + group, x_row(t + 1) * groups + first + group},
                                     quad + lane_index() % 4 < count, sums[t / 2]);
        }
      }
    });
  }
  STRATA_UNROLL
  for (uint32_t t = 0; t < strip_tokens; t += 2) {
    if (t >= tokens) break;
    scatter_sums<4>(sums[t / 2], [&](uint32_t i, float sum) { out[t + i % 2][tile_row(i)] = sum; });
  }
}

}  // namespace strata::gpu
