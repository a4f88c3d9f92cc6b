// A model's chat format: its template, and what that template expects of a conversation.
#pragma once

#include <memory>

#include "runtime/chat/turn.hpp"
#include "runtime/engine/engine.hpp"
#include "runtime/grammar/schema/schema.hpp"

namespace strata::chat {

// Immutable, so any thread may use it. The engine must outlive it.
class Format {
 public:
  // `template_source` replaces the model file's template, and throws if it is faulty. A fault in the file's own is
  // thrown only by `next_turn`, so that the model can still complete raw prompts.
  explicit Format(const engine::Engine& engine, const std::optional<std::string>& template_source = {});
  ~Format();

  // The assistant's next turn: `defaults` with the prompt, and the rules that follow from the template. Control tokens
  // come only from the template. Throws engine::InvalidRequest if that refuses the conversation.
  [[nodiscard]] Turn next_turn(Conversation conversation, engine::Request defaults) const;

  // Sets the turn's rules for calls, and the grammar that they need. A call that is required is strict.
  // Throws std::invalid_argument if that cannot be compiled.
  grammar::Shortfall apply_tool_rules(ToolRules tool_rules, ReplyRules& rules) const;

  [[nodiscard]] const grammar::Compiler& grammars() const;

 private:
  struct Parts;
  std::unique_ptr<const Parts> parts_;
};

// One line of JSON, in the shape in which templates list tools.
std::string describe_tool(const Tool& tool);

}  // namespace strata::chat
