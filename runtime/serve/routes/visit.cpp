// What all routes share.
#include <fmt/core.h>

#include "runtime/serve/http/socket.hpp"
#include "runtime/serve/routes/routes.hpp"

namespace strata::serve {

Fields Visit::fields() const {
  const std::string& body = exchange.request().body;
  return parse_request_body(body.empty() ? std::string_view("{}") : body);
}

host::Offer Visit::offer(const Fields& fields) const {
  return host.find(fields.is_text("model") ? fields.required_text("model") : "");
}

host::Host::Lease Visit::lease(const host::Offer& offer, host::Need need) const {
  exchange.annotate(offer.name);
  try {
    return host.lease(offer, need, poll());
  } catch (const http::Disconnected&) {
    throw;
  } catch (const engine::VramShortage& shortage) {
    throw http::Refusal(503, "vram_shortage", shortage.what());
  } catch (const std::exception& failure) {
    report(failure);
    throw http::Refusal(500, "load_failure", fmt::format("{} cannot be loaded: {}", offer.name, failure.what()));
  }
}

host::Host::Poll Visit::poll() const {
  return [this] { exchange.throw_if_disconnected(); };
}

void Visit::report(const std::exception& failure) const {
  options.on_failure(failure);
  if (const auto cause = host::fatal_cause(failure)) options.on_fatal(*cause);
}

ServedModel served_model(const host::LoadedModel& loaded) {
  const engine::Engine& engine = *loaded.engine;
  return {.name = loaded.options.name,
          .tokenizer = engine.tokenizer(),
          .format = loaded.format,
          .max_context = engine.description().max_context,
          .defaults = loaded.options.defaults,
          .thinking = loaded.options.thinking,
          .images = engine.description().blindness.empty() ? &engine.images() : nullptr,
          .blindness = engine.description().blindness};
}

}  // namespace strata::serve
