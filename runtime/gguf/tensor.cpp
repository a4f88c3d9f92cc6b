#include "runtime/gguf/tensor.hpp"

#include <fmt/format.h>

#include <strata/formats.hpp>

namespace strata::gguf {

std::optional<uint64_t> tensor_bytes(strata_type type, const Shape& shape) {
  const sdk::Format format = sdk::format_of(type);
  if (shape[0] % format.block_weights != 0) return std::nullopt;
  uint64_t bytes = format.block_bytes;
  for (const uint64_t factor : {shape[0] / format.block_weights, shape[1], shape[2], shape[3]}) {
    if (factor == 0 || __builtin_mul_overflow(bytes, factor, &bytes)) return std::nullopt;
  }
  return bytes;
}

size_t rank_of(const Shape& shape) {
  size_t rank = shape.size();
  while (rank > 1 && shape[rank - 1] == 1) --rank;
  return rank;
}

std::string to_string(const Shape& shape) {
  std::string text = fmt::format("[{}", shape[0]);
  for (size_t i = 1; i < rank_of(shape); ++i) text += fmt::format(", {}", shape[i]);
  return text + "]";
}

}  // namespace strata::gguf
