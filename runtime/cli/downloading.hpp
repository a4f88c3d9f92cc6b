// Downloads a model in front of the user, set up by the variables that Hugging Face's own tools read.
#pragma once

#include <functional>

#include "runtime/cli/command.hpp"
#include "runtime/library/hub/local/library.hpp"

namespace strata::cli {

// Its folder is empty if there is no home, and no setting names one.
hub::Library model_library(const Settings& settings);

// Returns the first shard's path. Progress and notices go to standard error. `watch` may throw, to stop.
std::filesystem::path pull_model(const hub::Name& name, const Settings& settings,
                                 const std::function<void(uint64_t done_bytes, uint64_t total_bytes)>& watch = {});

}  // namespace strata::cli
