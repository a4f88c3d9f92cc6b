#include "runtime/serve/reading/thinking.hpp"

#include <map>

namespace strata::serve {
namespace {

using chat::Effort;

std::optional<Effort> read_effort(const Fields& fields, const std::string& name) {
  using enum Effort;
  static const std::map<std::string, Effort> efforts{{"none", off},  {"minimal", low}, {"low", low}, {"medium", medium},
                                                     {"high", high}, {"xhigh", high},  {"max", high}};
  return fields.has(name) ? std::optional(meaning_of(fields, name, efforts)) : std::nullopt;
}

// A field that some clients send as a flag or a word, and others as an object.
Fields options_of(const Fields& request, const std::string& name) {
  const JsonView value = request.find(name).value_or(JsonView());
  return value.kind() == JsonView::Kind::boolean ? Fields(JsonView()) : request.object(name);
}

std::optional<bool> as_flag(const Fields& request, const std::string& name) {
  return request.find(name).value_or(JsonView()).kind() == JsonView::Kind::boolean ? request.flag(name) : std::nullopt;
}

}  // namespace

void read_thinking(const Fields& request, bool is_opt_in, chat::Conversation& conversation) {
  constexpr size_t most_variable_values = 10'000;  // the template may not print them, so the context is no limit
  conversation.template_variables = request.json("chat_template_kwargs", most_variable_values).value_or("");
  const Fields variables = request.object("chat_template_kwargs");
  const Fields reasoning = options_of(request, "reasoning");
  const Fields wish = options_of(request, "thinking");
  const std::optional<std::string> type = wish.text("type");

  std::optional<bool> is_on;  // any switch that is off wins
  for (const std::optional<bool> one :
       {variables.flag("enable_thinking"), request.flag("enable_thinking"), reasoning.flag("enabled"),
        as_flag(request, "reasoning"), as_flag(request, "thinking"), as_flag(request, "think"),
        type ? std::optional(type != "disabled") : std::nullopt}) {
    if (one) is_on = *one && is_on.value_or(true);
  }
  chat::Thinking& thinking = conversation.thinking;
  if (is_on == true && thinking.effort == Effort::off) thinking.effort = Effort::standard;
  if (!is_on && is_opt_in && thinking.effort == Effort::standard) thinking.effort = Effort::off;
  for (const std::optional<Effort> effort :
       {read_effort(variables, "reasoning_effort"),
        request.is_text("think") ? read_effort(request, "think") : std::nullopt, read_effort(reasoning, "effort"),
        read_effort(request.object("output_config"), "effort"), read_effort(request, "reasoning_effort")}) {
    thinking.effort = effort.value_or(thinking.effort);
  }
  if (is_on == false) thinking.effort = Effort::off;
  for (const std::optional<uint32_t> budget :
       {reasoning.count("max_tokens"), wish.count("budget_tokens"), request.count("thinking_token_budget"),
        request.count("thinking_budget")}) {
    if (budget) thinking.budget_tokens = budget;
  }
}

}  // namespace strata::serve
