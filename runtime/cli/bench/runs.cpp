#include "runtime/cli/bench/runs.hpp"

#include <algorithm>

#include "runtime/cli/bench/kernel_tally.hpp"
#include "runtime/engine/setup/speed_probe.hpp"
#include "runtime/engine/token_hook.hpp"

namespace strata::cli::bench {
namespace {

struct Run {
  engine::Result result;
  experts::Counters before;  // the first step
  experts::Counters after;

  template <class Number>
  [[nodiscard]] double gain(Number experts::Counters::*counter) const {
    return static_cast<double>(after.*counter - before.*counter);
  }
};

Run generate(
    engine::Engine& engine, std::vector<Token> prompt, uint32_t reply_tokens,
    const std::function<void()>& after_prompt = [] {}) {
  Run run;
  bool has_begun = false;
  const auto after_token = [&] {
    if (std::exchange(has_begun, true)) return;
    run.before = engine.statistics().tiers;
    after_prompt();
  };
  run.result = engine.generate({.prompt = std::move(prompt),
                                .sampling = {.temperature = 0},
                                .max_tokens = reply_tokens,
                                .ignore_end_of_reply = true,
                                .filter = std::make_shared<engine::TokenHook>(after_token)});
  run.after = engine.statistics().tiers;
  return run;
}

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

KernelTally take_times(std::span<const engine::TimedStage> stages, uint32_t context_tokens) {
  KernelTally tally(context_tokens);
  for (size_t stage = 0; stage < stages.size(); ++stage) {
    if (stages[stage].log == nullptr) continue;
    for (const backend::ProgramTimes& times : stages[stage].log->take()) tally.add(stage, times);
  }
  return tally;
}

// Kernels fetch experts as they multiply others, so the link's part of their time follows from its speed. The
// device's waits are shared out by what the host did meanwhile.
StepTime split_step(const KernelTally::Seconds& device, const Run& run) {
  using experts::Counters;
  const double link_speed = run.after.link_bytes_per_second;
  const double pcie = link_speed > 0 ? std::min(device.experts, run.gain(&Counters::fetched_bytes) / link_speed) : 0;
  const double waits = device.awaiting_results + device.awaiting_others;
  const double ssd = std::min(waits, run.gain(&Counters::file_wait_seconds));
  const double cpu = std::min({waits - ssd, device.awaiting_results, run.gain(&Counters::cpu_seconds)});
  const double host =
      run.result.decode_seconds - device.measuring - device.dense - device.experts - waits - device.drafts;
  const double steps = run.result.steps;
  return {.dense = device.dense / steps,
          .cached_experts = (device.experts - pcie) / steps,
          .pcie = pcie / steps,
          .cpu_experts = cpu / steps,
          .ssd = ssd / steps,
          .waiting = (waits - ssd - cpu) / steps,
          .drafts = device.drafts / steps,
          .host = std::max(host, 0.0) / steps};
}

}  // namespace

Speeds measure_speeds(engine::Engine& engine, Prompts& prompts, RunShape shape, uint32_t runs) {
  using engine::ExpertUses;
  using experts::Counters;
  std::vector<double> prompt_rates;
  std::vector<double> decode_rates;
  double steps = 0;
  Speeds speeds;
  for (uint32_t i = 0; i < runs; ++i) {
    const Run run = generate(engine, prompts.next(shape.prompt_tokens), shape.reply_tokens);
    const engine::Result& result = run.result;
    const auto decoded = static_cast<double>(result.tokens.size() - 1);  // the first comes with the prompt
    prompt_rates.push_back((result.prompt_tokens - result.cached_tokens) / result.prompt_seconds);
    decode_rates.push_back(decoded / result.decode_seconds);
    steps += result.steps;
    speeds.step_seconds += result.decode_seconds;
    speeds.rows_per_step += result.steps + result.drafted_tokens;
    speeds.tokens_per_step += decoded;
    for (const auto uses : {&ExpertUses::vram, &ExpertUses::ram, &ExpertUses::file, &ExpertUses::on_cpu}) {
      speeds.decode_experts.*uses += result.decode_experts.*uses;
    }
    speeds.link_bytes += run.gain(&Counters::fetched_bytes) + run.gain(&Counters::prefetched_bytes) +
                         run.gain(&Counters::promoted_bytes);
    speeds.file_bytes += run.gain(&Counters::file_read_bytes);
    speeds.cpu_bytes += run.gain(&Counters::cpu_bytes);
    speeds.cpu_seconds += run.gain(&Counters::cpu_seconds);
  }
  speeds.prompt_tokens_per_second = median(prompt_rates);
  speeds.decode_tokens_per_second = median(decode_rates);
  for (double* sum : {&speeds.step_seconds, &speeds.rows_per_step, &speeds.tokens_per_step, &speeds.link_bytes,
                      &speeds.file_bytes, &speeds.cpu_bytes, &speeds.cpu_seconds}) {
    *sum /= steps;
  }
  return speeds;
}

// The first third of the reply is not counted, since its steps are prepared anew and launched for the first time.
KernelProfile profile_kernels(engine::Engine& engine, std::span<const engine::TimedStage> stages, Prompts& prompts,
                              RunShape shape) {
  const auto is_timed = [](const engine::TimedStage& stage) { return stage.log != nullptr; };
  if (std::none_of(stages.begin(), stages.end(), is_timed)) return {};
  KernelProfile profile;
  std::vector<Token> context = prompts.next(shape.prompt_tokens);
  const uint32_t opening_tokens = shape.reply_tokens / 3;
  const Run opening = generate(engine, context, opening_tokens,
                               [&] { profile.prompt = take_times(stages, shape.prompt_tokens).groups(1); });
  context.insert(context.end(), opening.result.tokens.begin(), opening.result.tokens.end());

  const uint32_t counted_tokens = shape.reply_tokens - opening_tokens;
  const Run counted = generate(engine, context, counted_tokens, [&] { take_times(stages, 0); });
  const KernelTally tally = take_times(stages, static_cast<uint32_t>(context.size()) + counted_tokens / 2);
  profile.step = tally.groups(counted.result.steps);
  if (std::all_of(stages.begin(), stages.end(), is_timed)) profile.step_seconds = split_step(tally.seconds(), counted);
  return profile;
}

DeviceLimits measure_limits(const backend::Device& device) {
  return {device.plugin().name(), device.info().name, backend::measure_ceilings(device),
          device.is_host() ? std::nullopt : std::optional(engine::measure_link_bytes_per_second(device))};
}

}  // namespace strata::cli::bench
