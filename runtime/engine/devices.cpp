#include "runtime/engine/devices.hpp"

#include <algorithm>

#include "runtime/backend/registry.hpp"
#include "runtime/engine/engine.hpp"
#include "runtime/platform/machine.hpp"

namespace strata::engine {
namespace {

constexpr const char* worker_backend = "cpu";
constexpr uint32_t max_default_threads = 32;

// What a plan for an absent card assumes that its driver takes.
constexpr uint64_t assumed_overhead_bytes = 512 * plan::mib;

backend::DeviceRequest device_request(const Options& options, uint32_t default_threads) {
  backend::DeviceRequest request{options.backend, options.plugin_dirs, options.plugin_options, {}};
  backend::PluginOptions& cpu = request.options[worker_backend];
  cpu.try_emplace("threads", std::to_string(std::clamp(default_threads, 1U, max_default_threads)));
  if (options.pool_workers) cpu["threads"] = std::to_string(*options.pool_workers);
  if (!options.cpu_isa.empty()) cpu["isa"] = options.cpu_isa;
  return request;
}

// The plugin whose workspaces count for a card that this machine lacks: one that loads but has no usable device, and
// failing that the best there is. None if a real card works, or the user named the host's backend.
std::optional<backend::Plugin> plugin_for_absent_card(const Options& options) {
  const auto candidates = backend::find_candidates(options.plugin_dirs, options.backend);
  if (candidates.empty()) return std::nullopt;
  const backend::Candidate& best = candidates.front();
  if (best.passed_over.empty() && (!best.is_host || options.backend != "auto")) return std::nullopt;
  for (const backend::Candidate& candidate : candidates) {
    if (candidate.plugin && !candidate.is_host) return candidate.plugin;
  }
  return best.plugin;
}

backend::Device open_main_device(const Blueprint& blueprint, const Observer& observer) {
  backend::DeviceRequest request = device_request(blueprint.options, usable_core_count());
  request.requirements = blueprint.requirements();
  return backend::open_best_device(request, observer.notice);
}

std::optional<backend::Device> open_worker(const Blueprint& blueprint, const backend::Device& main,
                                           const plan::MemoryPlan& plan) {
  if (plan.placement != plan::Placement::tiered) return std::nullopt;
  if (main.plugin().name() == worker_backend) return main;
  // One core is left to the thread that drives the main device.
  backend::DeviceRequest request = device_request(blueprint.options, usable_core_count() - 1);
  request.backend = worker_backend;
  request.requirements.ops = {STRATA_OP_EXPERTS};
  for (const plan::ExpertFormats& formats : plan.experts.layers) {
    request.requirements.types.insert({formats.gate_up, formats.down});
  }
  return backend::open_best_device(request);
}

}  // namespace

StagePlan plan_stage(const Blueprint& blueprint, const Observer& observer) {
  const backend::Device device = open_main_device(blueprint, observer);
  const FixedLayout fixed = blueprint.fixed_layout(device.plugin());
  const plan::MemoryPlan memory = blueprint.plan(device.plugin(), fixed, blueprint.measure(device));
  for (const std::string& warning : memory.warnings) {
    if (observer.notice) observer.notice(warning);
  }
  return {device, open_worker(blueprint, device, memory), fixed, memory};
}

plan::MemoryPlan make_plan(const Options& options, std::optional<uint64_t> host_memory_bytes,
                           const Observer& observer) {
  const Blueprint blueprint(options);
  const std::optional<uint64_t> cap_bytes = options.memory.device_cap_bytes;
  std::optional<backend::Plugin> plugin = cap_bytes ? plugin_for_absent_card(options) : std::nullopt;
  plan::Machine machine;
  if (plugin && cap_bytes) {
    machine = {.device_free_bytes = *cap_bytes + options.memory.device_reserve_bytes,
               .overhead_bytes = assumed_overhead_bytes,
               .host_available_bytes = available_host_bytes()};
  } else {
    const backend::Device device = open_main_device(blueprint, observer);
    plugin = device.plugin();
    machine = blueprint.measure(device);
  }
  machine.host_available_bytes = host_memory_bytes.value_or(machine.host_available_bytes);
  return blueprint.plan(*plugin, blueprint.fixed_layout(*plugin), machine);
}

}  // namespace strata::engine
