// The product of two quantised weight rows and up to 8 tokens, shared by a few lanes.
//
// The weights come straight from memory. The tokens are in shared memory, and each
// group of them that a lane loads serves both rows.
#pragma once

#include <algorithm>

#include "plugins/gpu/device/formats.hpp"
#include "plugins/gpu/device/tiles.hpp"
#include "plugins/gpu/lowering/lowering.hpp"

namespace strata::gpu {

inline constexpr uint32_t pair_threads = 256;
inline constexpr uint32_t pair_tokens = 8;  // at most

// [token][row of the pair]
using PairSums = float[pair_tokens][2];

// A block's tokens in dynamic shared memory. Each has the first halves of all its groups, then the second halves,
// so that neighbouring lanes read neighbouring bytes, and then its scales.
struct StagedTokens {
  uint32_t groups;

  [[nodiscard]] __host__ __device__ uint32_t token_bytes() const {
    return ceil_div(groups * (group_size + static_cast<uint32_t>(sizeof(GroupScale))), 16) * 16;
  }
  // How many a block takes; 0 if even one is too large.
  [[nodiscard]] uint32_t room() const { return std::min((46U << 10) / token_bytes(), pair_tokens); }

  [[nodiscard]] STRATA_INLINE uint8_t* codes(uint32_t token, uint32_t group, uint32_t half) const {
    return vendor::dynamic_shared() + token * token_bytes() + (half * groups + group) * 16;
  }
  [[nodiscard]] STRATA_INLINE uint8_t* scale(uint32_t token, uint32_t group) const {
    return codes(token, 0, 2) + group * sizeof(GroupScale);
  }

  // The whole block calls this. `x_row(t)` is token t's row of x.
  template <class XRow>
  STRATA_INLINE void fill(const Rows& x, XRow x_row, uint32_t tokens) const {
    const uint32_t lanes = tokens <= 1 ? pair_threads : (tokens <= 4 ? pair_threads / 4 : pair_threads / pair_tokens);
    const uint32_t t = threadIdx.x >> __popc(lanes - 1);
    if (t < tokens) {
      const size_t first_group = size_t{x_row(t)} * groups;
      STRATA_UNROLL_BY(1)
      for (uint32_t i = threadIdx.x & (lanes - 1); i < 2 * groups; i += lanes) {
        tiles::start_copy<16>(codes(t, i / 2, i % 2), x.codes + first_group * group_size + 16 * i);
        if (i < groups) tiles::start_copy<8>(scale(t, i), x.scales + first_group + i);
      }
    }
    tiles::finish_copies();
    __syncthreads();
  }
};

template <class Format>
STRATA_INLINE float dot_group(const Group& weights, const Words<4> (&codes)[2], GroupScale scale, float sum) {
  int products[2] = {};
  int code_sums[2] = {};
  STRATA_UNROLL
  for (int i = 0; i < 8; ++i) {
    const int part = i / 4 % Format::parts;
    products[part] = vendor::dot4(weights.codes.at[i], codes[i / 4].at[i % 4], products[part]);
    code_sums[part] = vendor::dot4(each_byte, codes[i / 4].at[i % 4], code_sums[part]);
  }
  float unscaled = weights.scale[0] * static_cast<float>(products[0]);
  if constexpr (Format::parts == 2) unscaled += weights.scale[1] * static_cast<float>(products[1]);
  if constexpr (Format::has_bias && Format::parts == 2) {
    unscaled += weights.bias[0] * static_cast<float>(code_sums[0]) + weights.bias[1] * static_cast<float>(code_sums[1]);
  }
  if constexpr (Format::has_bias && Format::parts == 1) sum += weights.bias[0] * scale.sum;
  return sum + scale.step * unscaled;
}

// The whole block calls this, each run of `lanes` lanes with a pair of rows. `use(t, first, second)` gets a
// token's two products, in one lane of the run.
template <class XRow, class Use>
STRATA_INLINE void multiply_pair(const Matrix& shape, const uint8_t* const (&rows)[2], uint32_t lanes, const Rows& x,
                                 XRow x_row, uint32_t tokens, Use use) {
  const uint32_t lane = threadIdx.x & (lanes - 1);
  const StagedTokens staged{shape.width / group_size};
  staged.fill(x, x_row, tokens);

  PairSums sums = {};
  visit_quant_format(shape.type, [&](auto format) {
    using Format = decltype(format);
    STRATA_UNROLL_BY(1)
    for (uint32_t group = lane; group < staged.groups; group += lanes) {
      const Group weights[2] = {decode_group<Format>(fetch_group<Format>(rows[0], group), group),
                                decode_group<Format>(fetch_group<Format>(rows[1], group), group)};
      STRATA_UNROLL
      for (uint32_t t = 0; t < pair_tokens; ++t) {
        if (t > 0 && t >= tokens) break;
        const Words<4> codes[2] = {load_words<4, 16>(staged.codes(t, group, 0)),
                                   load_words<4, 16>(staged.codes(t, group, 1))};
        const auto scale = load<GroupScale>(staged.scale(t, group));
        sums[t][0] = dot_group<Format>(weights[0], codes, scale, sums[t][0]);
        sums[t][1] = dot_group<Format>(weights[1], codes, scale, sums[t][1]);
      }
    }
  });
  STRATA_UNROLL
  for (uint32_t t = 0; t < pair_tokens; ++t) {
    if (t >= tokens) break;
    const float first = warp_sum(sums[t][0], lanes);
    const float second = warp_sum(sums[t][1], lanes);
    if (lane == 0) use(t, first, second);
  }
}

}  // namespace strata::gpu
