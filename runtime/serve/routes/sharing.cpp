// The routes that give the GPU back, and take it again.
#include <cmath>

#include "runtime/serve/dialects/openai.hpp"
#include "runtime/serve/routes/routes.hpp"

namespace strata::serve {
namespace {

// To a thousandth, so that a small model's change shows too.
double in_mib(double bytes) { return std::round(bytes / memory::mib * 1000) / 1000; }

Json holdings(const host::Host& host, int64_t freed_bytes) {
  uint64_t held_bytes = 0;
  uint64_t cache_bytes = 0;
  host.inspect([&](const std::list<host::OpenModel>& models) {
    for (const host::OpenModel& open : models) {
      const engine::Statistics statistics = open.model->engine->statistics();
      held_bytes += statistics.device_bytes;
      cache_bytes += statistics.expert_cache_bytes;
    }
  });
  return {{"freed_mib", in_mib(static_cast<double>(freed_bytes))},
          {"held_mib", in_mib(static_cast<double>(held_bytes))},
          {"expert_cache_mib", in_mib(static_cast<double>(cache_bytes))}};
}

}  // namespace

void set_vram(const Visit& visit) {
  const Fields fields = visit.fields();
  if (std::ranges::count(fields.members(), "reserve_mib", &Fields::Member::name) == 0)
    throw fields.missing("reserve_mib");
  const std::optional<uint32_t> reserve_mib = fields.count("reserve_mib");
  try {
    Json reply = holdings(
        visit.host,
        visit.host.set_reserve(reserve_mib ? std::optional(*reserve_mib * memory::mib) : std::nullopt, visit.poll()));
    reply["reserve_mib"] = reserve_mib ? Json(*reserve_mib) : Json();
    visit.answer(to_text(reply));
  } catch (const engine::VramShortage& shortage) {
    const http::Refusal refusal(409, "vram_shortage", shortage.what(), "reserve_mib");
    Json reply = parse_json(openai::error_body(refusal));
    reply["max_reserve_mib"] = shortage.most_reserve_bytes / memory::mib;
    visit.exchange.respond({.status = refusal.status(), .body = to_text(reply)});
  }
}

void load_model(const Visit& visit) {
  const host::Host::Lease lease = visit.lease(visit.offer(visit.fields()), host::Need::devices);
  const engine::Engine& engine = *lease->model->engine;
  visit.answer(to_text({{"model", lease->offer.name},
                        {"max_model_len", engine.description().max_context},
                        {"sees_images", engine.description().blindness.empty()},
                        {"held_mib", in_mib(static_cast<double>(engine.statistics().device_bytes))}}));
}

void unload_model(const Visit& visit) {
  const Fields fields = visit.fields();
  const std::optional<host::Offer> only = fields.has("model") ? std::optional(visit.offer(fields)) : std::nullopt;
  visit.answer(to_text(holdings(visit.host, visit.host.unload(only, visit.poll()))));
}

}  // namespace strata::serve
