// Text as users save it in files, and as URLs spell it.
#pragma once

#include <string>
#include <string_view>

namespace strata::text {

// As UTF-8 without a byte order mark. Bytes that have none stay as they are. With one, they may be any form of Unicode,
// such as Windows' UTF-16; if they then are not valid, it throws, naming `source`.
std::string decode(std::string_view bytes, std::string_view source);

std::string with_unix_line_ends(std::string_view text);

std::string percent_encoded(std::string_view text, std::string_view also_plain = "");

}  // namespace strata::text
