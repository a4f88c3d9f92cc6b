#include "runtime/cli/serving/serving.hpp"

#include <fmt/format.h>
#include <cstdlib>

#include "runtime/cli/arguments/model_argument.hpp"
#include "runtime/cli/downloading.hpp"
#include "runtime/cli/loading.hpp"
#include "runtime/cli/messages.hpp"
#include "runtime/cli/planning/published_sizes.hpp"
#include "runtime/cli/reply_statistics.hpp"
#include "runtime/cli/serving/address.hpp"
#include "runtime/cli/serving/local_offers.hpp"
#include "runtime/host/engine_options.hpp"

namespace strata::cli {
namespace {

std::chrono::milliseconds duration_of(double seconds) {
  return std::chrono::round<std::chrono::milliseconds>(std::chrono::duration<double>(seconds));
}

http::Limits http_limits(const Settings& settings) {
  return {.connections = settings.max_connections, .idle = duration_of(settings.idle_seconds)};
}

// Every destructor would wait for the engine.
void exit_after_stall(Log& log) {
  log.tell(
      "the engine hangs, so the server stops; check the driver and the model's disk or, if this machine is only slow, "
      "raise --stall-seconds");
  std::_Exit(static_cast<int>(ExitCode::failure));
}

std::unique_ptr<host::Downloader> make_downloader(const Invocation& invocation) {
  if (!invocation.settings.allow_pull) return nullptr;
  if (!invocation.argument.empty()) {
    tell_user("--allow-pull has no effect, since this server has one model");
    return nullptr;
  }
  std::vector<host::Downloader::Choice> choices;
  for (const PublishedSize& size : published_sizes())
    choices.push_back({fmt::format("{}:{}", size.repository, size.tag), size.download_bytes});
  return std::make_unique<host::Downloader>(choices,
                                            [&](const std::string& name, const host::Downloader::Progress& progress) {
                                              pull_model(hub::parse_name(name).value(), invocation.settings, progress);
                                            });
}

}  // namespace

Serving::Serving(Invocation invocation, std::function<void()> on_fatal)
    : invocation_(std::move(invocation)),
      offers_(invocation_.argument.empty() ? std::nullopt : std::optional(given_offer(invocation_)),
              [this] { return local_offers(invocation_.settings); }),
      downloader_(make_downloader(invocation_)),
      service_(service_options(std::move(on_fatal))),
      host_(offers_, host_options()) {
  const Settings& settings = invocation_.settings;
  if (!offers_.given()) host::template_override(settings);  // a faulty one would fail every request
  if (!offers_.given() && settings.model_name) tell_user("--model-name has no effect without a model");
  server_ = std::make_unique<http::Server>(server_endpoint(settings), http_limits(settings), service_);
  if (const std::optional<host::Offer>& given = offers_.given()) host_.lease(*given, host::Need::devices);
}

void Serving::close() {
  server_.reset();
  const std::lock_guard lock(fatal_mutex_);
  if (!fatal_cause_.empty()) throw std::runtime_error(fatal_cause_);
}

std::string Serving::summary() const {
  std::string models;
  host_.inspect([&](const std::list<host::OpenModel>& all) {
    if (!all.empty()) models = fmt::format("{}: {}", all.front().offer.name, device_line(*all.front().model->engine));
  });
  if (models.empty()) models = fmt::format("the models on this PC ({} now)", offers_.all().size());
  return fmt::format("serving {}, at http://{}", models, endpoint().text());
}

serve::ServiceOptions Serving::service_options(std::function<void()> on_fatal) {
  const Settings& settings = invocation_.settings;
  return {
      .access = server_access(settings),
      .keep_alive = duration_of(settings.keep_alive_seconds),
      .downloader = downloader_.get(),
      .log =
          [&](const std::string& line) {
            if (settings.log_requests) log_.tell(line);
          },
      .on_result =
          [&](const engine::Result& result) {
            if (settings.stats) log_.write(reply_statistics(result));
          },
      .on_failure = [&](const std::exception& error) { log_.tell(fmt::format("a request failed: {}", error.what())); },
      .on_fatal =
          [this, notify = std::move(on_fatal)](const std::string& cause) {
            const std::lock_guard lock(fatal_mutex_);
            fatal_cause_ = cause;
            notify();
          }};
}

host::HostOptions Serving::host_options() {
  const Settings& settings = invocation_.settings;
  const auto engine_options = [this](const host::Offer& offer) {
    opening_ = offers_.given() ? invocation_.settings : serving_model(invocation_, offer.file, IfAbsent::fail).settings;
    engine::Options options = host::engine_options(offer.file, opening_);
    options.max_waiting = opening_.max_queue;
    return options;
  };
  const auto open = [this](const host::Offer& offer, const engine::Options& options) {
    host::ModelOptions model{.name = offer.name,
                             .chat_template = host::template_override(opening_),
                             .thinking = host::thinking_defaults(opening_)};
    std::unique_ptr<engine::Engine> engine = load_engine(options, [this](std::string_view text) { log_.write(text); });
    if (!offers_.given()) log_.tell(fmt::format("loaded {}: {}", offer.name, device_line(*engine)));
    model.defaults = host::request_defaults(opening_, engine->description().default_sampling);
    return std::make_unique<host::LoadedModel>(std::move(engine), std::move(model));
  };
  const auto limit = [](std::optional<double> seconds) {
    return seconds ? std::optional<host::Clock::duration>(duration_of(*seconds)) : std::nullopt;
  };
  return {.engine_options = engine_options,
          .open = open,
          .idle_unload = limit(settings.idle_unload),
          .idle_close = limit(settings.idle_close),
          .stall_limit = duration_of(settings.stall_seconds),
          .on_stall = [this] { exit_after_stall(log_); },
          .notice = [this](std::string_view message) { log_.tell(message); }};
}

}  // namespace strata::cli
