#include "runtime/cli/messages.hpp"

#include <fmt/format.h>

namespace strata::cli {

std::string line_for_user(std::string_view message) { return fmt::format("strata: {}\n", printable(message)); }

void tell_user(std::string_view message) { write_diagnostic(line_for_user(message)); }

std::string printable(std::string_view text) {
  std::string kept;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    const bool is_c0 = (byte < 0x20 && byte != '\n' && byte != '\t') || byte == 0x7F;
    const bool starts_c1 = byte == 0xC2 && i + 1 < text.size() && (text[i + 1] & 0xE0) == 0x80;
    if (starts_c1) {
      ++i;
    } else if (!is_c0) {
      kept += text[i];
    }
  }
  return kept;
}

std::string in_quotes(std::string_view text) {
  std::string line = "\"";
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    if (letter == '"' || letter == '\\' || letter == '\n') {
      line += {'\\', letter == '\n' ? 'n' : letter};
    } else {
      line += byte < 0x20 || byte == 0x7F ? fmt::format("\\u{:04X}", byte) : std::string(1, letter);
    }
  }
  return line + '"';
}

}  // namespace strata::cli
