// From a row to its sequence, its position and its state.
#pragma once

#include <strata/ops.h>

#include "plugins/gpu/device/math.hpp"
#include "plugins/gpu/device/words.hpp"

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

  // With room, one kernel may store `rows` new rows while it still reads the old ones.
  [[nodiscard]] bool has_room(uint32_t look_back, uint32_t rows) const { return look_back + rows <= ring_rows; }

  [[nodiscard]] STRATA_INLINE float* ring_row(const strata_sequence& sequence, uint32_t position) const {
    return state_of(sequence, ring_offset_bytes) + size_t{position % ring_rows} * width;
  }

  // The input `back` positions before `row`; 0 before position 0.
  template <class Floats = float>
  [[nodiscard]] STRATA_INLINE Floats at(const strata_sequence& sequence, uint32_t row, uint32_t back,
                                        uint32_t column) const {
    // One load without a branch, so that those of several taps are in flight together.
    const uint32_t position = position_of(sequence, row);
    const bool exists = back <= position;
    const float* found = x + size_t{row - min(back, row)} * width;
    if (exists && back > row - sequence.first_row) found = ring_row(sequence, position - back);
    const auto value = load<Floats>(found + column);
    return exists ? value : Floats{};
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
