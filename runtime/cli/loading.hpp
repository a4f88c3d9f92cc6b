// Loads a model in front of the user.
#pragma once

#include <memory>

#include "runtime/cli/messages.hpp"
#include "runtime/engine/engine.hpp"

namespace strata::cli {

// Progress and the engine's notices go to `write`, which must work for as long as the engine lives.
std::unique_ptr<engine::Engine> load_engine(const engine::Options& options,
                                            const WriteDiagnostic& write = write_diagnostic);

// Says what runs where, and with how long a context.
std::string device_line(const engine::Engine& engine);

}  // namespace strata::cli
