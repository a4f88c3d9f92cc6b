// The only file that includes libcurl.
#include "runtime/platform/http_client.hpp"

#include <curl/curl.h>
#include <fmt/core.h>

#include <array>
#include <charconv>
#include <exception>

#include "runtime/platform/shared_library.hpp"
#include "runtime/text/ascii.hpp"

namespace strata {
namespace {

using Clock = std::chrono::steady_clock;

SharedLibrary load_curl() {
  for (const char* file : {"libcurl.so.4", "libcurl-gnutls.so.4"}) {
    try {
      return SharedLibrary(file);
    } catch (const std::runtime_error&) {
      continue;
    }
  }
  throw std::runtime_error("downloads need libcurl; install it (Debian and Ubuntu: libcurl4)");
}

// libcurl is loaded on first use, so that the program starts on a system that lacks it. It stays, since its resolver's
// threads may outlive a transfer.
template <class Function>
Function* curl_function(const char* name) {
  static const SharedLibrary& curl = *new SharedLibrary(load_curl());
  return curl.find<Function>(name);
}

// What libcurl's callbacks share during one request.
struct Transfer {
  const HttpClient::BodySink& sink;
  Clock::duration longest_silence;
  Clock::time_point last_heard = Clock::now();
  HttpResponse response;
  std::exception_ptr sink_failure;

  // A proxy's answer may come first, so each status line starts afresh.
  static size_t take_header(char* bytes, size_t /*one*/, size_t count, Transfer* transfer) {
    transfer->last_heard = Clock::now();
    HttpResponse& response = transfer->response;
    const std::string_view line(bytes, count);
    if (line.starts_with("HTTP/")) {
      response = {};
      std::from_chars(bytes + line.find(' ') + 1, bytes + count, response.status);
    } else if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
      response.headers[ascii::lower(line.substr(0, colon))] = ascii::trim(line.substr(colon + 1));
    }
    return count;
  }

  static size_t take_body(char* bytes, size_t /*one*/, size_t count, Transfer* transfer) {
    if (!transfer->response.is_success()) return count;  // which does not count as being heard, so it cannot go on
    try {
      transfer->sink(transfer->response, {bytes, count});
    } catch (...) {
      transfer->sink_failure = std::current_exception();
      return 0;
    }
    transfer->last_heard = Clock::now();
    return count;
  }

  // Called about once a second while nothing comes.
  static int has_stalled(Transfer* transfer, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
    return Clock::now() - transfer->last_heard > transfer->longest_silence ? 1 : 0;
  }
};

}  // namespace

class HttpClient::Session {
 public:
  Session() {
    if (!handle_) throw std::runtime_error("libcurl could not start; check that there is free memory");
  }

  template <class Value>
  void set(CURLoption option, Value value) {
    if (set_option_(handle_.get(), option, value) != CURLE_OK) {
      throw std::runtime_error(fmt::format("libcurl refuses its option {}; update it", static_cast<int>(option)));
    }
  }

  CURLcode perform() { return perform_(handle_.get()); }

  std::string redirect() {
    const char* url = nullptr;
    get_info_(handle_.get(), CURLINFO_REDIRECT_URL, &url);
    return url != nullptr ? url : "";
  }

  std::array<char, CURL_ERROR_SIZE> error_text{};

 private:
  using Handle = std::unique_ptr<CURL, decltype(&curl_easy_cleanup)>;

  decltype(&curl_easy_setopt) set_option_ = curl_function<decltype(curl_easy_setopt)>("curl_easy_setopt");
  decltype(&curl_easy_perform) perform_ = curl_function<decltype(curl_easy_perform)>("curl_easy_perform");
  decltype(&curl_easy_getinfo) get_info_ = curl_function<decltype(curl_easy_getinfo)>("curl_easy_getinfo");
  Handle handle_{curl_function<decltype(curl_easy_init)>("curl_easy_init")(),
                 curl_function<decltype(curl_easy_cleanup)>("curl_easy_cleanup")};
};

const std::string_view proxy_setting = "https_proxy";
const std::string_view certificate_setting = "CURL_CA_BUNDLE";

HttpClient::HttpClient(HttpOptions options) : options_(std::move(options)), session_(std::make_unique<Session>()) {
  constexpr long buffer_bytes = 512 << 10;
  session_->set(CURLOPT_ERRORBUFFER, session_->error_text.data());
  session_->set(CURLOPT_NOSIGNAL, 1L);
  session_->set(CURLOPT_BUFFERSIZE, buffer_bytes);
  session_->set(CURLOPT_USERAGENT, options_.user_agent.c_str());
  if (!options_.certificates.empty()) session_->set(CURLOPT_CAINFO, options_.certificates.c_str());
  session_->set(CURLOPT_HEADERFUNCTION, Transfer::take_header);
  session_->set(CURLOPT_WRITEFUNCTION, Transfer::take_body);
  session_->set(CURLOPT_XFERINFOFUNCTION, Transfer::has_stalled);
}

HttpClient::~HttpClient() = default;

HttpResponse HttpClient::get(const std::string& url, const std::string& token, const std::string& range,
                             const BodySink& sink) {
  Transfer transfer{.sink = sink, .longest_silence = options_.longest_silence};
  std::string authorization = "Authorization: Bearer " + token;
  curl_slist headers{.data = authorization.data(), .next = nullptr};
  session_->set(CURLOPT_URL, url.c_str());
  session_->set(CURLOPT_HTTPHEADER, token.empty() ? nullptr : &headers);
  session_->set(CURLOPT_RANGE, range.empty() ? nullptr : range.c_str());
  for (const CURLoption data : {CURLOPT_HEADERDATA, CURLOPT_WRITEDATA, CURLOPT_XFERINFODATA})
    session_->set(data, &transfer);
  session_->set(CURLOPT_NOPROGRESS, 0L);
  const CURLcode result = session_->perform();
  session_->set(CURLOPT_NOPROGRESS, 1L);  // `transfer` is gone by the time that the connections close
  if (transfer.sink_failure) std::rethrow_exception(transfer.sink_failure);

  HttpResponse& response = transfer.response;
  response.redirect = session_->redirect();
  response.was_unreachable =
      result == CURLE_COULDNT_RESOLVE_HOST || result == CURLE_COULDNT_RESOLVE_PROXY || result == CURLE_COULDNT_CONNECT;
  response.is_untrusted = result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE;
  if (result == CURLE_ABORTED_BY_CALLBACK) {
    response.failure = options_.silence_failure();
  } else if (result != CURLE_OK) {
    const std::string told = session_->error_text.data();
    response.failure = told.empty() ? fmt::format("libcurl's error {}", static_cast<int>(result)) : told;
  }
  return response;
}

}  // namespace strata
