// From a row to its sequence, its position and its state.
#pragma once

#include <strata/ops.h>

#include "plugins/gpu/device/math.hpp"

namespace strata::gpu {

struct Sequences {
  const strata_sequence* list;
  uint32_t count;

  [[nodiscard]] STRATA_INLINE strata_sequence of_row(uint32_t row) const {
    uint32_t index = 0;
    while (index + 1 < count && list[index + 1].first_row <= row) ++index;
    return list[index];
  }
};

STRATA_INLINE uint32_t position_of(const strata_sequence& sequence, uint32_t row) {
  return sequence.first_position + (row - sequence.first_row);
}

STRATA_INLINE float* state_of(const strata_sequence& sequence, uint64_t offset_bytes) {
  return vendor::in_global_memory(reinterpret_cast<float*>(static_cast<uint8_t*>(sequence.state) + offset_bytes));
}

// An op's input at any recent position: this launch's rows, and before them the ring in the sequence's state.
struct History {
  const float* x;  // [rows, width]
  uint64_t ring_offset_bytes;
  uint32_t ring_rows;
  uint32_t width;

  [[nodiscard]] STRATA_INLINE float* ring_row(const strata_sequence& sequence, uint32_t position) const {
    return state_of(sequence, ring_offset_bytes) + size_t{position % ring_rows} * width;
  }

  // The input `back` positions before `row`; 0 before position 0.
  [[nodiscard]] STRATA_INLINE float at(const strata_sequence& sequence, uint32_t row, uint32_t back,
                                       uint32_t column) const {
    if (back <= row - sequence.first_row) return x[size_t{row - back} * width + column];
    const uint32_t position = position_of(sequence, row);
    return back <= position ? ring_row(sequence, position - back)[column] : 0.0F;
  }

  STRATA_INLINE void keep(const strata_sequence& sequence, uint32_t row, uint32_t column) const {
    ring_row(sequence, position_of(sequence, row))[column] = x[size_t{row} * width + column];
  }
};

struct Convolution {
  History input;
  const float* taps;  // [width, tap_count]
  uint32_t tap_count;
  uint32_t dilation;

  [[nodiscard]] STRATA_INLINE float at(const strata_sequence& sequence, uint32_t row, uint32_t column) const {
    float sum = 0;
    STRATA_UNROLL_BY(4)
    for (uint32_t j = 0; j < tap_count; ++j) {
      sum += taps[column * tap_count + j] * input.at(sequence, row, (tap_count - 1 - j) * dilation, column);
    }
    return silu(sum);
  }
};

}  // namespace strata::gpu
