// Loads a model in front of the user.
#pragma once

#include <memory>

#include "runtime/engine/engine.hpp"

namespace strata::cli {

// Progress and the engine's notices go to standard error.
std::unique_ptr<engine::Engine> load_engine(const engine::Options& options);

// Says what runs where, and with how long a context.
std::string device_line(const engine::Engine& engine);

}  // namespace strata::cli
