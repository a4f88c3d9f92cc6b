// A server with its models, put together from the settings.
#pragma once

#include "runtime/cli/command.hpp"
#include "runtime/cli/serving/log.hpp"
#include "runtime/serve/http/server.hpp"
#include "runtime/serve/service.hpp"

namespace strata::cli {

class Serving {
 public:
  // Binds the port, and loads the invocation's model if it has one. `on_fatal` is called, on any thread, once no
  // request can succeed any more.
  Serving(Invocation invocation, std::function<void()> on_fatal);

  // Until then, requests get status 503.
  void open() { service_.open(host_); }
  // Waits for the requests under way. Throws the cause of a fatal failure.
  void close();

  void tell(std::string_view message) { log_.tell(message); }
  [[nodiscard]] http::Endpoint endpoint() const { return server_->endpoint(); }
  // Such as "serving MODEL: ..., at http://...".
  [[nodiscard]] std::string summary() const;

 private:
  [[nodiscard]] serve::ServiceOptions service_options(std::function<void()> on_fatal);
  [[nodiscard]] host::HostOptions host_options();

  Log log_;  // first, so that conversations are saved before it waits for a reader
  const Invocation invocation_;
  const host::Offers offers_;
  const std::unique_ptr<host::Downloader> downloader_;  // null without --allow-pull
  Settings opening_;                                    // of the model that the host is opening
  std::mutex fatal_mutex_;
  std::string fatal_cause_;
  serve::Service service_;
  host::Host host_;
  std::unique_ptr<http::Server> server_;
};

}  // namespace strata::cli
