// Checking, repairing and normalising UTF-8.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace strata::text {

// The length of the longest start of `bytes` that is valid UTF-8.
size_t valid_utf8_bytes(std::string_view bytes);

// The length of the end of `bytes` that starts a character without finishing it: 0 to 3.
size_t unfinished_utf8_bytes(std::string_view bytes);

// `bytes` with U+FFFD for each ill-formed sequence, as the Unicode standard recommends.
std::string repair_utf8(std::string_view bytes);

// Appends a Unicode scalar value.
void append_utf8(std::string& text, int32_t character);

// Normalisation form C of `text`, which is valid UTF-8.
std::string to_nfc(std::string_view text);

}  // namespace strata::text
