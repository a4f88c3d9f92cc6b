#include "runtime/serve/reading/unread_fields.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

namespace strata::serve {
namespace {

// These route, bill, cache or trace a request, or add to the reply without changing its answer.
constexpr auto harmless_fields = std::to_array<std::string_view>({"anthropic_beta",
                                                                  "anthropic_version",
                                                                  "betas",
                                                                  "cache_control",
                                                                  "cache_prompt",
                                                                  "cache_salt",
                                                                  "client_metadata",
                                                                  "extra_headers",
                                                                  "guided_decoding_backend",
                                                                  "id_slot",
                                                                  "include",
                                                                  "inference_geo",
                                                                  "keep_alive",
                                                                  "metadata",
                                                                  "model",
                                                                  "prediction",
                                                                  "priority",
                                                                  "prompt_cache_key",
                                                                  "prompt_cache_options",
                                                                  "prompt_cache_retention",
                                                                  "provider",
                                                                  "request_id",
                                                                  "safety_identifier",
                                                                  "service_tier",
                                                                  "session_id",
                                                                  "speed",
                                                                  "store",
                                                                  "stream_options",
                                                                  "timings_per_token",
                                                                  "usage",
                                                                  "user"});

// Zero, false and whatever is empty leave a feature off, unless its field is listed here.
bool is_neutral(std::string_view name, JsonView value) {
  static const std::map<std::string_view, std::string_view> neutral_values{{"add_special_tokens", "true"},
                                                                           {"include_reasoning", "true"},
                                                                           {"length_penalty", "1"},
                                                                           {"modalities", R"(["text"])"},
                                                                           {"separate_reasoning", "true"},
                                                                           {"skip_special_tokens", "true"},
                                                                           {"spaces_between_special_tokens", "true"},
                                                                           {"tfs_z", "1"},
                                                                           {"top_n_sigma", "-1"},
                                                                           {"truncation", R"("disabled")"},
                                                                           {"typ_p", "1"},
                                                                           {"typical_p", "1"},
                                                                           {"verbosity", R"("medium")"}};
  const auto listed = neutral_values.find(name);
  if (value.kind() == JsonView::Kind::number)
    return value.number() == (listed != neutral_values.end() ? JsonView::parse(listed->second).number() : 0);
  if (value.kind() == JsonView::Kind::null) return true;
  if (listed != neutral_values.end()) return value.text() == listed->second;
  return value.text() == "false" || value.text() == R"("")" ||
         (value.kind() > JsonView::Kind::string && !value.elements().next());
}

// A header must not carry just any text of the client's.
bool is_plain_name(std::string_view name) {
  constexpr size_t longest = 40;
  return !name.empty() && name.size() <= longest && std::ranges::all_of(name, [](unsigned char letter) {
    return letter == '_' || (letter < 0x80 && std::isalnum(letter) != 0);
  });
}

}  // namespace

std::string describe_unread_fields(const Fields& request) {
  constexpr size_t most_named = 16;
  std::vector<std::string_view> names;
  bool has_others = false;
  for (const auto& [name, value] : request.members()) {
    if (request.was_read(name) || std::ranges::count(harmless_fields, name) > 0 || is_neutral(name, value)) continue;
    if (is_plain_name(name) && names.size() < most_named) {
      names.push_back(name);
    } else {
      has_others = true;
    }
  }
  if (has_others) names.emplace_back("...");
  return names.empty() ? ""
                       : fmt::format("these fields are not supported, and had no effect: {}", fmt::join(names, ", "));
}

}  // namespace strata::serve
