#include "runtime/host/room_beside.hpp"

#include <algorithm>

#include "runtime/engine/setup/fit_model.hpp"
#include "runtime/memory/planner/choice.hpp"
#include "runtime/memory/planner/room.hpp"

namespace strata::host {
namespace {

// What a model reads in place lies in the page cache, which counts as free.
uint64_t page_cache_bytes(const memory::MemoryPlan& plan) {
  return (plan.shares_host_memory ? plan.dense_bytes : 0) + (plan.maps_experts ? plan.expert_bytes : 0);
}

}  // namespace

bool fits_beside(const engine::Options& options, std::span<const memory::MemoryPlan* const> others) {
  const uint32_t wanted_context = std::min(engine::LoadPlan(options).max_context, memory::least_wanted_context);
  std::vector<memory::Stage> stages;
  try {
    stages = engine::make_plans(options);
  } catch (const memory::PlanError&) {
    return false;
  }
  uint64_t ram_bytes = 0;
  uint64_t device_bytes = 0;
  for (const memory::MemoryPlan* other : others) {
    ram_bytes += page_cache_bytes(*other);
    device_bytes += other->device_bytes();
  }
  for (const memory::Stage& stage : stages) {
    if (stage.memory.placement == memory::Placement::tiered || stage.memory.max_context < wanted_context) return false;
    ram_bytes += stage.memory.host_bytes() + (stage.memory.maps_experts ? stage.memory.expert_bytes : 0);
    device_bytes += stage.memory.device_bytes();
  }
  const uint64_t free_bytes = stages.front().memory.host_available_bytes;
  return ram_bytes <= free_bytes - memory::ram_headroom_bytes(options.memory, free_bytes) &&
         device_bytes <= options.memory.device_cap_bytes.value_or(UINT64_MAX);
}

}  // namespace strata::host
