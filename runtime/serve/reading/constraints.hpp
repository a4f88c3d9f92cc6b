// The fields that give an answer its form, under the names of OpenAI, Anthropic, vLLM, SGLang and llama.cpp.
#pragma once

#include "runtime/serve/dialect.hpp"
#include "runtime/serve/reading/fields.hpp"

namespace strata::serve {

// `format` is the API's own field, such as response_format. Adds what is not enforced to `shortfall`.
std::optional<grammar::Grammar> read_answer_grammar(const Fields& request, const Fields& format,
                                                    const ServedModel& model, grammar::Shortfall& shortfall);

}  // namespace strata::serve
