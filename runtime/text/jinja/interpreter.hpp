#pragma once

#include "runtime/text/jinja/syntax.hpp"

namespace strata::jinja {

// Runs a parsed template. Throws text::TemplateError.
Text interpret(const Node& program, Variables variables, Budget budget);

}  // namespace strata::jinja
