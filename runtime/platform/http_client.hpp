// Single HTTP requests, with the system's certificates and proxy.
#pragma once

#include <fmt/core.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

namespace strata {

// For messages: where the user names a proxy, and a certificate to trust.
extern const std::string_view proxy_setting;
extern const std::string_view certificate_setting;

struct HttpOptions {
  std::string user_agent = "strata";
  std::string certificates;  // a file to trust in place of the system's, except on Windows
  std::chrono::milliseconds longest_silence = std::chrono::seconds(30);

  // HttpResponse::failure, after that long.
  [[nodiscard]] std::string silence_failure() const {
    return fmt::format("nothing came for {} s", std::chrono::duration<double>(longest_silence).count());
  }
};

struct HttpResponse {
  int status = 0;                              // 0 if none came
  std::map<std::string, std::string> headers;  // by their names in lower case
  std::string redirect;                        // the whole URL that it points to
  std::string failure;                         // why the transfer did not finish
  bool was_unreachable = false;
  bool is_untrusted = false;  // the host's certificate

  [[nodiscard]] bool is_success() const { return status == 200 || status == 206; }
  // Empty if there is none.
  [[nodiscard]] std::string header(const std::string& name) const {
    const auto found = headers.find(name);
    return found != headers.end() ? found->second : "";
  }
};

// It keeps connections open between requests, and follows no redirect.
class HttpClient {
 public:
  // Receives the body of a successful response, piece by piece. What it throws comes out of `get`.
  using BodySink = std::function<void(const HttpResponse& response, std::string_view piece)>;

  // Throws if the system's library for it is missing.
  explicit HttpClient(HttpOptions options);
  ~HttpClient();

  // `range` is such as "100-" or "0-99". An empty one, and an empty `token`, are not sent.
  HttpResponse get(const std::string& url, const std::string& token, const std::string& range, const BodySink& sink);

 private:
  class Session;

  HttpOptions options_;
  std::unique_ptr<Session> session_;
};

}  // namespace strata
