#include "runtime/serve/access.hpp"

#include "runtime/serve/ascii.hpp"

namespace strata::serve {
namespace {

// HOST or HOST:PORT. Any port will do, since a tunnel may change it.
bool is_loopback_authority(std::string_view authority) {
  const size_t colon = authority.find_last_not_of("0123456789");
  if (colon != std::string_view::npos && authority[colon] == ':') authority = authority.substr(0, colon);
  return authority == "localhost" || authority == "127.0.0.1" || authority == "[::1]";
}

bool is_loopback_origin(std::string_view origin) {
  const auto has_scheme = [&](std::string_view scheme) {
    return origin.starts_with(scheme) && is_loopback_authority(origin.substr(scheme.size()));
  };
  return has_scheme("http://") || has_scheme("https://");
}

}  // namespace

void refuse_foreign_request(const http::Request& request) {
  for (const auto& [name, value] : request.headers) {
    if (name == "host" && !is_loopback_authority(ascii::lower(value))) {
      throw http::Refusal(403, "foreign_host", "the Host header names another machine; use 127.0.0.1 or localhost");
    }
    if (name == "origin" && !is_loopback_origin(ascii::lower(value))) {
      throw http::Refusal(403, "foreign_origin",
                          "the Origin header names another site; only pages on this machine may call the server");
    }
  }
}

}  // namespace strata::serve
