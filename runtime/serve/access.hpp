// Who may use the server.
#pragma once

#include "runtime/serve/http/exchange.hpp"

namespace strata::serve {

// Throws http::Refusal unless every Host and Origin header names this machine. Listening on loopback is not enough:
// any web page can make a browser post there, or point its own host name at it.
void refuse_foreign_request(const http::Request& request);

}  // namespace strata::serve
