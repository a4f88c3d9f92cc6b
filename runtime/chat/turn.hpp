// One reply of the model: from a prompt to reasoning, text and tool calls.
#pragma once

#include <functional>
#include <optional>

#include "runtime/chat/conversation.hpp"
#include "runtime/chat/piece.hpp"
#include "runtime/engine/engine.hpp"

namespace strata::chat {

// How the template teaches the model to write a call: <function=NAME> with <parameter=KEY>s, or a JSON object.
enum class CallForm : uint8_t { xml, json };

enum class ToolChoice : uint8_t { automatic, none, required };

struct ToolRules {
  ToolChoice choice = ToolChoice::automatic;
  std::vector<std::string> only;  // the tools that may be called; empty is all
  bool allows_several_calls = true;
};

struct ReplyRules {
  bool starts_in_reasoning = false;  // the prompt ends with <think>
  std::optional<uint32_t> thinking_budget;
  CallForm call_form = CallForm::xml;
  std::vector<Tool> tools;
  ToolRules tool_rules;

  [[nodiscard]] std::vector<Tool> callable_tools() const;
};

struct Turn {
  engine::Request request;  // its stop strings and its filter apply to the text alone, not to reasoning or calls
  std::optional<ReplyRules> rules;  // without them the whole reply is text
};

enum class Ending : uint8_t { complete, calls, stop_string, cut_short };

struct Outcome {
  engine::Result result;
  Ending ending = Ending::complete;
  std::string stop_string;
  uint32_t reasoning_tokens = 0;
  std::vector<Piece> pieces;  // all that were sent, with neighbours of one kind joined

  // The reply as the next turn's history has it. Its calls have no ids.
  [[nodiscard]] Message message() const;
};

using PieceSink = std::function<void(const Piece&)>;

// `sink` is called as the engine's on_token is, and this takes that callback's place. Throws what the engine does.
Outcome generate(engine::Engine& engine, Turn turn, const PieceSink& sink);

}  // namespace strata::chat
