// The routes that only look.
#include <algorithm>
#include <charconv>

#include "runtime/serve/routes/metrics.hpp"
#include "runtime/serve/routes/monitor.hpp"
#include "runtime/serve/routes/routes.hpp"
#include "runtime/text/json.hpp"

namespace strata::serve {
namespace {

using OpenModels = std::list<host::OpenModel>;

// Anthropic's clients find their fields in it too.
Json model_entry(const host::Offer& offer, const host::Host& host) {
  Json entry{{"id", offer.name},
             {"object", "model"},
             {"created", 0},
             {"owned_by", "strata"},
             {"type", "model"},
             {"display_name", offer.name},
             {"created_at", "1970-01-01T00:00:00Z"},
             {"state", "closed"}};
  if (const std::optional<uint32_t> context = host.known_context(offer)) entry["max_model_len"] = *context;
  host.inspect([&](const OpenModels& models) {
    for (const host::OpenModel& open : models) {
      if (open.offer.file == offer.file) entry["state"] = open.is_loaded ? "loaded" : "unloaded";
    }
  });
  return entry;
}

// Clients escape the slash and the colon of a name.
std::string unescaped(std::string_view path) {
  std::string text;
  while (!path.empty()) {
    unsigned char byte = 0;
    const bool is_escape =
        path.size() > 2 && path[0] == '%' && std::from_chars(&path[1], &path[1] + 2, byte, 16).ptr == &path[1] + 2;
    text += is_escape ? static_cast<char>(byte) : path[0];
    path.remove_prefix(is_escape ? 3 : 1);
  }
  return text;
}

}  // namespace

void health(const Visit& visit) {
  visit.host.inspect([](const OpenModels& models) {
    if (std::ranges::none_of(models, [](const host::OpenModel& open) { return open.watchdog.is_stuck(); })) return;
    throw http::Refusal(503, "engine_stuck", "the engine makes no progress; check the driver and the model's disk");
  });
  visit.answer(R"({"status":"ok"})");
}

void metrics(const Visit& visit) {
  engine::Statistics statistics;
  visit.host.inspect([&](const OpenModels& models) {
    if (!models.empty()) statistics = models.front().model->engine->statistics();
  });
  visit.exchange.respond({.content_type = "text/plain; version=0.0.4", .body = metrics_page(statistics)});
}

void monitor(const Visit& visit) {
  engine::Description description;
  engine::Statistics statistics;
  std::string name;
  visit.host.inspect([&](const OpenModels& models) {
    if (models.empty()) return;
    description = models.front().model->engine->description();
    statistics = models.front().model->engine->statistics();
    name = models.front().offer.name;
  });
  visit.answer(monitor_snapshot(description, statistics, name));
}

void list_models(const Visit& visit) {
  Json entries = Json::array();
  for (const host::Offer& offer : visit.host.offers().all()) entries.push_back(model_entry(offer, visit.host));
  visit.answer(to_text({{"object", "list"}, {"data", entries}, {"has_more", false}}));
}

void show_model(const Visit& visit) {
  const std::string name =
      unescaped(std::string_view(visit.exchange.request().path).substr(std::string_view("/v1/models/").size()));
  visit.answer(to_text(model_entry(visit.host.find(name), visit.host)));
}

}  // namespace strata::serve
