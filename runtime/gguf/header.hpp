// The header of one GGUF file, in which nothing is trusted.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "runtime/gguf/metadata.hpp"
#include "runtime/gguf/tensor.hpp"

namespace strata::gguf {

// Far above any real model (11 MB, 70 keys, 1,224 tensors), and low enough that refusing a file is quick.
inline constexpr uint64_t max_header_bytes = uint64_t{128} << 20;
inline constexpr uint64_t max_keys = 65536;
inline constexpr uint64_t max_tensors = 262144;

struct Header {
  Metadata metadata;
  std::vector<Tensor> tensors;  // their bytes lie inside `file`
};

// `origin` names the file in errors.
Header parse_header(std::span<const std::byte> file, const std::string& origin);

}  // namespace strata::gguf
