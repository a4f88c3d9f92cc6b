// strata launch: an agent, pointed at a server that is running or that lives as long as the agent does.
#include <fmt/format.h>

#include "runtime/cli/arguments/model_argument.hpp"
#include "runtime/cli/launch/running_server.hpp"
#include "runtime/cli/messages.hpp"
#include "runtime/cli/serving/address.hpp"
#include "runtime/cli/serving/local_offers.hpp"
#include "runtime/cli/serving/serving.hpp"
#include "runtime/engine/setup/fit_model.hpp"
#include "runtime/host/engine_options.hpp"
#include "runtime/model/vision/tower_choice.hpp"
#include "runtime/platform/console/signals.hpp"
#include "runtime/platform/environment.hpp"
#include "runtime/platform/files/file.hpp"

namespace strata::cli {
namespace {

namespace fs = std::filesystem;

// `name` may also be one that only a server uses, and empty for the default.
Invocation with_model(const Invocation& invocation, fs::path name, IfAbsent if_absent) {
  const Settings& settings = invocation.settings;
  if (name.empty()) name = settings.default_model.value_or("");
  const std::vector<host::Offer> offers = local_offers(settings);
  if (name.empty() && offers.size() != 1)
    throw UsageError(
        "choose a model with --model, or with default-model in the settings file; `strata models` lists them");
  const auto offer = name.empty() ? offers.begin() : std::ranges::find(offers, name.string(), &host::Offer::name);
  return serving_model(invocation, offer != offers.end() ? offer->file : name, if_absent);
}

// What a server would say, which takes no loading.
ServedAt planned(ServedAt served, const Invocation& chosen) {
  const Settings& settings = chosen.settings;
  if (served.model.empty()) {
    served.model = given_offer(chosen).name;
    served.sees_images = settings.vision && (settings.mmproj || model::find_tower(gguf::ModelFile(chosen.argument)));
  }
  served.context_tokens =
      engine::preview_fit(host::engine_options(chosen.argument, settings), std::nullopt, {}).plan.max_context();
  return served;
}

ProgramCall call_of(const Client& client, const ServedAt& served, const Invocation& invocation) {
  ProgramCall call = client.call(served);
  call.words.insert(call.words.end(), invocation.passed_on.begin(), invocation.passed_on.end());
  return call;
}

ExitCode print_settings(const Client& client, const Invocation& invocation, const http::Endpoint& endpoint,
                        const std::string& key) {
  const fs::path model = invocation.settings.model.value_or("");
  const RunningServer server(endpoint, key);
  const bool is_running = server.is_there();
  ServedAt served = is_running ? server.describe(model) : served_at(endpoint, key);
  if (served.context_tokens == 0)
    served = planned(served, with_model(invocation, is_running ? fs::path(served.model) : model, IfAbsent::fail));
  if (!is_running) tell_user("no server is running; start one with `strata serve` and this model");
  if (!key.empty()) served.key = "YOUR_KEY";
  write_output(printable(client.call != nullptr ? shell_text(call_of(client, served, invocation)) + "\n"
                                                : client.instructions(served)));
  return ExitCode::success;
}

// Of the server that `launch` starts, whose lines would garble the agent's screen.
fs::path start_log() {
  const fs::path folder = user_cache_folder();
  fs::path log = (folder.empty() ? fs::temp_directory_path() : folder) / "launch.log";
  write_file_atomically(log, "");
  return log;
}

}  // namespace

ExitCode launch_command(const Invocation& invocation) {
  const Settings& settings = invocation.settings;
  const Client& client = client_named(invocation.argument.string());
  const http::Endpoint endpoint = as_seen_locally(server_endpoint(settings));
  const std::string key = server_access(settings).api_key;
  if (settings.print) return print_settings(client, invocation, endpoint, key);
  if (client.call == nullptr)
    throw UsageError(fmt::format("{} is not started from here; --print shows its settings", client.name));
  find_program(std::string(client.name));  // before a load that takes long

  const fs::path model = settings.model.value_or("");
  if (const RunningServer server(endpoint, key); server.is_there()) {
    const ServedAt served = server.load(model);
    tell_user(fmt::format("using {} on the server at {}, which keeps its own settings", served.model, served.address));
    return static_cast<ExitCode>(run_in_foreground(call_of(client, served, invocation), {}));
  }
  std::optional<Interrupt> interrupt;  // outlives the server, which saves its conversations if the terminal closes
  Serving serving(with_model(invocation, model, IfAbsent::download), [] {});
  interrupt.emplace();
  serving.open();
  const fs::path log = start_log();
  tell_user(fmt::format("{}, until {} ends; its log is {}", serving.summary(), client.name, log.string()));
  const ServedAt served = RunningServer(as_seen_locally(serving.endpoint()), key).load({});
  const int status = run_in_foreground(call_of(client, served, invocation), log);
  serving.close();
  return static_cast<ExitCode>(status);
}

}  // namespace strata::cli
