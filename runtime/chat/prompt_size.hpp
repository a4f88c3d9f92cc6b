// Turns down, early and cheaply, a prompt that cannot possibly fit.
#pragma once

#include "runtime/text/tokenizer.hpp"

namespace strata::chat {

// Tokenizing the largest request whole can take half a minute and over a gigabyte. This counts a long text piece by
// piece, and throws engine::ContextOverflow, with an estimate of the whole, as soon as it is far beyond the context.
void refuse_hopeless_prompt(std::string_view text, const text::Tokenizer& tokenizer, uint32_t max_context);

}  // namespace strata::chat
