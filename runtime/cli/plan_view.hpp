// A memory plan, for people and for programs.
#pragma once

#include <string>

#include "runtime/plan/plan.hpp"

namespace strata::cli {

// A bar each for VRAM, RAM and SSD, and the chunk and the cache at each context length.
std::string plan_as_text(const plan::MemoryPlan& plan);

std::string plan_as_json(const plan::MemoryPlan& plan);

// How much of the experts RAM holds, and whether that includes those whose slots prompts borrow.
std::string ram_coverage(const plan::MemoryPlan& plan);

}  // namespace strata::cli
