// An HTTP server with a sleeping thread for each connection, so that routes are straight-line code and a slow
// client delays nobody else.
#pragma once

#include <list>
#include <thread>

#include "runtime/serve/http/connection.hpp"

namespace strata::http {

class Server {
 public:
  // Binds the port and starts to answer. `handler` must outlive the server.
  Server(const Endpoint& endpoint, const Limits& limits, Handler& handler);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  // Closes the port and the idle connections, and waits for the answers under way.
  ~Server();

  [[nodiscard]] const Endpoint& endpoint() const { return listener_.endpoint(); }

 private:
  struct Connection {
    std::atomic<bool> closed = false;
    std::jthread thread;
  };

  void accept_connections();
  void admit(Socket socket);

  Listener listener_;
  Site site_;
  std::list<Connection> connections_;  // the acceptor's alone while it runs
  std::jthread acceptor_;
};

}  // namespace strata::http
