// GET /metrics
#pragma once

#include <string>

#include "runtime/engine/engine.hpp"
#include "runtime/serve/generation_queue.hpp"

namespace strata::serve {

// In Prometheus's text format.
std::string metrics_page(const engine::Statistics& statistics, const GenerationQueue::Load& load);

}  // namespace strata::serve
