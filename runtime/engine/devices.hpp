// Opens the devices that a model runs on, and plans their memory.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "runtime/engine/stage_blueprint.hpp"

namespace strata::engine {

// A stage before anything is allocated.
struct StagePlan {
  std::shared_ptr<const StageBlueprint> blueprint;
  backend::Device device;
  std::optional<backend::Device> worker;  // computes missed experts; none if there can be no misses
  std::optional<backend::Device> helper;
  plan::MemoryPlan memory;
};

// One stage for each device that the options name, or else on the best one that can run the model.
std::vector<StagePlan> plan_stages(const Blueprint& blueprint, const Observer& observer);

}  // namespace strata::engine
