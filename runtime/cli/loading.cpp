#include "runtime/cli/loading.hpp"

#include <fmt/format.h>

#include "runtime/cli/planning/plan_view.hpp"
#include "runtime/cli/progress.hpp"

namespace strata::cli {

std::unique_ptr<engine::Engine> load_engine(const engine::Options& options, const WriteDiagnostic& write) {
  const auto progress = std::make_shared<Progress>(write);  // shared, since the engine keeps its observer
  const engine::Observer observer{
      .progress = [progress](std::string_view phase, uint64_t done,
                             uint64_t total) { progress->show(fmt::format("loading {}", phase), done, total); },
      .notice =
          [progress, write](const std::string& message) {
            progress->clear();
            write(line_for_user(message));
          }};
  auto engine = std::make_unique<engine::Engine>(options, observer);
  progress->clear();
  std::vector<memory::Stage> stages;
  bool is_rationed = false;
  for (const memory::MemoryPlan* plan : engine->plans()) {
    stages.push_back({.memory = *plan});
    is_rationed |= plan->reads_files || (plan->ram_expert_bytes > 0 && plan->ram_expert_bytes < plan->expert_bytes);
  }
  if (is_rationed) write(line_for_user(ram_coverage(stages)));
  return engine;
}

std::string device_line(const engine::Engine& engine) {
  const engine::Description& model = engine.description();
  return fmt::format("{} on {} ({}), with a context of {} tokens", model.architecture, model.backend, model.device_name,
                     model.max_context);
}

}  // namespace strata::cli
