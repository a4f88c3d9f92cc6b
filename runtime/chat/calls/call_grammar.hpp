// What a syntax writes the grammar of its calls with.
#pragma once

#include <functional>

#include "runtime/chat/conversation.hpp"
#include "runtime/grammar/schema/schema_writer.hpp"

namespace strata::chat {

class CallGrammar {
 public:
  using WriteObject =
      std::function<std::string(grammar::SchemaWriter&, const grammar::Schema&, grammar::Schema::ShapeId)>;

  CallGrammar(std::span<const Tool> callable, bool several) : tools(callable), allows_several_calls(several) {}

  // Any of the objects that a tool takes, as `write` spells each. One that is not strict takes all.
  std::string arguments(const Tool& tool, const WriteObject& write);
  std::string json_arguments(const Tool& tool);

  const std::span<const Tool> tools;
  const bool allows_several_calls;
  grammar::Ebnf ebnf;
  grammar::Shortfall shortfall;

 private:
  size_t work_ = 0;
  std::string any_arguments_;
};

}  // namespace strata::chat
