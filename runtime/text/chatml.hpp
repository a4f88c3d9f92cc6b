// Conversations in the plain ChatML form.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "runtime/text/tokenizer.hpp"

namespace strata::text {

struct ChatTurn {
  std::string role;  // "system", "user" or "assistant"
  std::string content;
};

// Whether the vocabulary has <|im_start|> and <|im_end|>.
bool supports_chatml(const Tokenizer& tokenizer);

// The turns, then the opening of the assistant's reply. Special tokens spelled inside a turn stay text.
// Throws std::invalid_argument unless `supports_chatml`.
std::vector<Token> chatml_prompt(const Tokenizer& tokenizer, std::span<const ChatTurn> turns);

}  // namespace strata::text
