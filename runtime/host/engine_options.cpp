#include "runtime/host/engine_options.hpp"

#include "runtime/experts/cache/profile.hpp"
#include "runtime/jinja/chat_template.hpp"
#include "runtime/platform/console/standard_streams.hpp"
#include "runtime/platform/environment.hpp"
#include "runtime/settings/setting.hpp"
#include "runtime/text/ascii.hpp"

namespace strata::host {
namespace {

using settings::Settings;

std::optional<uint64_t> mib_in_bytes(std::optional<uint32_t> mib) {
  return mib ? std::optional(*mib * memory::mib) : std::nullopt;
}

std::string plugin_name(std::string_view typed) { return ascii::lower(ascii::trim(typed)); }

memory::RamRule ram_rule(const Settings& given) {
  if (!given.mmap_experts) return given.resident_experts ? memory::RamRule::absent : memory::RamRule::everything;
  if (given.resident_experts || given.resident_budget_gib) {
    throw settings::UsageError(
        "--mmap-experts keeps no copy of the experts in RAM, so it goes with neither --resident-experts nor "
        "--resident-budget-gib; drop one of them");
  }
  return memory::RamRule::mapped;
}

memory::Settings planner_settings(const Settings& given) {
  return {.device_cap_bytes = mib_in_bytes(given.device_memory_mib.front()),
          .device_reserve_bytes = mib_in_bytes(given.vram_reserve_mib),
          .expert_cache_slots = given.expert_cache,
          .chunk_rule = given.prefill.rule,
          .chunk_rows = given.prefill.tokens.value_or(memory::Settings().chunk_rows),
          .may_double_chunk = !given.prefill.tokens,
          .kv_grow = given.kv_grow,
          .kv_resident_tokens = given.kv_resident,
          .ram_rule = ram_rule(given),
          .ram_budget_bytes = gib_in_bytes(given.resident_budget_gib),
          .ram_headroom_bytes = gib_in_bytes(given.resident_headroom_gib).value()};
}

experts::Settings tier_settings(const std::filesystem::path& model, const Settings& given) {
  experts::Settings tiers{.pcie_fraction = given.pcie_frac,
                          .ram_adapt = given.ram_adapt,
                          .route_tail_skip = given.route_tail_skip,
                          .hand_off = given.handoff};
  tiers.profiles.given = given.expert_profile.value_or("");
  if (given.learn_profile) tiers.profiles.learned = experts::learned_profile_path(model);
  return tiers;
}

engine::DraftOptions draft_options(const Settings& given) {
  return {.rows = given.spec,
          .head_rows = given.mtp_max_t,
          .min_probability = given.spec_min_p,
          .head = given.mtp.value_or(""),
          .norm = given.mtp_norm,
          .suffix_match = given.suffix_draft};
}

prefix_cache::Settings prefix_cache_settings(const Settings& given) {
  const std::filesystem::path cache = user_cache_folder();
  return {.checkpoints = given.prompt_cache,
          .root_tokens = given.prompt_cache_root,
          .interval_tokens = given.prompt_cache_every,
          .tail_role_token = given.tail_role_token >= 0 ? std::optional(given.tail_role_token) : std::nullopt,
          .cache_bytes = mib_in_bytes(given.conversation_cache_mib),
          .swap_slots = given.conversation_cache_slots,
          .swap_min_tokens = given.conversation_cache_min_tokens,
          .min_free_bytes = given.conversation_cache_min_free_mib * memory::mib,
          .folder = given.conversation_dir.value_or(""),
          .folder_cap_bytes = given.conversation_dir_mib * memory::mib,
          .hash_records = cache.empty() ? cache : cache / "model-hashes"};
}

}  // namespace

std::optional<uint64_t> gib_in_bytes(std::optional<double> gib) {
  return gib ? std::optional(static_cast<uint64_t>(*gib * memory::gib)) : std::nullopt;
}

engine::Options engine_options(const std::filesystem::path& model, const Settings& given) {
  engine::Options options{
      .model = model,
      .backend = plugin_name(given.backend),
      .layer_split = given.layer_split,
      .helper_device = plugin_name(given.helper_device.value_or("")),
      .plugin_dirs = given.plugin_dir,
      .plugin_options = given.plugin_options,
      .pool_workers = given.pool_workers,
      .cpu_isa = given.cpu_isa == "auto" ? "" : given.cpu_isa,
      .max_context = given.max_context,
      .rope_scaling = {given.rope_scaling == "auto" ? std::nullopt : std::optional(given.rope_scaling),
                       given.rope_scale, given.yarn_orig_ctx},
      .kv = given.kv,
      .precision = given.precision,
      .memory = planner_settings(given),
      .experts = tier_settings(model, given),
      .regrow_after_seconds = given.vram_elastic ? std::optional(given.vram_regrow_seconds) : std::nullopt,
      .ple_io = given.ple_io,
      .parallel = given.parallel,
      .reply_share = given.reply_share,
      .drafts = draft_options(given),
      .vision = {given.vision, given.mmproj.value_or(""), given.image_min_tokens, given.image_max_tokens},
      .prefix_cache = prefix_cache_settings(given)};
  for (const std::string& device : given.devices) options.devices.push_back(plugin_name(device));
  if (given.device_memory_mib.size() > 1) {
    for (const std::optional<uint32_t>& cap : given.device_memory_mib)
      options.device_caps_bytes.push_back(mib_in_bytes(cap));
  }
  return options;
}

engine::Options scoring_options(const std::filesystem::path& model, const Settings& given) {
  engine::Options options = engine_options(model, given);
  options.parallel = 1;
  options.regrow_after_seconds.reset();
  options.drafts.rows = 0;
  options.vision.is_on &= !given.image.empty();
  options.experts.profiles.learned.clear();
  return options;
}

engine::Request request_defaults(const Settings& given, const engine::Sampling& advised) {
  engine::Request request{
      .sampling = {.temperature = given.temperature.value_or(advised.temperature),
                   .top_k = given.top_k.value_or(advised.top_k),
                   .top_p = given.top_p.value_or(advised.top_p),
                   .min_p = given.min_p.value_or(advised.min_p),
                   .repetition_penalty = given.repetition_penalty.value_or(advised.repetition_penalty),
                   .repetition_window = given.repetition_window.value_or(advised.repetition_window),
                   .presence_penalty = given.presence_penalty,
                   .frequency_penalty = given.frequency_penalty,
                   .seed = given.seed},
      .max_tokens = given.max_tokens,
      .stop_strings = given.stop,
      .ignore_end_of_reply = given.ignore_eos};
  std::erase(request.stop_strings, "");
  return request;
}

chat::Thinking thinking_defaults(const Settings& given) {
  return {.effort = given.effort, .budget_tokens = given.thinking_budget};
}

std::optional<std::string> template_override(const Settings& given) {
  if (!given.chat_template) return std::nullopt;
  std::string source = read_text(*given.chat_template, memory::mib);
  try {
    const jinja::ChatTemplate checked(source);
  } catch (const jinja::TemplateError& error) {
    throw std::runtime_error(given.chat_template->string() + ": " + error.what());
  }
  return source;
}

}  // namespace strata::host
