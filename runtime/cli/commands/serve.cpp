// strata serve: the HTTP server, from binding its port to draining its requests.
#include <fmt/format.h>

#include "runtime/cli/engine_settings.hpp"
#include "runtime/cli/interrupt.hpp"
#include "runtime/cli/loading.hpp"
#include "runtime/cli/reply_statistics.hpp"
#include "runtime/cli/streams.hpp"
#include "runtime/serve/http/server.hpp"
#include "runtime/serve/service.hpp"

namespace strata::cli {
namespace {

std::chrono::milliseconds duration_setting(const Settings& settings, std::string_view name) {
  return std::chrono::round<std::chrono::milliseconds>(std::chrono::duration<double>(settings.number(name).value()));
}

http::Limits http_limits(const Settings& settings) {
  return {.connections = settings.integer<size_t>("max-connections").value(),
          .idle = duration_setting(settings, "idle-seconds")};
}

serve::ServiceOptions service_options(const Settings& settings, std::function<void()> on_device_lost) {
  return {
      .max_queue = settings.integer<size_t>("max-queue").value(),
      .keep_alive = duration_setting(settings, "keep-alive-seconds"),
      .on_result =
          [stats = settings.flag("stats")](const engine::Result& result) {
            if (stats) write_diagnostic(reply_statistics(result));
          },
      .on_failure = [](const std::exception& error) { tell_user(fmt::format("a request failed: {}", error.what())); },
      .on_device_lost = std::move(on_device_lost)};
}

}  // namespace

ExitCode serve_command(const Invocation& invocation) {
  const Settings& settings = invocation.settings;
  std::optional<Interrupt> interrupt;  // until the model is loaded there is nothing to drain, and a signal just ends us
  std::atomic<bool> device_lost = false;
  serve::Service service(service_options(settings, [&] {
    device_lost = true;
    interrupt->raise();
  }));
  {
    const http::Server server(settings.integer<uint16_t>("port").value(), http_limits(settings), service);
    std::unique_ptr<engine::Engine> engine = load_engine(engine_options(invocation));
    const std::string ready = fmt::format("serving {}, at http://127.0.0.1:{}", device_line(*engine), server.port());
    engine::Request defaults = request_defaults(settings, engine->description().default_sampling);
    interrupt.emplace();
    service.open(std::move(engine), invocation.argument.stem().string(), std::move(defaults));
    tell_user(ready);
    interrupt->wait();
    tell_user("finishing the open requests; a second signal stops at once");
  }
  if (device_lost) throw std::runtime_error("the device was lost; check its driver, then start the server again");
  return ExitCode::success;
}

}  // namespace strata::cli
