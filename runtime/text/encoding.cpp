#include "runtime/text/encoding.hpp"

#include <fmt/core.h>
#include <unicode/ucnv.h>
#include <unicode/unistr.h>

#include <fmt/format.h>
#include <cctype>
#include <stdexcept>

namespace strata::text {

std::string decode(std::string_view bytes, std::string_view source) {
  const auto size = static_cast<int32_t>(bytes.size());
  UErrorCode status = U_ZERO_ERROR;
  int32_t mark_bytes = 0;
  const char* marked = ucnv_detectUnicodeSignature(bytes.data(), size, &mark_bytes, &status);
  if (marked == nullptr) return std::string(bytes);
  const icu::LocalUConverterPointer converter(ucnv_open(marked, &status));
  ucnv_setToUCallBack(converter.getAlias(), UCNV_TO_U_CALLBACK_STOP, nullptr, nullptr, nullptr, &status);
  const icu::UnicodeString decoded(bytes.data() + mark_bytes, size - mark_bytes, converter.getAlias(), status);
  if (U_FAILURE(status)) {
    throw std::runtime_error(fmt::format("{} is not valid {}; save it as UTF-8", source, marked));
  }
  std::string text;
  return decoded.toUTF8String(text);
}

std::string with_unix_line_ends(std::string_view text) {
  std::string lines;
  for (size_t i = 0; i < text.size(); ++i) {
    if (!text.substr(i).starts_with("\r\n")) lines += text[i];
  }
  return lines;
}

std::string percent_encoded(std::string_view text, std::string_view also_plain) {
  std::string encoded;
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    const bool is_plain = (byte < 0x80 && std::isalnum(byte) != 0) || letter == '-' || letter == '.' || letter == '_' ||
                          also_plain.find(letter) != std::string_view::npos;
    encoded += is_plain ? std::string(1, letter) : fmt::format("%{:02X}", byte);
  }
  return encoded;
}

}  // namespace strata::text
