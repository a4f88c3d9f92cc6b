// The tiled products in floating point, and the choice of a core.
#include "plugins/gpu/device/formats.hpp"
#include "plugins/gpu/products/tiled.hpp"

namespace strata::gpu {
namespace {

// Adds the products of `bytes` of each staged row. `multiply(sums, a, b)` takes 32 of them.
template <class TileA, class TileB, class Multiply>
STRATA_INLINE void multiply_stage(const TileWork& work, const uint8_t* weights, const uint8_t* x, uint32_t bytes,
                                  uint32_t stride_bytes, TileSums& sums, Multiply multiply) {
  STRATA_UNROLL_BY(1)
  for (uint32_t at = 0; at < bytes; at += 32) {
    TileA a[weight_runs];
    STRATA_UNROLL
    for (uint32_t m = 0; m < weight_runs; ++m)
      a[m].load(weights + first_weight_of_run(m) * stride_bytes + at, stride_bytes);
    STRATA_UNROLL
    for (uint32_t run = 0; run < token_runs; ++run) {
      if (work.ends_before(run)) continue;
      TileB b;
      b.load(x + first_token_of_run(run) * stride_bytes + at, stride_bytes);
      STRATA_UNROLL
      for (uint32_t m = 0; m < weight_runs; ++m) multiply(sums[m][run], a[m], b);
    }
  }
}

// F16 or BF16 weights, with activations of the same type. Two stages alternate, filled by asynchronous copies.
template <bool IsBf16>
struct HalfCore {
  struct alignas(16) Stage {
    uint8_t weights[tile_weights * stage_stride_bytes];
    uint8_t x[tile_tokens * stage_stride_bytes];
  };
  static constexpr size_t shared_bytes = 2 * sizeof(Stage);

  STRATA_INLINE static void run(const TileWork& work, TileSums& sums) {
    auto* stages = reinterpret_cast<Stage*>(vendor::dynamic_shared());
    const uint16_t* x = IsBf16 ? work.x.bf16 : work.x.f16;
    const uint32_t piece = threadIdx.x % 4;
    const auto begin_stage = [&](Stage& stage, uint32_t column) {
      STRATA_UNROLL
      for (uint32_t row = threadIdx.x / 4, i = 0; i < 4 * tile_weights / tile_threads; ++i, row += tile_threads / 4) {
        const uint32_t at = row * stage_stride_bytes + 16 * piece;
        tiles::start_copy<16>(stage.weights + at, work.weight_row(row) + 2 * column + 16 * piece);
        if (row < work.token_count) tiles::start_copy<16>(stage.x + at, x + work.x_start(row) + column + 8 * piece);
      }
    };
    constexpr uint32_t stage_columns = stage_bytes / 2;
    begin_stage(stages[0], work.first_column);
    for (uint32_t column = work.first_column, now = 0; column < work.end_column; column += stage_columns, now ^= 1) {
      tiles::finish_copies();
      __syncthreads();
      if (column + stage_columns < work.end_column) begin_stage(stages[now ^ 1], column + stage_columns);
      multiply_stage<tiles::TileA, tiles::TileB>(work, stages[now].weights, stages[now].x, stage_bytes,
                                                 stage_stride_bytes, sums, [](auto& to, const auto& a, const auto& b) {
                                                   IsBf16 ? tiles::multiply_bf16(to, a, b)
                                                          : tiles::multiply_f16(to, a, b);
                                                 });
    }
  }
};

// Any format and any width, in F32: for exact programs, F32 weights and odd shapes.
struct ExactCore {
  static constexpr uint32_t stride = group_size + 4;
  static constexpr size_t shared_bytes = size_t{tile_weights + tile_tokens} * stride * sizeof(float);

  STRATA_INLINE static void run(const TileWork& work, TileSums& sums) {
    auto* weights = reinterpret_cast<float*>(vendor::dynamic_shared());
    float* x = weights + tile_weights * stride;
    for (uint32_t column = work.first_column; column < work.end_column; column += group_size) {
      __syncthreads();
      if (threadIdx.x < tile_weights) {
        decode_to_floats(work.type, work.weight_row(threadIdx.x), work.end_column, column / group_size,
                         weights + threadIdx.x * stride);
      }
      for (uint32_t token = warp_index(); token < work.token_count; token += tile_threads / warp_size) {
        const uint32_t own = column + lane_index();
        x[token * stride + lane_index()] = own < work.end_column ? work.x.f32[work.x_start(token) + own] : 0.0F;
      }
      __syncthreads();
      multiply_stage<portable::TileA, portable::TileB>(
          work, reinterpret_cast<uint8_t*>(weights), reinterpret_cast<uint8_t*>(x), group_size * sizeof(float),
          stride * sizeof(float), sums,
          [](auto& to, const auto& a, const auto& b) { portable::multiply_f32(to, a, b); });
    }
  }
};

}  // namespace

Form tiled_input_form(const Lowering& to, const Matrix& weight) {
  if (to.is_exact() || weight.type == STRATA_TYPE_F32 || weight.width % group_size != 0) return Form::plain;
  if (weight.type == STRATA_TYPE_F16) return Form::f16;
  return weight.type == STRATA_TYPE_BF16 ? Form::bf16 : Form::quantised;
}

void multiply_in_tiles(Lowering& to, const TiledProduct& product) {
  switch (tiled_input_form(to, product.weight)) {
    case Form::plain: return launch_tiles<ExactCore>(to, product);
    case Form::f16: return launch_tiles<HalfCore<false>>(to, product);
    case Form::bf16: return launch_tiles<HalfCore<true>>(to, product);
    case Form::quantised:
      require(launch_unpacked_tiles(to, product) || launch_scalar_tiles(to, product) || launch_k_tiles(to, product) ||
                  launch_vector_tiles(to, product),
              "a product", "a known weight format");
  }
}

}  // namespace strata::gpu
