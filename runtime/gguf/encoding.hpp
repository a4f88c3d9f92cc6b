// What the reader and the writer of the container share.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>

#include "runtime/gguf/metadata.hpp"

namespace strata::gguf {

static_assert(std::endian::native == std::endian::little, "GGUF files and their tensors are read in place");

inline constexpr std::string_view file_magic = "GGUF";
inline constexpr uint32_t file_version = 3;

// The number at the start of `bytes`, however it is aligned.
template <class Number>
Number load(std::string_view bytes) {
  Number number{};
  std::memcpy(&number, bytes.data(), sizeof number);
  return number;
}

template <class Scalar>
void append_encoded(std::string& out, const Scalar& scalar) {
  if constexpr (std::is_convertible_v<Scalar, std::string_view>) {
    append_encoded(out, uint64_t{scalar.size()});
    out.append(scalar);
  } else {
    out.append(reinterpret_cast<const char*>(&scalar), sizeof scalar);
  }
}

// What the offsets of a file's tensors are multiples of.
inline uint64_t data_alignment(const Metadata& metadata) {
  const auto alignment = metadata.get_or<uint32_t>("general.alignment", 32);
  if (alignment < 4 || !std::has_single_bit(alignment)) {
    throw Error(metadata.origin(), "general.alignment is " + std::to_string(alignment) +
                                       ", not a power of two from 4 up; the file is damaged, so download it again");
  }
  return alignment;
}

}  // namespace strata::gguf
