#include "runtime/library/hub/remote/client.hpp"

#include <fmt/core.h>

#include <charconv>
#include <optional>
#include <thread>

#include "runtime/library/hub/name.hpp"
#include "runtime/text/ascii.hpp"

namespace strata::hub {
namespace {

constexpr int most_redirects = 10;
constexpr size_t largest_document_bytes = size_t{64} << 20;
constexpr uint64_t longest_pause_seconds = 300;  // the hub's rate limits last this long

// The scheme, the host and the port.
std::string origin_of(std::string_view url) {
  return ascii::lower(url.substr(0, url.find_first_of("/?#", url.find("://") + 3)));
}

// The number after the first `marker`.
std::optional<uint64_t> number_after(std::string_view text, std::string_view marker) {
  const size_t at = text.find(marker);
  uint64_t number = 0;
  if (at == std::string_view::npos) return std::nullopt;
  const auto result = std::from_chars(text.data() + at + marker.size(), text.data() + text.size(), number);
  return result.ec == std::errc{} ? std::optional(number) : std::nullopt;
}

// Where in the file the body starts. A server that ignores ranges sends all of it.
uint64_t body_start(const HttpResponse& response, const std::string& subject, uint64_t offset, uint64_t size) {
  const std::string range = response.header("content-range");  // bytes FIRST-LAST/SIZE
  const bool is_part = response.status == 206;
  const uint64_t start = is_part ? number_after(range, " ").value_or(UINT64_MAX) : 0;
  const auto whole = is_part ? number_after(range, "/") : number_after(response.header("content-length"), "");
  if (start > offset || whole.value_or(size) != size) {
    throw Error(fmt::format(
        "{} should have {} bytes, but the server sent something else; check the proxy and HF_ENDPOINT", subject, size));
  }
  return start;
}

bool is_temporary(int status) { return status == 408 || status == 429 || status >= 500; }

uint64_t pause_seconds(const HttpResponse& response, uint32_t failures_before) {
  const auto asked = number_after(response.header("retry-after"), "");
  const auto limit_ends = response.status == 429 ? number_after(response.header("ratelimit"), ";t=") : std::nullopt;
  const uint64_t growing = failures_before == 0 ? 0 : uint64_t{1} << std::min(failures_before, 6U);
  return std::min(asked.value_or(limit_ends.value_or(growing)), longest_pause_seconds);
}

std::string cause_of(const HttpResponse& response) {
  if (!response.failure.empty()) return response.failure;
  if (response.is_success()) return "the reply ended early";
  const std::string message = response.header("x-error-message");
  return fmt::format("status {}{}{:.200}", response.status, message.empty() ? "" : ", ", message);
}

// The hub answers 401 for a repository that does not exist, so as not to reveal private ones.
std::string remedy_for_refusal(const HttpResponse& response, bool has_token) {
  const std::string code = response.header("x-error-code");
  if (code == "GatedRepo") return "accept the model's terms on its page, and set HF_TOKEN to a token of that account";
  if (code == "RevisionNotFound") return "check --revision";
  const bool is_from_proxy = response.status == 407 || !response.failure.empty();  // as when it refuses a tunnel
  if (is_from_proxy) return "check https_proxy, and the user and the password in it";
  return has_token ? "check the name, and that HF_TOKEN is valid and may read the model"
                   : "check the name; a private or gated model needs HF_TOKEN";
}

}  // namespace

bool is_web_address(std::string_view url) {
  const std::string origin = origin_of(url);
  return (origin.starts_with("https://") || origin.starts_with("http://")) && !origin.ends_with('/');
}

Client::Client(Access access, Notice notice)
    : access_(std::move(access)), notice_(std::move(notice)), http_(access_.http) {}

HttpResponse Client::get_text(const std::string& url, const std::string& subject, std::string& text) {
  for (uint32_t failures = 0;; ++failures) {
    text.clear();
    HttpResponse response = follow(url, "", [&](const HttpResponse&, std::string_view piece) {
      if (text.append(piece).size() <= largest_document_bytes) return;
      throw Error(fmt::format("the hub's answer about {} is over {} MiB; check HF_ENDPOINT", subject,
                              largest_document_bytes >> 20));
    });
    if (response.is_success() && response.failure.empty()) return response;
    prepare_retry(response, subject, failures);
  }
}

void Client::get_range(const std::string& url, const std::string& subject, uint64_t offset, uint64_t size,
                       const std::function<void(std::string_view)>& sink) {
  get_bytes(url, subject, offset, std::nullopt, size, sink);
}

void Client::get_start(const std::string& url, const std::string& subject, uint64_t end, uint64_t size,
                       std::string& start) {
  struct HasEnough {};  // a server that ignores ranges would send all the rest
  try {
    get_bytes(url, subject, start.size(), end, size, [&](std::string_view piece) {
      if (start.append(piece).size() > end) throw HasEnough();
    });
  } catch (const HasEnough&) {
    start.resize(end);
  }
}

void Client::get_bytes(const std::string& url, const std::string& subject, uint64_t offset, std::optional<uint64_t> end,
                       uint64_t size, const std::function<void(std::string_view)>& sink) {
  for (uint32_t failures = 0; offset < end.value_or(size); ++failures) {
    const std::string range = end          ? fmt::format("{}-{}", offset, *end - 1)
                              : offset > 0 ? fmt::format("{}-", offset)
                                           : "";
    std::optional<uint64_t> position;  // in the file, of the next piece
    const HttpResponse response = follow(url, range, [&](const HttpResponse& head, std::string_view piece) {
      if (!position) position = body_start(head, subject, offset, size);
      *position += piece.size();
      if (*position > size) throw Error(fmt::format("{} goes on past its {} bytes; check HF_ENDPOINT", subject, size));
      if (*position <= offset) return;
      sink(piece.substr(piece.size() - (*position - offset)));
      offset = *position;
      failures = 0;
    });
    if (offset < end.value_or(size)) prepare_retry(response, subject, failures);
  }
}

// Every attempt starts at the hub, because the signed address that it redirects to expires.
HttpResponse Client::follow(std::string url, const std::string& range, const HttpClient::BodySink& sink) {
  const std::string home = origin_of(access_.endpoint);
  for (int redirects = 0; redirects <= most_redirects; ++redirects) {
    const std::string origin = origin_of(url);
    if (!is_web_address(url) || (home.starts_with("https") && !origin.starts_with("https"))) {
      throw Error(fmt::format("the hub points to {:.100}, which is not secure; check HF_ENDPOINT", origin));
    }
    HttpResponse response = http_.get(url, origin == home ? access_.token : "", range, sink);
    has_been_reached_ |= response.status != 0;
    if (response.redirect.empty()) return response;
    url = response.redirect;
  }
  throw Error(fmt::format("the hub redirects more than {} times; check HF_ENDPOINT", most_redirects));
}

void Client::prepare_retry(const HttpResponse& response, const std::string& subject, uint32_t failures_before) {
  const std::string cause = cause_of(response);
  const auto failure = [&](std::string_view remedy) {
    return Error(fmt::format("cannot get {} ({}); {}", subject, cause, remedy));
  };
  if (response.is_untrusted)
    throw failure(fmt::format("if a proxy signs for the hub, put its certificate in {}", certificate_setting));
  if (response.was_unreachable && !has_been_reached_)
    throw failure(fmt::format("check the network, {} and HF_ENDPOINT", proxy_setting));
  if (response.status >= 400 && !is_temporary(response.status)) {
    throw failure(remedy_for_refusal(response, !access_.token.empty()));
  }
  if (failures_before >= access_.retries) throw failure("what has come is kept, and the same command resumes");
  const uint64_t seconds = pause_seconds(response, failures_before);
  notice_(fmt::format("{}: {}; trying again{}", subject, cause, seconds > 0 ? fmt::format(" in {} s", seconds) : ""));
  std::this_thread::sleep_for(std::chrono::seconds(seconds));
}

}  // namespace strata::hub
