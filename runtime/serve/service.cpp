#include "runtime/serve/service.hpp"

#include <array>
#include <strata/error.hpp>

#include "runtime/serve/access.hpp"
#include "runtime/serve/generation_queue.hpp"
#include "runtime/serve/metrics.hpp"
#include "runtime/serve/openai.hpp"
#include "runtime/serve/relay.hpp"

namespace strata::serve {

struct Service::Loaded {
  Loaded(const Service& service, std::unique_ptr<engine::Engine> owned, std::string name, engine::Request defaults)
      : engine(std::move(owned)),
        model{std::move(name), engine->tokenizer(), engine->description().max_context, std::move(defaults)},
        queue([this, &service](const engine::Request& request) { return service.run_on_engine(*engine, request); },
              service.options_.max_queue) {}

  std::unique_ptr<engine::Engine> engine;
  ServedModel model;
  GenerationQueue queue;
};

struct Service::Route {
  std::string_view method;
  std::string_view path;
  void (Service::*answer)(http::Exchange&, const Dialect&);
  const Dialect* dialect = &openai::completions;  // which also words the route's errors
};

const Service::Route* Service::find_route(const std::string& path) {
  static constexpr std::array routes{
      Route{"GET", "/health", &Service::health},
      Route{"GET", "/metrics", &Service::metrics},
      Route{"POST", "/v1/completions", &Service::generate, &openai::completions},
  };
  for (const Route& route : routes) {
    if (route.path == path) return &route;
  }
  return nullptr;
}

Service::Service(ServiceOptions options) : options_(std::move(options)) {}

Service::~Service() = default;

void Service::open(std::unique_ptr<engine::Engine> engine, std::string model_name, engine::Request defaults) {
  loaded_ = std::make_unique<Loaded>(*this, std::move(engine), std::move(model_name), std::move(defaults));
  is_open_ = true;
}

void Service::handle(http::Exchange& exchange) {
  const http::Request& request = exchange.request();
  refuse_foreign_request(request);
  const Route* route = find_route(request.path);
  if (route == nullptr) throw http::Refusal(404, "not_found", "there is no such route; docs/server.md lists them");
  if ((request.method == "HEAD" ? "GET" : request.method) != route->method) {
    throw http::Refusal(405, "method_not_allowed", "this route takes " + std::string(route->method));
  }
  (this->*route->answer)(exchange, *route->dialect);
}

http::Response Service::explain(const http::Request& request, const http::Refusal& refusal) const {
  const Route* route = find_route(request.path);
  http::Response response{.status = refusal.status(),
                          .body = route != nullptr ? route->dialect->error_body(refusal) : openai::error_body(refusal)};
  if (response.status == 405 && route != nullptr) response.headers.emplace_back("Allow", route->method);
  if (response.status == 429 || response.status == 503) response.headers.emplace_back("Retry-After", "1");
  return response;
}

Service::Loaded& Service::loaded() const {
  if (!is_open_) throw http::Refusal(503, "model_loading", "the model is still loading; try again shortly");
  return *loaded_;
}

engine::Result Service::run_on_engine(engine::Engine& engine, const engine::Request& request) const {
  try {
    engine::Result result = engine.generate(request);
    options_.on_result(result);
    return result;
  } catch (const std::exception& failure) {
    options_.on_failure(failure);
    const auto* error = dynamic_cast<const sdk::Error*>(&failure);
    if (error != nullptr && error->status() == STRATA_DEVICE_LOST) options_.on_device_lost();
    throw;
  }
}

void Service::health(http::Exchange& exchange, const Dialect& /*dialect*/) {
  static_cast<void>(loaded());
  exchange.respond({.body = R"({"status":"ok"})"});
}

void Service::metrics(http::Exchange& exchange, const Dialect& /*dialect*/) {
  Loaded& served = loaded();
  exchange.respond({.content_type = "text/plain; version=0.0.4",
                    .body = metrics_page(served.engine->statistics(), served.queue.load())});
}

void Service::generate(http::Exchange& exchange, const Dialect& dialect) {
  Loaded& served = loaded();
  Call call;
  try {
    call = dialect.read(exchange.request().body, served.model);
    served.engine->check(call.request);
  } catch (const engine::ContextOverflow& overflow) {
    throw dialect.overflow(overflow);
  } catch (const engine::InvalidRequest& invalid) {
    throw http::Refusal(400, "invalid_value", invalid.what());
  }
  const std::shared_ptr<Generation> generation = served.queue.submit(std::move(call.request));
  relay(*generation, *call.writer, exchange, options_.keep_alive);
}

}  // namespace strata::serve
