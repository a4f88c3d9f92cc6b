// The order in which products with a few rows read their weights, which is what bounds their speed.
#pragma once

#include "plugins/cpu/kernels/vector.hpp"

namespace strata::cpu::STRATA_ISA {

// Stores the sum of each of the first `count` vectors, or of all.
[[gnu::noinline]] inline void store_sums(const Floats (&vectors)[lanes], size_t count, float* to) {
  Floats sums[lanes / 2];
#pragma GCC unroll 8
  for (size_t i = 0; i < lanes / 2; ++i) sums[i] = add_neighbours(vectors[2 * i], vectors[2 * i + 1]);
#pragma GCC unroll 4
  for (size_t left = lanes / 4; left > 0; left /= 2) {
    for (size_t i = 0; i < left; ++i) sums[i] = add_neighbours(sums[2 * i], sums[2 * i + 1]);
  }
  store(to, sums[0], count);
}

// Cuts the outputs into Streams runs, and calls multiply(first, stride, keep) for the next output of each: `first`,
// `first + stride` and so on. It calls keep(stream, sums) with a vector for each row, whose lanes add up to the result.
template <size_t Streams, size_t RowCount, class Multiply>
STRATA_INLINE void in_streams(const Product& product, size_t first_row, size_t first_output, size_t end_output,
                              Multiply multiply) {
  const size_t stride = (end_output - first_output + Streams - 1) / Streams;
  Floats kept[Streams][RowCount][lanes]{};
  for (size_t done = 0; done < stride; done += lanes) {
    const size_t count = smaller(lanes, stride - done);
    for (size_t n = 0; n < count; ++n) {
      multiply(
          first_output + done + n,
          stride, [&](size_t stream, const Floats(&sums)[RowCount]) __attribute__((always_inline)) {
            for (size_t t = 0; t < RowCount; ++t) kept[stream][t][n] = sums[t];
          });
    }
    for (size_t stream = 0, output = first_output + done; output < end_output; ++stream, output += stride) {
#pragma GCC unroll 1
      for (size_t t = 0; t < RowCount; ++t) {
        store_sums(kept[stream][t], smaller(count, end_output - output),
                   row_at<float>(product.out, first_row + t) + output);
      }
    }
  }
}

}  // namespace strata::cpu::STRATA_ISA
