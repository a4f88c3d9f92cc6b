// What --stats prints.
#pragma once

#include <string>

#include "runtime/engine/request.hpp"

namespace strata::cli {

// Lines of counts, speeds and hit rates. They hold none of the reply's or the prompt's text.
std::string reply_statistics(const engine::Result& result);

}  // namespace strata::cli
