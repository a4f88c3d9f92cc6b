// strata plan: what would go where, without loading weights.
#include "runtime/cli/engine_settings.hpp"
#include "runtime/cli/plan_view.hpp"
#include "runtime/cli/streams.hpp"
#include "runtime/engine/engine.hpp"

namespace strata::cli {

ExitCode plan_command(const Invocation& invocation) {
  const Settings& settings = invocation.settings;
  const std::vector<plan::Stage> stages = engine::make_plans(
      engine_options(invocation), gib_setting_in_bytes(settings, "host-memory-gib"), {.notice = tell_user});
  write_output(settings.flag("json") ? plan_as_json(stages) : plan_as_text(stages));
  for (const plan::Stage& stage : stages) {
    for (const std::string& warning : stage.memory.warnings) tell_user(warning);
  }
  return ExitCode::success;
}

}  // namespace strata::cli
