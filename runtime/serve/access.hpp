// Who may use the server.
#pragma once

#include "runtime/serve/http/exchange.hpp"

namespace strata::serve {

// Listening on loopback is not enough: any web page can make a browser post there, or point its own host name at it.
struct Access {
  std::string api_key;               // empty: none is needed
  bool is_on_network = false;        // the server may then be named by any IP address
  std::vector<std::string> hosts;    // further names for it, without ports
  std::vector<std::string> origins;  // other sites' pages that may call it

  // These throw http::Refusal.
  void refuse_foreign(const http::Request& request) const;
  void refuse_without_key(const http::Request& request) const;

  // What lets a page of one of `origins` read the answer.
  [[nodiscard]] http::Headers cross_origin_headers(const http::Request& request) const;
};

}  // namespace strata::serve
