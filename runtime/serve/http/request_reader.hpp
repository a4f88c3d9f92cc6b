// Reads the requests of one connection, within the limits.
#pragma once

#include "runtime/serve/http/connection.hpp"

namespace strata::http {

// How the client wants its answer delivered.
struct Framing {
  bool keep_alive = false;
  bool chunked = true;  // false for HTTP/1.0
};

class RequestReader {
 public:
  RequestReader(Socket& socket, Site& site) : socket_(socket), site_(site) {}
  RequestReader(const RequestReader&) = delete;
  RequestReader& operator=(const RequestReader&) = delete;
  ~RequestReader() { hold_body_bytes(0); }

  // Fills `request` as far as it gets. Throws Refusal, or Disconnected, which also ends an idle connection.
  Framing read(Request& request);

 private:
  void receive_more(Clock::time_point deadline, bool mid_request);
  // Counts this connection's body against the limit for all. False if that is exceeded.
  bool hold_body_bytes(size_t bytes);

  Socket& socket_;
  Site& site_;
  std::string unparsed_;
  size_t held_bytes_ = 0;
};

std::string_view reason_phrase(int status);

}  // namespace strata::http
