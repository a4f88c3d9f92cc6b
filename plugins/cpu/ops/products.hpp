// Shares matrix products between threads.
#pragma once

#include "plugins/cpu/ops/ops.hpp"

namespace strata::cpu {

inline Rows rows_of(Floats matrix) { return {matrix.data, matrix.columns * sizeof(float), nullptr}; }

inline Floats slice(Floats matrix, size_t first_row, size_t rows) {
  return {matrix.data + first_row * matrix.columns, rows, matrix.columns};
}

// Room for rows as a product with weights of one type takes them: rounded to 8 bits, or else left where they are.
class Operand {
 public:
  Operand(Arena& arena, const Frame& frame, strata_type weight_type, size_t most_rows, size_t columns);

  void set(const Context& context, Floats x);
  // For callers with a loop of their own: `use`, then `set_row` for each row.
  void use(Floats x) { x_ = x; }
  void set_row(const Kernels& kernels, size_t row) const;

  // The product of `rows` rows, from the first or by their indices, with weights.
  [[nodiscard]] Product times(const reference::Weights& weights, size_t first_row, size_t rows, Rows out,
                              const uint32_t* indices = nullptr) const;

 private:
  strata_type weight_type_;
  size_t rounded_row_bytes_;  // 0 if the rows stay F32
  std::byte* rounded_;
  Floats x_;
};

// Computes all products in one shared loop.
void multiply(const Context& context, std::span<const Product> products);

}  // namespace strata::cpu
