// strata doctor: checks this PC, and prints a report for a bug tracker.
#include <fmt/format.h>

#include "runtime/backend/self_test.hpp"
#include "runtime/cli/doctor/checks.hpp"
#include "runtime/cli/downloading.hpp"
#include "runtime/cli/messages.hpp"
#include "runtime/host/engine_options.hpp"
#include "runtime/platform/environment.hpp"
#include "runtime/platform/machine.hpp"

namespace strata::cli {
namespace {

// A check that fails is a finding, and the others go on.
template <class Check>
void attempt(Report& report, std::string_view subject, const Check& check) {
  try {
    check();
  } catch (const std::exception& failure) {
    report.advise(fmt::format("{} could not be checked: {}.", subject, failure.what()));
  }
}

void check_device(const backend::Candidate& candidate, const Settings& settings, Report& report) {
  report.add(candidate.is_host ? "Processor" : "Card", candidate.device_name);
  const auto failure = backend::run_self_test(candidate.plugin_path, candidate.index.value());
  report.add("  self-test", failure ? "FAILED: " + failure->cause : "passed");
  if (failure)
    return report.fail(fmt::format("{} fails its self-test. Update its driver, undo any overclocking, and report this.",
                                   candidate.device_name));
  const auto options = settings.plugin_options.find(candidate.backend);
  const backend::Device device(candidate.plugin.value(), candidate.index.value(),
                               options != settings.plugin_options.end() ? options->second : backend::PluginOptions());
  candidate.is_host ? check_ram_speed(device, report) : check_card(device, report);
}

}  // namespace

ExitCode doctor_command(const Invocation& invocation) {
  const Settings& settings = invocation.settings;
  const engine::Options options = host::engine_options({}, settings);
  const hub::Library library = model_library(settings);
  const std::vector<backend::Candidate> candidates = backend::find_candidates(options.plugin_dirs, options.backend);
  Report report;
  report.hide(with_home("~/").parent_path(), "~");
  report.hide(library.folder(), "<models>");
  for (const hub::LocalModel& model : library.models()) report.hide(model.path, "<model>");
  for (const backend::Candidate& candidate : candidates)
    report.hide(std::filesystem::absolute(candidate.plugin_path).parent_path(), "<plugins>");

  report.add("Strata", STRATA_VERSION);
  report.add("System", operating_system());
  check_plugins(candidates, report);
  for (const backend::Candidate& candidate : candidates) {
    if (candidate.passed_over.empty())
      attempt(report, candidate.device_name, [&] { check_device(candidate, settings, report); });
  }
  check_ram_size(report);
  attempt(report, "The disk", [&] { check_disk(library, report); });
  write_output(printable(report.text()));
  return report.has_failure() ? ExitCode::failure : ExitCode::success;
}

}  // namespace strata::cli
