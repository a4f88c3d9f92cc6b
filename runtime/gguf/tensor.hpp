#pragma once

#include <strata/types.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

namespace strata::gguf {

// The first extent varies fastest: {columns, rows, matrices, 1}. Dimensions that the file leaves out are 1.
using Shape = std::array<uint64_t, 4>;

struct Tensor {
  std::string name;
  strata_type type = STRATA_TYPE_F32;  // a weight format or I32
  Shape shape{1, 1, 1, 1};
  std::span<const std::byte> bytes;  // mapped; a page is read when it is first touched
  size_t shard = 0;                  // which of the model's files holds it
  uint64_t file_offset = 0;          // where `bytes` start in that file
};

// The bytes of a tensor of that type and shape. Empty if an extent is 0, a row is not whole blocks, or it overflows.
std::optional<uint64_t> tensor_bytes(strata_type type, const Shape& shape);

// The number of dimensions up to the last that is not 1; at least one.
size_t rank_of(const Shape& shape);

// "[2560, 640, 512]", for messages.
std::string to_string(const Shape& shape);

}  // namespace strata::gguf
