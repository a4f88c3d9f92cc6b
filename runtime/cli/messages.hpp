// Text for the user's terminal.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "runtime/platform/console/standard_streams.hpp"

namespace strata::cli {

// write_diagnostic, or what takes its place.
using WriteDiagnostic = std::function<void(std::string_view)>;

// "strata: MESSAGE" and a line end.
std::string line_for_user(std::string_view message);
// That line, on standard error.
void tell_user(std::string_view message);

// `text` without the control characters that a terminal would obey, but for line ends and tabs.
std::string printable(std::string_view text);

// `text` on one line, as TOML writes a string.
std::string in_quotes(std::string_view text);

}  // namespace strata::cli
