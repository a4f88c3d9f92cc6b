// Products of F32 rows with F32, F16 or BF16 weights.
#pragma once

#include "plugins/cpu/kernels/vector.hpp"

namespace strata::cpu::STRATA_ISA {

// A panel holds this many rows of weights transposed, so that one input meets them all in two vectors.
constexpr size_t panel_width = 2 * lanes;
constexpr size_t cache_line_bytes = 64;

template <strata_type Type>
constexpr size_t element_bytes = Type == STRATA_TYPE_F32 ? 4 : 2;

// Like `load`, from element `first` of a row.
template <strata_type Type>
STRATA_INLINE Floats load_weights(const uint8_t* row, size_t first, size_t count = lanes) {
  const uint8_t* from = row + first * element_bytes<Type>;
  if constexpr (Type == STRATA_TYPE_F32) return load(reinterpret_cast<const float*>(from), count);
  uint8_t padded[2 * lanes]{};
  if (count < lanes) from = static_cast<const uint8_t*>(std::memcpy(padded, from, 2 * count));
  return Type == STRATA_TYPE_F16 ? load_f16(from) : as<Floats>(load_u16(from) << 16);
}

// Rows past the last repeat it, so that whole tiles can be computed.
STRATA_INLINE const uint8_t* weight_row(const Product& product, size_t output) {
  return static_cast<const uint8_t*>(product.weights) + smaller(output, product.outputs - 1) * product.weight_row_bytes;
}

// A hint, so the address may lie outside the weights.
STRATA_INLINE void prefetch(const void* from, size_t ahead_bytes) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(from) + ahead_bytes), 0, 2);
}

// For a few rows: streams the weights, several of their rows at a time.
template <strata_type Type, size_t RowCount>
void multiply_floats_directly(const Product& product, size_t first_row, size_t first_output, size_t end_output) {
  constexpr size_t together = RowCount * 4 <= lanes ? 4 : 2;
  const size_t ahead_bytes = product.weight_row_bytes <= 2048 ? 2 * together * product.weight_row_bytes : 1024;
  const float* x[RowCount];
  for (size_t t = 0; t < RowCount; ++t) x[t] = row_at<const float>(product.x, first_row + t);
  for (size_t output = first_output; output < end_output; output += together) {
    const uint8_t* rows[together];
    for (size_t n = 0; n < together; ++n) rows[n] = weight_row(product, output + n);
    Floats sums[together][RowCount]{};
    const auto add = [&](size_t i, size_t count) __attribute__((always_inline)) {
      for (size_t n = 0; n < together; ++n) {
        prefetch(rows[n], i * element_bytes<Type> + ahead_bytes);
        const Floats weights = load_weights<Type>(rows[n], i, count);
        for (size_t t = 0; t < RowCount; ++t) sums[n][t] += weights * load(x[t] + i, count);
      }
    };
    for_vectors(product.inputs, add);
    for (size_t n = 0; n < together; ++n) {
      if (output + n >= end_output) break;
      for (size_t t = 0; t < RowCount; ++t) row_at<float>(product.out, first_row + t)[output + n] = sum_of(sums[n][t]);
    }
  }
}

// Fills panel[depth, panel_width], with depth rounded up to whole vectors. load_row(n, first, count) is like `load`.
template <class LoadRow>
STRATA_INLINE void pack_float_panel(size_t depth, float* panel, LoadRow load_row) {
  for (size_t side = 0; side < panel_width; side += lanes) {
    for_vectors(
        depth, [&](size_t first, size_t count) __attribute__((always_inline)) {
          Floats square[lanes];
#pragma GCC unroll 16
          for (size_t n = 0; n < lanes; ++n) square[n] = load_row(side + n, first, count);
          transpose(square);
#pragma GCC unroll 16
          for (size_t i = 0; i < lanes; ++i) store(panel + (first + i) * panel_width + side, square[i]);
        });
  }
}

// A tile's place in a product.
struct Tile {
  size_t first_row;
  size_t first_input;
  size_t depth;  // how many inputs
  size_t first_output;
  size_t width;  // how many outputs, at most panel_width
  bool adds;     // to what `out` holds
};

template <size_t RowCount>
STRATA_INLINE void store_tile(const Floats (&sums)[RowCount][2], Rows out, Tile tile) {
  const auto store_row = [&](size_t t, const Floats* row, size_t width) __attribute__((always_inline)) {
    float* to = row_at<float>(out, tile.first_row + t) + tile.first_output;
    for_vectors(
        width, [&](size_t i, size_t count) __attribute__((always_inline)) {
          store(to + i, tile.adds ? row[i / lanes] + load(to + i, count) : row[i / lanes], count);
        });
  };
  if (tile.width == panel_width) [[likely]] {
#pragma GCC unroll 8
    for (size_t t = 0; t < RowCount; ++t) store_row(t, sums[t], panel_width);
    return;
  }
  Floats spilled[RowCount][2];  // a copy, so that the sums themselves can live in registers
  for (size_t t = 0; t < 2 * RowCount; ++t) spilled[t / 2][t % 2] = sums[t / 2][t % 2];
#pragma GCC unroll 1
  for (size_t t = 0; t < RowCount; ++t) store_row(t, spilled[t], smaller(tile.width, panel_width));
}

template <size_t RowCount>
[[gnu::noinline]] void multiply_float_tile(const float* panel, const Rows& x, const Rows& out, const Tile& tile) {
  const float* inputs[RowCount];
  for (size_t t = 0; t < RowCount; ++t) inputs[t] = row_at<const float>(x, tile.first_row + t) + tile.first_input;
  Floats sums[RowCount][2]{};
#pragma GCC unroll 2
  for (size_t i = 0; i < tile.depth; ++i, panel += panel_width) {
    const Floats low = load(panel);
    const Floats high = load(panel + lanes);
    for (size_t t = 0; t < RowCount; ++t) {
      sums[t][0] += low * inputs[t][i];
      sums[t][1] += high * inputs[t][i];
    }
  }
  store_tile(sums, out, tile);
}

// The same for any number of rows, from the first on.
inline void multiply_float_panel(const float* panel, const Rows& x, const Rows& out, size_t rows, Tile tile) {
  for_row_tiles<float_tile_rows>(rows, [&](size_t first_row, auto count) {
    tile.first_row = first_row;
    multiply_float_tile<count.value>(panel, x, out, tile);
  });
}

}  // namespace strata::cpu::STRATA_ISA
