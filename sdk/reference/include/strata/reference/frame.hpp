// What one op sees of a running program. Every address is host memory.
#pragma once

#include <strata/ops.h>

#include <cstddef>
#include <optional>
#include <span>
#include <strata/formats.hpp>

namespace strata::reference {

// Adjacent rows. An operand that was left out has no data.
template <class Element>
struct Matrix {
  Element* data = nullptr;
  size_t rows = 0;
  size_t columns = 0;

  explicit operator bool() const { return data != nullptr; }
  std::span<Element> operator[](size_t row) const { return {data + row * columns, columns}; }
  [[nodiscard]] std::span<Element> all() const { return {data, rows * columns}; }
};

struct Weights {
  strata_type type = STRATA_TYPE_F32;
  const void* data = nullptr;
  size_t rows = 0;
  size_t columns = 0;

  [[nodiscard]] const std::byte* row(size_t index) const {
    return static_cast<const std::byte*>(data) + index * sdk::row_bytes(type, columns);
  }
};

struct Frame {
  const strata_program& settings;
  std::span<const strata_value> values;  // temporaries have their addresses
  uint32_t wave = 0;
  // The number of the `post` that this op is or whose layer it is in.
  std::optional<uint32_t> post;
  // What `experts` tells its `join`: 1 for each row of the results that the host computes. Empty without both.
  std::span<uint8_t> on_host;

  template <class Element>
  [[nodiscard]] Matrix<Element> matrix(strata_value_id id) const {
    if (id == STRATA_NO_VALUE) return {};
    const strata_value& value = values[id - 1];
    return {static_cast<Element*>(value.data), value.rows, value.columns};
  }
  [[nodiscard]] Matrix<float> floats(strata_value_id id) const { return matrix<float>(id); }
  [[nodiscard]] Matrix<int32_t> integers(strata_value_id id) const { return matrix<int32_t>(id); }
  [[nodiscard]] Weights weights(strata_value_id id) const {
    if (id == STRATA_NO_VALUE) return {};
    const strata_value& value = values[id - 1];
    return {value.type, value.data, value.rows, value.columns};
  }

  [[nodiscard]] std::span<const strata_sequence> sequences() const {
    return {settings.sequences, settings.sequence_count};
  }

  // Calls visit(sequence, row, position) for every row, in order.
  template <class Visit>
  void for_each_row(Visit&& visit) const {
    for (const strata_sequence& sequence : sequences()) {
      for (size_t i = 0; i < sequence.row_count; ++i)
        visit(sequence, sequence.first_row + i, sequence.first_position + i);
    }
  }
};

inline float* state_at(const strata_sequence& sequence, size_t offset_bytes) {
  return static_cast<float*>(sequence.state) + offset_bytes / sizeof(float);
}

// An op's input at any position that the op may look back to: from the launch's rows, or else from the ring.
struct History {
  const strata_sequence& sequence;
  Matrix<float> x;
  Matrix<float> ring;

  History(const strata_sequence& owner, Matrix<float> input, size_t ring_offset_bytes, size_t ring_rows)
      : sequence(owner), x(input), ring{state_at(owner, ring_offset_bytes), ring_rows, input.columns} {}

  std::span<const float> operator[](size_t position) const {
    if (position < sequence.first_position) return ring[position % ring.rows];
    return x[sequence.first_row + position - sequence.first_position];
  }

  // Moves the launch's last rows into the ring, once nothing reads it any more.
  void store() const;
};

}  // namespace strata::reference
