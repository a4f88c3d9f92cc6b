#include "runtime/platform/http_client.hpp"

#include <fmt/core.h>
#include <sstream>
#include <stdexcept>
#include <vector>

#include "runtime/text/ascii.hpp"

#include "runtime/platform/windows/win32.hpp"

namespace strata {
namespace {

struct InternetCloser {
  void operator()(HINTERNET handle) const { WinHttpCloseHandle(handle); }
};
using Internet = std::unique_ptr<void, InternetCloser>;

HttpResponse& failed(HttpResponse& response, const HttpOptions& options) {
  const DWORD code = GetLastError();
  constexpr DWORD socket_timeout = 10060;  // WSAETIMEDOUT
  response.failure =
      code == ERROR_WINHTTP_TIMEOUT || code == socket_timeout ? options.silence_failure() : win32::error_text(code);
  response.was_unreachable = code == ERROR_WINHTTP_NAME_NOT_RESOLVED || code == ERROR_WINHTTP_CANNOT_CONNECT;
  response.is_untrusted = code == ERROR_WINHTTP_SECURE_FAILURE;
  return response;
}

HttpResponse read_head(HINTERNET request) {
  DWORD bytes = 0;
  WinHttpQueryHeaders(request, WINHTTP_QUERY_RAW_HEADERS_CRLF, nullptr, nullptr, &bytes, nullptr);
  std::wstring head(bytes / sizeof(wchar_t), L'\0');
  WinHttpQueryHeaders(request, WINHTTP_QUERY_RAW_HEADERS_CRLF, nullptr, head.data(), &bytes, nullptr);
  std::istringstream lines(win32::narrow(head));
  HttpResponse response;
  std::string line;
  std::getline(lines >> line >> response.status, line);
  while (std::getline(lines, line)) {
    const size_t colon = line.find(':');
    if (colon != std::string::npos)
      response.headers[ascii::lower(line.substr(0, colon))] = ascii::trim(line.substr(colon + 1));
  }
  return response;
}

std::string resolved(const std::string& location, const std::string& base) {
  const size_t host_start = base.find("//");
  const bool has_scheme = location.find(':') < location.find_first_of("/?#");
  if (location.empty() || has_scheme) return location;
  if (location.starts_with("//")) return base.substr(0, host_start) + location;
  return base.substr(0,
                     location.starts_with('/') ? base.find('/', host_start + 2) : base.rfind('/', base.find('?')) + 1) +
         location;
}

}  // namespace

const std::string_view proxy_setting = "Windows' proxy settings";
const std::string_view certificate_setting = "Windows' trusted root certificates";

class HttpClient::Session {
 public:
  Internet handle;
};

HttpClient::HttpClient(HttpOptions options) : options_(std::move(options)), session_(std::make_unique<Session>()) {
  session_->handle.reset(
      WinHttpOpen(win32::wide(options_.user_agent).c_str(), WINHTTP_ACCESS_TYPE_AUTOMATIC_PROXY, nullptr, nullptr, 0));
  if (!session_->handle) throw std::runtime_error("WinHTTP could not start: " + win32::error_text());
  const auto patience_ms = static_cast<int>(options_.longest_silence.count());
  WinHttpSetTimeouts(session_->handle.get(), patience_ms, patience_ms, patience_ms, patience_ms);
}

HttpClient::~HttpClient() = default;

HttpResponse HttpClient::get(const std::string& url, const std::string& token, const std::string& range,
                             const BodySink& sink) {
  HttpResponse response;
  const std::wstring address = win32::wide(url);
  URL_COMPONENTS parts{.dwStructSize = sizeof parts, .dwHostNameLength = 1, .dwUrlPathLength = 1};
  if (WinHttpCrackUrl(address.c_str(), 0, 0, &parts) == 0) return failed(response, options_);
  const Internet connection(WinHttpConnect(
      session_->handle.get(), std::wstring(parts.lpszHostName, parts.dwHostNameLength).c_str(), parts.nPort, 0));
  // A signed address must go as it came.
  const DWORD flags = WINHTTP_FLAG_ESCAPE_DISABLE | WINHTTP_FLAG_ESCAPE_DISABLE_QUERY |
                      (parts.nScheme == INTERNET_SCHEME_HTTPS ? WINHTTP_FLAG_SECURE : 0);
  const Internet request(
      WinHttpOpenRequest(connection.get(), L"GET", parts.lpszUrlPath, nullptr, nullptr, nullptr, flags));
  const std::wstring headers = win32::wide((token.empty() ? "" : "Authorization: Bearer " + token + "\r\n") +
                                           (range.empty() ? "" : "Range: bytes=" + range + "\r\n"));
  DWORD disabled = WINHTTP_DISABLE_REDIRECTS | WINHTTP_DISABLE_COOKIES;
  if (!request || WinHttpSetOption(request.get(), WINHTTP_OPTION_DISABLE_FEATURE, &disabled, sizeof disabled) == 0 ||
      WinHttpSendRequest(request.get(), headers.empty() ? nullptr : headers.c_str(), static_cast<DWORD>(headers.size()),
                         nullptr, 0, 0, 0) == 0 ||
      WinHttpReceiveResponse(request.get(), nullptr) == 0) {
    return failed(response, options_);
  }
  response = read_head(request.get());
  if (response.status / 100 == 3) response.redirect = resolved(response.header("location"), url);
  if (!response.is_success()) return response;

  std::string piece(size_t{512} << 10, '\0');
  uint64_t body_bytes = 0;
  for (DWORD got = 1; got > 0; body_bytes += got) {
    if (WinHttpReadData(request.get(), piece.data(), static_cast<DWORD>(piece.size()), &got) == 0)
      return failed(response, options_);
    if (got > 0) sink(response, {piece.data(), got});
  }
  const std::string promised = response.header("content-length");
  if (!promised.empty() && promised != std::to_string(body_bytes)) response.failure = "the connection closed early";
  return response;
}

}  // namespace strata
