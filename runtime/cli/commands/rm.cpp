// strata rm: deletes a model from Strata's own folder.
#include <fmt/format.h>

#include "runtime/cli/command.hpp"
#include "runtime/cli/downloading.hpp"
#include "runtime/cli/messages.hpp"
#include "runtime/library/hub/local/removal.hpp"

namespace strata::cli {

ExitCode rm_command(const Invocation& invocation) {
  const std::string name = invocation.argument.string();
  const uint64_t bytes = hub::remove_model(model_library(invocation.settings), name);
  tell_user(fmt::format("deleted {}, which frees {}", name, hub::download_size(bytes)));
  return ExitCode::success;
}

}  // namespace strata::cli
