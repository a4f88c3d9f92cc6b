// strata serve: the HTTP server, from binding its port to draining its requests.
#include "runtime/cli/command.hpp"
#include "runtime/cli/serving/address.hpp"
#include "runtime/cli/serving/serving.hpp"
#include "runtime/platform/console/signals.hpp"
#include "runtime/platform/programs.hpp"

namespace strata::cli {

ExitCode serve_command(const Invocation& invocation) {
  std::optional<Interrupt> interrupt;  // until the model is loaded there is nothing to drain, and a signal just ends us
  Serving serving(invocation, [&] { interrupt->raise(); });
  const std::string summary = serving.summary();
  interrupt.emplace();
  serving.open();
  serving.tell(summary);
  if (invocation.settings.open_page && !open_in_browser("http://" + as_seen_locally(serving.endpoint()).text() + "/"))
    serving.tell("no browser could be started; open that address yourself");
  interrupt->wait();
  serving.tell("finishing the open requests; a second signal stops at once");
  serving.close();
  return ExitCode::success;
}

}  // namespace strata::cli
