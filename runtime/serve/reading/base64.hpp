#pragma once

#include <algorithm>
#include <boost/beast/core/detail/base64.hpp>
#include <optional>
#include <string>

namespace strata::serve {

// Takes a data URL too. Empty if it is not base64.
inline std::optional<std::string> decode_base64(std::string text) {
  if (text.starts_with("data:")) text.erase(0, text.find(',') + 1);
  std::erase_if(text, [](char letter) { return letter == '=' || static_cast<unsigned char>(letter) <= ' '; });
  std::string bytes(text.size(), '\0');
  const auto [written, read] = boost::beast::detail::base64::decode(bytes.data(), text.data(), text.size());
  bytes.resize(written);
  return read == text.size() ? std::optional(std::move(bytes)) : std::nullopt;
}

}  // namespace strata::serve
