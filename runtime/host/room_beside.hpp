// Whether a further model can be loaded beside those that are.
#pragma once

#include <span>

#include "runtime/engine/engine.hpp"

namespace strata::host {

// True only if it would lose nothing by them: all its weights stay where they are fastest, and it gets a useful
// context. Throws if the model cannot be run at all.
bool fits_beside(const engine::Options& options, std::span<const memory::MemoryPlan* const> others);

}  // namespace strata::host
