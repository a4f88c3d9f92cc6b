// A warp's product of 16 quantised weight rows and up to 8 tokens, over its share of the width.
//
// The block first copies the tokens, and each warp its rows' bytes, to shared memory, in aligned pieces that are
// all in flight at once. So the formats' odd block sizes cost nothing on the way from memory, and the loop that
// follows waits for nothing. In it, four lanes take a group each of two rows.
#pragma once

#include <algorithm>

#include "plugins/gpu/device/formats.hpp"
#include "plugins/gpu/device/tiles.hpp"
#include "plugins/gpu/lowering/lowering.hpp"

namespace strata::gpu {

inline constexpr uint32_t strip_rows = 16;
inline constexpr uint32_t strip_tokens = 8;
inline constexpr uint32_t strip_warps = 8;  // of a block, at most
inline constexpr size_t strip_static_bytes = size_t{5} << 10;
inline constexpr size_t strip_most_shared_bytes = size_t{94} << 10;  // with the static, what sm_86 allows

// Shares and slices start at multiples of 8 groups, which are whole blocks in every format.
constexpr uint32_t whole_blocks(uint32_t groups) { return ceil_div(groups, 8) * 8; }

// A token's codes and scales in shared memory. The padding keeps the two of a pair in different banks.
constexpr uint32_t staged_token_bytes(uint32_t width) { return width + 16 + width / group_size * sizeof(GroupScale); }

// How many tokens a block takes beside this weight: an even number, or 0 if even two are too large.
inline uint32_t strip_batch_tokens(const Matrix& weight, size_t block_shared_bytes = DeviceSize{}.block_shared_bytes) {
  const size_t smallest_slices_bytes =
      size_t{strip_warps} * strip_rows * (sdk::row_bytes(weight.type, 8 * group_size) + 48);
  const size_t free_bytes =
      std::min(block_shared_bytes - strip_static_bytes, strip_most_shared_bytes) - smallest_slices_bytes;
  return std::min(static_cast<uint32_t>(free_bytes / staged_token_bytes(weight.width)) / 2 * 2, strip_tokens);
}

// A block's dynamic shared memory: much when few blocks run and latency counts, less so that many fit.
inline size_t strip_shared_budget(const Lowering& to, uint32_t blocks) {
  const size_t wanted_bytes = blocks <= 2 * to.device().multiprocessors ? strip_most_shared_bytes : size_t{51} << 10;
  return std::min(wanted_bytes, to.device().block_shared_bytes - strip_static_bytes);
}

// How the warps cut a matrix's width, and lay out the shared memory: the tokens' codes, their scales, and a
// slice of each warp's rows.
struct StripCuts {
  uint32_t share_groups;  // of one warp
  uint32_t slice_groups;  // in shared memory at once
  uint32_t stride_bytes;  // between weight rows there
  uint32_t token_room;    // even
  uint32_t slices_offset_bytes;
  uint32_t shared_bytes;
  uint32_t eight_groups_bytes;  // of a weight row

  static StripCuts of(const Matrix& weight, uint32_t splits, uint32_t warps, uint32_t tokens, size_t budget_bytes) {
    const uint32_t share = whole_blocks(ceil_div(weight.width / group_size, splits));
    const uint32_t token_room = ceil_div(tokens, 2) * 2;
    const uint32_t tokens_bytes = token_room * staged_token_bytes(weight.width);
    const auto eight_groups_bytes = static_cast<uint32_t>(sdk::row_bytes(weight.type, 8 * group_size));
    for (uint32_t slices = 1;; ++slices) {
      const uint32_t slice = whole_blocks(ceil_div(share, slices));
      // Room for a start that is not aligned, and an odd number of pieces, which spreads the rows over the banks.
      const uint32_t stride_bytes = (ceil_div(slice / 8 * eight_groups_bytes + 15, 16) | 1) * 16;
      const uint32_t shared_bytes = tokens_bytes + warps * strip_rows * stride_bytes;
      if (shared_bytes <= budget_bytes || slice == 8)
        return {share, slice, stride_bytes, token_room, tokens_bytes, shared_bytes, eight_groups_bytes};
    }
  }
};

struct Strip {
  const uint8_t* first_row;
  uint32_t row_count;  // further rows repeat the last
  uint32_t split;      // which share of the width
};

// [token][row]
using StripSums = float[strip_tokens][strip_rows];

// The block's tokens in shared memory.
struct StagedTokens {
  uint8_t* codes;      // [room, stride_bytes]
  GroupScale* scales;  // [groups, room]
  uint32_t stride_bytes;
  uint32_t room;

  STRATA_INLINE StagedTokens(uint32_t width, const StripCuts& cuts)
      : codes(vendor::dynamic_shared()),
        scales(reinterpret_cast<GroupScale*>(codes + cuts.token_room * (width + 16))),
        stride_bytes(width + 16),
        room(cuts.token_room) {}

  // Warp w starts copying token w, and every warp_count()-th after it.
  template <class XRow>
  STRATA_INLINE void fill(const Rows& x, XRow x_row, uint32_t tokens) const {
    const uint32_t groups = x.width / group_size;
    STRATA_UNROLL_BY(1)
    for (uint32_t t = warp_index(); t < tokens; t += warp_count()) {
      const size_t row = x_row(t);
      STRATA_UNROLL_BY(1)
      for (uint32_t at = 16 * lane_index(); at < x.width; at += 16 * warp_size) {
        tiles::start_copy<16>(codes + t * stride_bytes + at, x.codes + row * x.width + at);
      }
      STRATA_UNROLL_BY(1)
      for (uint32_t group = lane_index(); group < groups; group += warp_size) {
        tiles::start_copy<8>(scales + group * room + t, x.scales + row * groups + group);
      }
    }
  }
};

// A slice of the warp's rows in shared memory. Each row keeps its address's offset within 16 bytes.
struct StagedSlice {
  const Strip& strip;
  uint32_t row_bytes;
  uint8_t* stage;
  uint32_t stride_bytes;

  [[nodiscard]] STRATA_INLINE const uint8_t* source(uint32_t row, uint32_t start) const {
    return strip.first_row + (min(row, strip.row_count - 1) * row_bytes + start);
  }
  STRATA_INLINE static uint32_t skew_of(const uint8_t* address) {
    return static_cast<uint32_t>(reinterpret_cast<uintptr_t>(address)) % 16;
  }
  [[nodiscard]] STRATA_INLINE const uint8_t* row_at(uint32_t row, uint32_t start) const {
    return stage + row * stride_bytes + skew_of(source(row, start));
  }

  // Starts copying `bytes` of each row from `start` on.
  STRATA_INLINE void fill(uint32_t start, uint32_t bytes) const {
    STRATA_UNROLL_BY(1)
    for (uint32_t row = lane_index() / 4; row < strip_rows; row += warp_size / 4) {
      const uint8_t* from = source(row, start);
      const uint32_t skew = skew_of(from);
      STRATA_UNROLL_BY(1)
      for (uint32_t at = lane_index() % 4 * 16; at < skew + bytes; at += 64) {
        tiles::start_copy<16>(stage + row * stride_bytes + at, from - skew + at);
      }
    }
  }
};

// Adds one group of two rows times two tokens: sums[i] is row i / 2 and token i % 2.
template <class Format>
STRATA_INLINE void add_group_products(const Group (&weights)[2], const tiles::TokenPair& pair, float4 x_scales,
                                      float (&sums)[4]) {
  int products[Format::parts][4] = {};
  pair.add_dots(products, weights[0].codes.at, weights[1].codes.at);
  int code_sums[Format::parts][4] = {};
  if constexpr (Format::has_bias && Format::parts == 2) {
    const uint32_t ones[8] = {each_byte, each_byte, each_byte, each_byte, each_byte, each_byte, each_byte, each_byte};
    pair.add_dots(code_sums, ones, ones);
  }
  STRATA_UNROLL
  for (int i = 0; i < 4; ++i) {
    const Group& row = weights[i / 2];
    float unscaled = row.scale[0] * static_cast<float>(products[0][i]);
    if constexpr (Format::parts == 2) unscaled += row.scale[1] * static_cast<float>(products[1][i]);
    if constexpr (Format::has_bias && Format::parts == 2) {
      unscaled += row.bias[0] * static_cast<float>(code_sums[0][i]) + row.bias[1] * static_cast<float>(code_sums[1][i]);
    }
    sums[i] += (i % 2 == 0 ? x_scales.x : x_scales.z) * unscaled;
    if constexpr (Format::has_bias && Format::parts == 1)
      sums[i] += row.bias[0] * (i % 2 == 0 ? x_scales.y : x_scales.w);
  }
}

// Multiplies the warp's share, whose first slice is already in shared memory.
template <class Format>
STRATA_INLINE void multiply_share(const StripCuts& cuts, const StagedSlice& slice, const StagedTokens& x,
                                  uint32_t tokens, uint32_t first, uint32_t end, float (&sums)[strip_tokens / 2][4]) {
  const auto bytes_of = [](uint32_t groups) { return groups / Format::block_groups * Format::block_bytes; };
  tiles::TokenPair pair;
  for (;;) {
    const uint32_t count = min(end - first, cuts.slice_groups);
    const uint8_t* const rows[2] = {slice.row_at(tile_row(0), bytes_of(first)),
                                    slice.row_at(tile_row(2), bytes_of(first))};
    STRATA_UNROLL_BY(1)
    for (uint32_t quad = 0; quad < count; quad += 4) {
      const uint32_t group = min(quad + lane_index() % 4, count - 1);
      Group weights[2] = {decode_group<Format>(fetch_group<Format>(rows[0], group), group),
                          decode_group<Format>(fetch_group<Format>(rows[1], group), group)};
      if (Format::block_groups < 4 && quad + lane_index() % 4 >= count) {
        for (Group& row : weights) row.scale[0] = row.bias[0] = 0;
      }
      const uint8_t* codes = x.codes + (first + group) * group_size;
      const GroupScale* scales = x.scales + (first + group) * x.room;
      STRATA_UNROLL
      for (uint32_t t = 0; t < strip_tokens; t += 2) {
        if (t > 0 && t >= tokens) break;
        pair.load(codes + t * x.stride_bytes, x.stride_bytes);
        add_group_products<Format>(weights, pair, load<float4>(scales + t), sums[t / 2]);
      }
    }
    first += count;
    if (first >= end) return;
    vendor::sync_warp();
    slice.fill(bytes_of(first), bytes_of(min(end - first, cuts.slice_groups)));
    tiles::finish_copies();
    vendor::sync_warp();
  }
}

// The whole block calls this. `x_row(t)` is token t's row of x; see StagedTokens::fill for who asks.
template <class XRow>
STRATA_INLINE void multiply_strip(const Matrix& shape, const StripCuts& cuts, const Strip& strip, const Rows& x,
                                  XRow x_row, uint32_t tokens, StripSums& out) {
  const uint32_t groups = shape.width / group_size;
  const uint32_t first = min(strip.split * cuts.share_groups, groups);
  const uint32_t end = min(first + cuts.share_groups, groups);
  const auto bytes_of = [&](uint32_t count) { return count * cuts.eight_groups_bytes / 8; };
  const StagedSlice slice{
      strip, shape.row_bytes,
      vendor::dynamic_shared() + cuts.slices_offset_bytes + warp_index() * strip_rows * cuts.stride_bytes,
      cuts.stride_bytes};
  const uint32_t first_end = min(first + cuts.slice_groups, end);
  if (first < end) slice.fill(bytes_of(first), bytes_of(first_end - first));
  prefetch_bytes(slice.source(lane_index() / 2, bytes_of(first_end)), bytes_of(end - first_end), lane_index() % 2, 2);
  const StagedTokens staged(shape.width, cuts);
  staged.fill(x, x_row, tokens);
  tiles::finish_copies();
  __syncthreads();

  float sums[strip_tokens / 2][4] = {};
  if (first < end) {
    visit_quant_format(shape.type, [&](auto format) {
      multiply_share<decltype(format)>(cuts, slice, staged, tokens, first, end, sums);
    });
  }
  STRATA_UNROLL
  for (uint32_t t = 0; t < strip_tokens; t += 2) {
    if (t >= tokens) break;
    scatter_sums<4>(sums[t / 2], [&](uint32_t i, float sum) { out[t + i % 2][tile_row(i)] = sum; });
  }
}

}  // namespace strata::gpu
