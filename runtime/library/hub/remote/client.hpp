// Requests to the hub: redirects, who gets the token, retries, and what its refusals mean.
#pragma once

#include <optional>

#include "runtime/platform/http_client.hpp"

namespace strata::hub {

struct Access {
  std::string endpoint = "https://huggingface.co";  // http or https, without a closing slash
  std::string token;                                // sent only to the endpoint's own scheme, host and port
  uint32_t retries = 6;                             // in a row that bring nothing new
  HttpOptions http;
};

using Notice = std::function<void(const std::string& message)>;

bool is_web_address(std::string_view url);

class Client {
 public:
  Client(Access access, Notice notice);

  [[nodiscard]] const std::string& endpoint() const { return access_.endpoint; }

  // A document of up to 64 MiB. `subject` names it in errors.
  HttpResponse get_text(const std::string& url, const std::string& subject, std::string& text);

  // Gives `sink` the bytes from `offset` to `size`, each once and in order, over as many connections as that takes.
  void get_range(const std::string& url, const std::string& subject, uint64_t offset, uint64_t size,
                 const std::function<void(std::string_view)>& sink);
  // Lengthens `start`, the first bytes of a file of `size`, to `end`.
  void get_start(const std::string& url, const std::string& subject, uint64_t end, uint64_t size, std::string& start);

 private:
  // Without an `end`, to that of the file.
  void get_bytes(const std::string& url, const std::string& subject, uint64_t offset, std::optional<uint64_t> end,
                 uint64_t size, const std::function<void(std::string_view)>& sink);
  HttpResponse follow(std::string url, const std::string& range, const HttpClient::BodySink& sink);
  // Waits until the request that met `response` may be made again, or throws if it should not.
  void prepare_retry(const HttpResponse& response, const std::string& subject, uint32_t failures_before);

  Access access_;
  Notice notice_;
  HttpClient http_;
  bool has_been_reached_ = false;
};

}  // namespace strata::hub
