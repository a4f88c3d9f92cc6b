#include "runtime/cli/serving/address.hpp"

#include <fmt/format.h>

#include "runtime/text/ascii.hpp"

namespace strata::cli {

http::Endpoint server_endpoint(const Settings& settings) {
  const std::string host = ascii::lower(ascii::trim(settings.host));
  if (host != "localhost" && !http::is_ip_address(host)) {
    throw UsageError(fmt::format("--host must be an IP address, such as 127.0.0.1 or 0.0.0.0, not '{}'", host));
  }
  return {host == "localhost" ? "127.0.0.1" : host, settings.port};
}

serve::Access server_access(const Settings& settings) {
  const std::optional<std::string> key = text_or_file("api-key", settings.api_key, settings.api_key_file);
  serve::Access access{.api_key = std::string(ascii::trim(key.value_or(""))),
                       .is_on_network = !http::is_loopback_address(server_endpoint(settings).address),
                       .hosts = settings.allow_host,
                       .origins = settings.allow_origin};
  if (key && (access.api_key.empty() || access.api_key.find('\n') != std::string::npos)) {
    throw UsageError("the API key must be one line that is not empty; `openssl rand -hex 24` makes one");
  }
  if (access.is_on_network && !key && !settings.allow_no_key) {
    throw UsageError(
        "other machines can reach that --host, so it needs --api-key or --api-key-file; pass --allow-no-key if all of "
        "them may use the model");
  }
  return access;
}

http::Endpoint as_seen_locally(http::Endpoint listening) {
  if (listening.address == "0.0.0.0") listening.address = "127.0.0.1";
  if (listening.address == "::") listening.address = "::1";
  return listening;
}

}  // namespace strata::cli
