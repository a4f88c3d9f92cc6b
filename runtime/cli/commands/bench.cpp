// strata bench: a model's speeds on this machine, and where the time goes.
#include <fmt/format.h>

#include "runtime/cli/bench/report.hpp"
#include "runtime/cli/bench/runs.hpp"
#include "runtime/cli/command.hpp"
#include "runtime/cli/loading.hpp"
#include "runtime/cli/messages.hpp"
#include "runtime/cli/progress.hpp"
#include "runtime/host/engine_options.hpp"

namespace strata::cli {
namespace {

bench::Findings cases_to_measure(const Settings& settings, const engine::Description& model) {
  constexpr uint32_t usual_prompt_tokens = 1024;
  constexpr uint32_t usual_reply_tokens = 256;
  bench::Findings findings{.architecture = model.architecture,
                           .reply_tokens = settings.reply_tokens.value_or(
                               std::clamp(model.max_context / 4, bench::fewest_reply_tokens, usual_reply_tokens)),
                           .runs = settings.runs};
  for (const std::optional<uint32_t>& length : settings.prompt_tokens) {
    const uint32_t tokens = length.value_or(std::min(usual_prompt_tokens, model.max_context / 2));
    if (tokens + findings.reply_tokens > model.max_context) {
      throw UsageError(
          fmt::format("a prompt of {} tokens and a reply of {} do not fit the context of {}; raise --max-context, or "
                      "lower --prompt-tokens or --reply-tokens",
                      tokens, findings.reply_tokens, model.max_context));
    }
    findings.cases.push_back({.prompt_tokens = tokens});
  }
  return findings;
}

// Timing the kernels slows them for good, so all speeds come first.
std::vector<engine::TimedStage> measure_cases(engine::Engine& engine, bench::Prompts prompts,
                                              bench::Findings& findings) {
  Progress progress;
  size_t done = 0;
  const auto begin = [&](const bench::Case& one) {
    progress.show("measuring", done++, 2 * findings.cases.size() + 1);
    return bench::RunShape{one.prompt_tokens, findings.reply_tokens};
  };
  bench::measure_speeds(engine, prompts, begin(findings.cases.front()), 1);  // which prepares programs and loads code
  for (bench::Case& one : findings.cases)
    one.speeds = bench::measure_speeds(engine, prompts, begin(one), findings.runs);
  std::vector<engine::TimedStage> stages = engine.start_timing();
  for (bench::Case& one : findings.cases) one.profile = bench::profile_kernels(engine, stages, prompts, begin(one));
  return stages;
}

void measure_devices(std::span<const engine::TimedStage> stages, bench::Findings& findings) {
  std::optional<backend::Device> worker;
  for (const engine::TimedStage& stage : stages) {
    findings.stages.push_back(bench::measure_limits(stage.device));
    if (stage.worker && *stage.worker != stage.device) worker = stage.worker;
  }
  if (worker) findings.worker = bench::measure_limits(*worker);
}

}  // namespace

ExitCode bench_command(const Invocation& invocation) {
  const Settings& settings = invocation.settings;
  const std::optional<std::string> text = text_or_file("prompt", settings.prompt, settings.prompt_file);
  engine::Options options = host::engine_options(invocation.argument, invocation.settings);
  options.experts.profiles.learned.clear();  // so that one measurement does not help the next
  std::unique_ptr<engine::Engine> engine = load_engine(options);
  bench::Findings findings = cases_to_measure(settings, engine->description());
  const std::vector<engine::TimedStage> stages = measure_cases(*engine, {*engine, text}, findings);
  engine.reset();  // the ceilings need its memory
  measure_devices(stages, findings);
  write_output(settings.json ? bench::report_as_json(findings) : printable(bench::report_as_text(findings)));
  return ExitCode::success;
}

}  // namespace strata::cli
