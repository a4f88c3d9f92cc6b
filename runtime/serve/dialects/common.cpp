#include "runtime/serve/dialects/common.hpp"

#include <fmt/format.h>

#include <map>
#include <random>
#include <utility>

#include "runtime/chat/prompt/prompt_size.hpp"
#include "runtime/serve/reading/constraints.hpp"
#include "runtime/serve/reading/unread_fields.hpp"

namespace strata::serve {
namespace {

void check_tool_choice(const ChatRequest& asked) {
  const std::vector<chat::Tool>& tools = asked.conversation.tools;
  if (asked.tool_rules.choice == chat::ToolChoice::required && tools.empty()) {
    throw bad_field("tool_choice", "requires a call, but there are no tools");
  }
  for (const std::string& name : asked.tool_rules.only) {
    if (std::none_of(tools.begin(), tools.end(), [&](const chat::Tool& tool) { return tool.name == name; })) {
      throw bad_field("tool_choice", fmt::format("names {}, which is not among the tools", name));
    }
  }
}

}  // namespace

chat::Role read_role(const Fields& message) {
  using enum chat::Role;
  static const std::map<std::string, chat::Role> roles{{"system", system}, {"developer", system},
                                                       {"user", user},     {"assistant", assistant},
                                                       {"tool", tool},     {"function", tool}};
  return meaning_of(message, "role", roles);
}

void add_tool(std::vector<chat::Tool>& tools, chat::Tool tool) {
  constexpr size_t most_tools = 1024;
  constexpr size_t longest_name = 256;
  if (tools.size() == most_tools) throw bad_field("tools", fmt::format("may have at most {} entries", most_tools));
  if (tool.name.empty() || tool.name.size() > longest_name ||
      tool.name.find_first_of("<>\"\\\n") != std::string::npos) {
    throw bad_field("tools",
                    fmt::format("has a name that no call could spell, in entry {}; use 1 to {} letters, digits, "
                                "dots, dashes or underscores",
                                tools.size(), longest_name));
  }
  tools.push_back(std::move(tool));
}

chat::Message& ChatRequest::add_message(chat::Message message) {
  constexpr size_t always_counted_exactly = 8192;
  constexpr size_t usual_bytes_per_token = 4;
  const size_t count = conversation.messages.size();
  const size_t least_tokens = count * chat::least_tokens_per_part;
  if (count > always_counted_exactly && least_tokens > max_context_) {
    throw engine::ContextOverflow(std::max(least_tokens, body_bytes_ / usual_bytes_per_token), max_context_);
  }
  if (content.images) image_fault = content.images->take_fault();
  if (message.role != chat::Role::user) image_fault.reset();
  return conversation.messages.emplace_back(std::move(message));
}

void ChatRequest::continue_last_message() {
  std::vector<chat::Message>& messages = conversation.messages;
  conversation.reply_start = std::exchange(messages.back().content, {});
  if (messages.back().reasoning.empty()) messages.pop_back();
}

bool ChatRequest::ends_with_assistant_text() const {
  const std::vector<chat::Message>& messages = conversation.messages;
  return !messages.empty() && messages.back().role == chat::Role::assistant && messages.back().calls.empty();
}

Call make_call(ChatRequest asked, const Fields& fields, const Fields& format, const ServedModel& model) {
  check_tool_choice(asked);
  if (asked.image_fault) throw http::Refusal(*asked.image_fault);
  if (std::optional<RequestImages>& carried = asked.content.images) {
    asked.conversation.images = std::move(carried->images);
    asked.warnings.insert(carried->warnings().begin(), carried->warnings().end());
  }
  const bool continues = fields.flag("continue_final_message") == true;
  if (continues && asked.conversation.reply_start.empty()) {
    if (!asked.ends_with_assistant_text())
      throw bad_field("continue_final_message", "needs a last message that is the assistant's, without calls");
    asked.continue_last_message();
  }
  if (fields.flag("add_generation_prompt") == false && !continues)
    throw bad_field("add_generation_prompt", "can be false only with continue_final_message");

  grammar::Shortfall shortfall;
  Call call{.warnings = std::move(asked.warnings)};
  std::optional<grammar::Grammar> answer_grammar = read_answer_grammar(fields, format, model, shortfall);
  chat::Turn& turn =
      call.turns.emplace_back(model.format.next_turn(std::move(asked.conversation), std::move(asked.request)));
  turn.answer_grammar = std::move(answer_grammar);
  try {
    shortfall.add(model.format.apply_tool_rules(std::move(asked.tool_rules), turn.rules.value()));
  } catch (const std::invalid_argument& fault) {
    throw bad_field("tools", fmt::format("cannot be enforced: {}", fault.what()));
  }
  call.warnings.insert(shortfall.describe());
  if (asked.content.has_left_out()) {
    call.warnings.insert("the model got a note in place of content that it cannot read");
    call.warnings.insert(model.blindness);
  }
  return call;
}

Call with_writer(Call call, std::unique_ptr<ReplyWriter> writer, const Fields& fields) {
  call.writer = std::move(writer);
  call.warnings.insert(describe_unread_fields(fields));
  call.warnings.erase("");
  return call;
}

std::string unique_id(std::string_view prefix) {
  std::random_device random;
  return fmt::format("{}{:08x}{:08x}{:08x}", prefix, random(), random(), random());
}

std::string data_event(std::string_view data) { return fmt::format("data: {}\n\n", data); }

std::string typed_event(const Json& event) {
  return fmt::format("event: {}\n{}", event.at("type").get_ref<const std::string&>(), data_event(to_text(event)));
}

}  // namespace strata::serve
