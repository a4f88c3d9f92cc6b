// The form that a request demands of its answer.
#pragma once

#include <memory>

#include "runtime/text/json_grammar.hpp"

namespace strata::engine {

// The answer is one JSON document, and the reply ends with it. Reasoning, which ends at </think>, is free.
struct AnswerFormat {
  std::shared_ptr<const text::JsonGrammar> grammar;  // null for any text
  bool starts_in_reasoning = false;                  // the prompt ends inside <think>
  bool may_open_reasoning = false;                   // the reply may begin with <think>
  bool may_call_tools = false;                       // <tool_call> may stand for the answer, and frees the rest
};

}  // namespace strata::engine
