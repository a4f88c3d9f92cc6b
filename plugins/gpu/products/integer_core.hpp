// The tiled product of quantised weights and 8-bit activations, on the integer matrix units.
//
// Two stages alternate in shared memory, each two groups wide. While one is multiplied, the next one's
// activations arrive by asynchronous copies and its weights in registers, to be decoded afterwards.
#pragma once

#include "plugins/gpu/device/formats.hpp"
#include "plugins/gpu/products/tiled.hpp"

namespace strata::gpu {

inline constexpr uint32_t decoded_rows_per_warp = 16;

template <class Format>
struct IntegerCore {
  static constexpr uint32_t stage_groups = stage_bytes / group_size;

  static constexpr uint32_t prefetched_groups = 16;
  static constexpr bool is_packed = requires { Format::type; };
  static constexpr int parts = Format::parts;

  // The padding behind a row's codes holds its scales, so that two blocks fit the 100 KB of a gaming card.
  struct WeightRow {
    uint8_t codes[stage_groups][group_size];
    float factors[stage_groups][2];  // the scale of each part; or of the one part, and its bias
  };
  static_assert(sizeof(WeightRow) == stage_stride_bytes);

  struct alignas(16) Stage {
    WeightRow weights[tile_weights];
    uint8_t x_codes[tile_tokens * stage_stride_bytes];
    // GroupScale::step, and for one part with a bias GroupScale::sum, by place_of_token.
    float x_scales[parts == 1 && Format::has_bias ? 2 : 1][stage_groups][tile_tokens];
    float2 biases_of_parts[parts == 2 && Format::has_bias ? tile_weights : 1][stage_groups];
  };
  static constexpr size_t shared_bytes = 2 * sizeof(Stage);

  // An integer sum that starts from these bits is, read as a float, 3 * 2^22 plus the sum. One multiply-add then
  // both converts and scales it. A format's scales have so few bits that their products with the offset are exact.
  static constexpr int float_offset_bits = 0x4B400000;
  static constexpr float float_offset = 12582912.0F;

  // So that the four tokens that a lane has in two runs are adjacent.
  STRATA_INLINE static uint32_t place_of_token(uint32_t token) {
    return (token & ~31U) + (token & 14) * 2 + (token & 16) / 8 + token % 2;
  }

  STRATA_INLINE static void run(const TileWork& work, TileSums& sums) {
    auto* stages = reinterpret_cast<Stage*>(vendor::dynamic_shared());
    const uint32_t end_group = work.end_column / group_size;
    // This thread decodes one group of some weight rows, and copies the same group of as many tokens' scales.
    constexpr uint32_t row_step = tile_threads / stage_groups;
    constexpr uint32_t own_rows = tile_weights / row_step;
    const uint32_t first_row = warp_index() * decoded_rows_per_warp + lane_index() % decoded_rows_per_warp;
    const uint32_t own_group = lane_index() / decoded_rows_per_warp;
    const uint8_t* weights[own_rows];
    uint32_t first_scales[own_rows];
    STRATA_UNROLL
    for (uint32_t i = 0; i < own_rows; ++i) {
      weights[i] = work.weight_row(first_row + i * row_step);
      first_scales[i] = work.first_x_group(first_row + i * row_step) + own_group;
    }
    // Four lanes copy a token's codes, 16 each.
    constexpr uint32_t token_step = tile_threads / 4;
    constexpr uint32_t own_tokens = tile_tokens / token_step;
    const uint32_t first_token = threadIdx.x / 4;
    const uint32_t piece = threadIdx.x % 4;
    uint32_t first_pieces[own_tokens];
    STRATA_UNROLL
    for (uint32_t i = 0; i < own_tokens; ++i)
      first_pieces[i] = 2 * work.first_x_group(first_token + i * token_step) + piece;
    typename Format::Raw raws[own_rows] = {};

    const auto begin_stage = [&](Stage& stage, uint32_t group) {
      STRATA_UNROLL
      for (uint32_t i = 0, token = first_token; i < own_tokens; ++i, token += token_step) {
        if (token >= work.token_count || group + piece / 2 >= end_group) continue;
        tiles::start_copy<16>(stage.x_codes + token * stage_stride_bytes + 16 * piece,
                              work.x.codes + 16 * size_t{first_pieces[i] + 2 * group});
      }
      if (group + own_group >= end_group) return;
      STRATA_UNROLL
      for (uint32_t i = 0; i < own_rows; ++i) {
        raws[i] = fetch_group<Format>(weights[i], group + own_group);
        // With few tokens a stage is shorter than the memory's latency. Unpacked weights have many.
        if (const uint32_t later = group + own_group + prefetched_groups; is_packed && later < end_group)
          vendor::prefetch(weights[i] + later * Format::block_bytes / Format::block_groups);
      }
      STRATA_UNROLL
      for (uint32_t i = 0; i < own_rows; ++i) {
        if (first_row + i * row_step >= work.token_count) continue;
        const GroupScale& scale = work.x.scales[first_scales[i] + group];
        const uint32_t place = place_of_token(first_row) + i * row_step;
        tiles::start_copy<4>(&stage.x_scales[0][own_group][place], &scale.step);
        if constexpr (parts == 1 && Format::has_bias)
          tiles::start_copy<4>(&stage.x_scales[1][own_group][place], &scale.sum);
      }
    };
    const auto finish_stage = [&](Stage& stage, uint32_t group) {
      STRATA_UNROLL
      for (uint32_t i = 0, row = first_row; i < own_rows; ++i, row += row_step) {
        const Group decoded = decode_group<Format>(raws[i], group + own_group);
        store_words(stage.weights[row].codes[own_group], decoded.codes);
        store(stage.weights[row].factors[own_group],
              float2{decoded.scale[0], parts == 2 ? decoded.scale[1] : decoded.bias[0]});
        if constexpr (parts == 2 && Format::has_bias)
          stage.biases_of_parts[row][own_group] = {decoded.bias[0], decoded.bias[1]};
      }
      tiles::finish_copies();
      __syncthreads();
    };

    uint32_t group = work.first_column / group_size;
    begin_stage(stages[0], group);
    STRATA_UNROLL_BY(1)
    for (uint32_t current = 0; group < end_group; group += stage_groups, current ^= 1) {
      finish_stage(stages[current], group);
      begin_stage(stages[current ^ 1], group + stage_groups);
      STRATA_UNROLL_BY(1)
      for (uint32_t g = 0; g < min(stage_groups, end_group - group); ++g)
        multiply_group(work, stages[current], g, sums);
    }
  }

  // What a lane needs of one of its weight rows.
  struct RowFactors {
    float2 factors;
    float offset;  // takes float_offset out of the scaled sums again
    float2 biases_of_parts;

    STRATA_INLINE static RowFactors of(const Stage& stage, uint32_t row, uint32_t g) {
      const auto factors = load<float2>(stage.weights[row].factors[g]);
      return {factors, -float_offset * (parts == 2 ? factors.x + factors.y : factors.x),
              parts == 2 && Format::has_bias ? stage.biases_of_parts[row][g] : float2{}};
    }
  };

  STRATA_INLINE static void multiply_group(const TileWork& work, const Stage& stage, uint32_t g, TileSums& sums) {
    tiles::TileA weights[weight_runs];
    RowFactors rows[weight_runs][2];
    STRATA_UNROLL
    for (uint32_t m = 0; m < weight_runs; ++m) {
      weights[m].load(stage.weights[first_weight_of_run(m)].codes[g], stage_stride_bytes);
      STRATA_UNROLL
      for (uint32_t i = 0; i < 2; ++i) rows[m][i] = RowFactors::of(stage, first_weight_of_run(m) + tile_row(2 * i), g);
    }
    const uint32_t first_place = place_of_token(first_token_of_run(0) + tile_column(0));
    STRATA_UNROLL
    for (uint32_t run = 0; run < token_runs; run += 2) {
      // The first runs always exist, but AMD's compiler spills registers if it knows that.
      if ((run > 0 || !has_fragments) && work.ends_before(run)) continue;
      const auto steps = load<float4>(&stage.x_scales[0][g][first_place + 16 * run]);
      float4 totals{};
      if constexpr (parts == 1 && Format::has_bias)
        totals = load<float4>(&stage.x_scales[1][g][first_place + 16 * run]);
      STRATA_UNROLL
      for (uint32_t r = 0; r < 2; ++r) {
        tiles::TileB x;
        x.load(stage.x_codes + first_token_of_run(run + r) * stage_stride_bytes + g * group_size, stage_stride_bytes);
        const GroupScale tokens[2] = {{r == 0 ? steps.x : steps.z, r == 0 ? totals.x : totals.z},
                                      {r == 0 ? steps.y : steps.w, r == 0 ? totals.y : totals.w}};
        STRATA_UNROLL
        for (uint32_t m = 0; m < weight_runs; ++m) add_products(weights[m], rows[m], x, tokens, sums[m][run + r]);
      }
    }
  }

  STRATA_INLINE static void add_products(const tiles::TileA& weights, const RowFactors (&rows)[2],
                                         const tiles::TileB& x, const GroupScale (&tokens)[2], float (&sums)[4]) {
    float in_steps[4] = {rows[0].offset, rows[0].offset, rows[1].offset, rows[1].offset};
    STRATA_UNROLL
    for (int part = 0; part < parts; ++part) {
      int bits[4];
      tiles::multiply_i8<parts>(bits, weights, x, part, float_offset_bits);
      STRATA_UNROLL
      for (int i = 0; i < 4; ++i) {
        const float2 scales = rows[i / 2].factors;
        in_steps[i] = fmaf(__int_as_float(bits[i]), part == 0 ? scales.x : scales.y, in_steps[i]);
      }
    }
    STRATA_UNROLL
    for (int part = 0; part < (parts == 2 && Format::has_bias ? 2 : 0); ++part) {
      int code_sums[4];
      tiles::multiply_i8<parts>(code_sums, tiles::TileA::filled(each_byte), x, part, 0);
      STRATA_UNROLL
      for (int i = 0; i < 4; ++i) {
        const float2 biases = rows[i / 2].biases_of_parts;
        in_steps[i] = fmaf(static_cast<float>(code_sums[i % 2]), part == 0 ? biases.x : biases.y, in_steps[i]);
      }
    }
    STRATA_UNROLL
    for (int i = 0; i < 4; ++i) {
      sums[i] = fmaf(in_steps[i], tokens[i % 2].step, sums[i]);
      if constexpr (parts == 1 && Format::has_bias) sums[i] = fmaf(tokens[i % 2].sum, rows[i / 2].factors.y, sums[i]);
    }
  }
};

template <class... Formats>
bool launch_integer_tiles(Lowering& to, const TiledProduct& product, FormatList<Formats...> /*family*/) {
  return ((product.weight.type == Formats::type && (launch_tiles<IntegerCore<Formats>>(to, product), true)) || ...);
}

}  // namespace strata::gpu
