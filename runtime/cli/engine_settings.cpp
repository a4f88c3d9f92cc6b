#include "runtime/cli/engine_settings.hpp"

#include "runtime/serve/ascii.hpp"

namespace strata::cli {

engine::Options engine_options(const Invocation& invocation) {
  using engine::Handoff;
  using engine::KvFormat;
  using engine::Precision;
  const Settings& settings = invocation.settings;
  engine::Options options;
  options.model = invocation.argument;

  options.backend = ascii::lower(ascii::trim(settings.text("backend").value()));
  for (const std::string& folder : settings.texts("plugin-dir")) options.plugin_dirs.emplace_back(folder);
  options.pool_workers = settings.integer<uint32_t>("pool-workers");
  if (const std::string isa = settings.text("cpu-isa").value(); isa != "auto") options.cpu_isa = isa;
  options.pcie_frac = settings.number("pcie-frac");
  options.handoff = settings.choice<Handoff>(
      "handoff", {{"auto", Handoff::automatic}, {"mailbox", Handoff::mailbox}, {"segmented", Handoff::segmented}});
  options.precision = settings.choice<Precision>("precision", {{"fast", Precision::fast}, {"f32", Precision::f32}});

  options.max_context = settings.integer<uint32_t>("max-context");
  options.device_memory_mib = settings.integer<uint64_t>("device-memory-mib");
  options.kv = settings.choice<KvFormat>("kv", {{"fp16", KvFormat::fp16}, {"int8", KvFormat::int8}});
  options.prefill = settings.integer<uint32_t>("prefill");
  options.expert_cache = settings.integer<uint32_t>("expert-cache");
  return options;
}

engine::Request request_defaults(const Settings& settings, const engine::Sampling& model_sampling) {
  engine::Request request{.sampling = model_sampling,
                          .max_tokens = settings.integer<uint32_t>("max-tokens"),
                          .stop_strings = settings.texts("stop"),
                          .ignore_end_of_reply = settings.flag("ignore-eos")};
  std::erase(request.stop_strings, "");
  engine::Sampling& sampling = request.sampling;
  const auto take = [&](std::string_view name, float& value) { value = settings.number<float>(name).value_or(value); };
  take("temperature", sampling.temperature);
  take("top-p", sampling.top_p);
  take("min-p", sampling.min_p);
  take("repetition-penalty", sampling.repetition_penalty);
  take("presence-penalty", sampling.presence_penalty);
  take("frequency-penalty", sampling.frequency_penalty);
  sampling.top_k = settings.integer<uint32_t>("top-k").value_or(sampling.top_k);
  sampling.repetition_window = settings.integer<uint32_t>("repetition-window").value_or(sampling.repetition_window);
  sampling.seed = settings.integer<uint64_t>("seed");
  return request;
}

}  // namespace strata::cli
