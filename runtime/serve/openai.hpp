// OpenAI's APIs.
#pragma once

#include "runtime/serve/dialect.hpp"

namespace strata::serve::openai {

// POST /v1/completions
extern const Dialect completions;

std::string error_body(const http::Refusal& refusal);

}  // namespace strata::serve::openai
