// Ollama's routes about models.
#include <fmt/core.h>
#include <cmath>
#include <cstdlib>

#include "runtime/gguf/model_file.hpp"
#include "runtime/model/vision/tower_choice.hpp"
#include "runtime/prefix_cache/disk/checksum.hpp"
#include "runtime/serve/dialects/ollama_writer.hpp"
#include "runtime/serve/routes/routes.hpp"

namespace strata::serve::ollama {
namespace {

using WallClock = std::chrono::system_clock;

// Stands for "never" in an answer, and is where "for good" starts in a request.
constexpr std::chrono::hours century{100 * 365 * 24};

// A number of seconds, or a duration as Go writes it, such as "1h30m".
std::optional<double> read_keep_alive_seconds(const Fields& fields) {
  if (!fields.is_text("keep_alive")) return fields.number("keep_alive");
  static const std::map<std::string, double, std::less<>> units{{"", 1},  {"ns", 1e-9}, {"us", 1e-6}, {"ms", 1e-3},
                                                                {"s", 1}, {"m", 60},    {"h", 3600}};
  constexpr std::string_view digits = "0123456789.";
  const std::string text = fields.required_text("keep_alive");
  std::string_view rest = std::string_view(text).substr(text.starts_with('-') ? 1 : 0);
  double seconds = 0;
  do {
    const std::string number(rest.substr(0, rest.find_first_not_of(digits)));
    rest.remove_prefix(number.size());
    const auto unit = units.find(rest.substr(0, rest.find_first_of(digits)));
    if (number.empty() || unit == units.end())
      throw bad_field("keep_alive", R"(must be seconds, or a duration such as "5m")");
    rest.remove_prefix(unit->first.size());
    seconds += std::strtod(number.c_str(), nullptr) * unit->second;
  } while (!rest.empty());
  return text.starts_with('-') ? -seconds : seconds;
}

bool asks_nothing(const Fields& fields, TextField field) {
  const auto is_empty = [&](const char* name) {
    const std::string_view value = fields.find(name).value_or(JsonView()).text();
    return value == "null" || value == R"("")" ||
           (value.starts_with('[') && !fields.find(name).value_or(JsonView()).elements().next());
  };
  return field == TextField::message ? is_empty("messages")
                                     : is_empty("prompt") && is_empty("images") && is_empty("suffix");
}

WallClock::time_point modified_at(const host::Offer& offer) {
  std::error_code gone;
  const auto written = std::filesystem::last_write_time(offer.file, gone);
  return gone ? WallClock::time_point()
              : std::chrono::time_point_cast<WallClock::duration>(std::chrono::file_clock::to_sys(written));
}

// The digest tells versions apart, but is not of the weights, which would take minutes to read.
Json summary(const host::Offer& offer) {
  const std::string modified = time_text(modified_at(offer));
  const std::string identity = fmt::format("{} {} {}", offer.name, offer.bytes, modified);
  return {{"name", offer.name},
          {"model", offer.name},
          {"modified_at", modified},
          {"size", offer.bytes},
          {"digest", fmt::format("{:016x}", prefix_cache::checksum_of(std::as_bytes(std::span(identity))))},
          {"details", {{"format", "gguf"}}}};
}

Json capabilities(const gguf::ModelFile& file, bool sees_images) {
  const auto chat_template = file.metadata().get_or<std::string_view>("tokenizer.chat_template", "");
  Json abilities{"completion", "tools"};
  if (chat_template.find("think") != std::string_view::npos) abilities.push_back("thinking");
  if (sees_images) abilities.push_back("vision");
  return abilities;
}

bool has_tower(const gguf::ModelFile& file) {
  try {
    return model::find_tower(file).has_value();
  } catch (const std::runtime_error&) {
    return false;  // loading says what is wrong with it
  }
}

}  // namespace

void generate_or_load(const Visit& visit) {
  const TextField field = &visit.dialect == &chat ? TextField::message : TextField::response;
  const Fields fields = visit.fields();
  const host::Offer offer = visit.offer(fields);
  const std::optional<double> seconds = read_keep_alive_seconds(fields);
  if (asks_nothing(fields, field) && seconds == 0) {
    visit.host.unload(offer, visit.poll());
    return visit.answer(to_text(empty_reply(field, offer.name, "unload")));
  }
  const host::Host::Lease lease = visit.lease(offer, host::Need::devices);
  if (seconds) {
    const std::chrono::duration<double> kept(*seconds);
    const bool is_for_good = *seconds < 0 || !(kept < century);
    visit.host.keep(lease, is_for_good ? std::nullopt : std::optional(std::chrono::round<host::Clock::duration>(kept)));
  }
  if (asks_nothing(fields, field)) return visit.answer(to_text(empty_reply(field, offer.name, "load")));
  generate_with(visit, lease);
}

void list_tags(const Visit& visit) {
  Json models = Json::array();
  for (const host::Offer& offer : visit.host.offers().all()) models.push_back(summary(offer));
  visit.answer(to_text({{"models", models}}));
}

void list_running(const Visit& visit) {
  Json models = Json::array();
  visit.host.inspect([&](const std::list<host::OpenModel>& all) {
    for (const host::OpenModel& open : all) {
      if (!open.is_loaded) continue;
      const engine::Engine& engine = *open.model->engine;
      const host::Clock::duration idle =
          open.leases > 0 ? host::Clock::duration() : host::Clock::now() - open.idle_since;
      const auto left = std::chrono::round<std::chrono::seconds>(open.unload_after.value_or(century) - idle);
      models.emplace_back(summary(open.offer))
          .update({{"expires_at", time_text(WallClock::now() + left)},
                   {"size_vram", engine.statistics().device_bytes},
                   {"context_length", engine.description().max_context}});
    }
  });
  visit.answer(to_text({{"models", models}}));
}

// Clients ask this of every model, so it loads none.
void show(const Visit& visit) {
  const Fields fields = visit.fields();
  const host::Offer offer =
      fields.has("model") ? visit.offer(fields) : visit.host.find(fields.text("name").value_or(""));
  const gguf::ModelFile file(offer.file);
  const auto family = file.metadata().get<std::string>("general.architecture");
  uint64_t weights = 0;
  for (const gguf::Tensor& tensor : file.tensors()) weights += tensor.shape[0] * tensor.shape[1] * tensor.shape[2];
  std::optional<bool> sees_images;
  visit.host.inspect([&](const std::list<host::OpenModel>& all) {
    for (const host::OpenModel& open : all) {
      if (open.offer.file == offer.file) sees_images = open.model->engine->description().blindness.empty();
    }
  });
  const std::string context_key = family + ".context_length";
  visit.answer(to_text(
      {{"modified_at", time_text(modified_at(offer))},
       {"template", file.metadata().get_or<std::string>("tokenizer.chat_template", "")},
       {"details",
        {{"format", "gguf"},
         {"family", family},
         {"families", Json::array({family})},
         {"parameter_size", fmt::format("{:.1f}B", static_cast<double>(weights) / 1e9)}}},
       {"model_info",
        {{"general.architecture", family},
         {"general.basename", offer.name},
         {"general.parameter_count", weights},
         {context_key, visit.host.known_context(offer).value_or(file.metadata().get_or<uint32_t>(context_key, 0))}}},
       {"capabilities", capabilities(file, sees_images ? *sees_images : has_tower(file))}}));
}

// Clients choose features by it, so it is the version whose API this follows.
void version(const Visit& visit) { visit.answer(R"({"version":"0.12.11"})"); }

}  // namespace strata::serve::ollama
