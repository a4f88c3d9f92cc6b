// Opens the devices that a model runs on, and plans their memory.
#pragma once

#include <optional>

#include "runtime/engine/blueprint.hpp"

namespace strata::engine {

// A stage before anything is allocated.
struct StagePlan {
  backend::Device device;
  std::optional<backend::Device> worker;  // computes missed experts; none if there can be no misses
  FixedLayout fixed;
  plan::MemoryPlan memory;
};

// Takes the best device that the options allow and that can run the model.
StagePlan plan_stage(const Blueprint& blueprint, const Observer& observer);

}  // namespace strata::engine
