// POST /v1/messages
#include <fmt/format.h>

#include <map>

#include "runtime/serve/dialects/anthropic_writer.hpp"

namespace strata::serve::anthropic {
namespace {

// Claude Code opens its system text with a line that changes between requests, which would defeat all reuse.
std::string without_billing_line(std::string text) {
  if (text.starts_with("x-anthropic-billing-header:")) text.erase(0, text.find_first_not_of('\n', text.find('\n')));
  return text;
}

// Hosted tools have no schema, and are left out.
std::vector<chat::Tool> read_tools(const Fields& fields) {
  std::vector<chat::Tool> tools;
  for (const Fields& tool : fields.objects("tools")) {
    if (tool.text("type").value_or("custom") != "custom") continue;
    add_tool(tools, {.name = tool.required_text("name"),
                     .description = tool.text("description").value_or(""),
                     .parameters = tool.json("input_schema").value_or(""),
                     .is_deferred = tool.flag("defer_loading").value_or(false)});
  }
  return tools;
}

class MessageReader {
 public:
  explicit MessageReader(chat::Conversation& conversation) : messages_(conversation.messages) {
    for (const chat::Tool& tool : conversation.tools) tools_[tool.name] = &tool;
  }

  // The results of calls stand in a user's message, and become messages of their own before it.
  void read(const Fields& fields) {
    chat::Message message{.role = read_role(fields)};
    const size_t count_before = messages_.size();
    if (fields.is_text("content")) {
      message.content = fields.required_text("content");
    } else {
      for (const Fields& block : fields.objects("content")) read_block(block, message);
    }
    if (messages_.size() == count_before || !message.content.empty()) messages_.push_back(std::move(message));
  }

 private:
  void read_block(const Fields& block, chat::Message& message) {
    const std::optional<std::string> type = block.text("type");
    if (type == "thinking") {
      add_paragraph(message.reasoning, block.text("thinking").value_or(""));
    } else if (type == "tool_use") {
      message.calls.push_back(
          {block.text("id").value_or(""), block.required_text("name"), block.json("input").value_or("")});
    } else if (type == "tool_result") {
      messages_.push_back(
          {.role = chat::Role::tool, .content = result_text(block), .call_id = block.text("tool_use_id").value_or("")});
    } else {
      add_paragraph(message.content, read_part_text(block));
    }
  }

  // A deferred tool is described where it is referred to, so that the system turn stays as it was.
  std::string result_text(const Fields& result) {
    if (result.is_text("content")) return result.required_text("content");
    std::string text;
    for (const Fields& part : result.objects("content")) {
      add_paragraph(text, part.text("type") == "tool_reference" ? describe(part.required_text("tool_name"))
                                                                : read_part_text(part));
    }
    return text;
  }

  // In full only the first time, so that references cannot multiply the request's size.
  std::string describe(const std::string& name) {
    const auto tool = tools_.extract(name);
    return tool ? chat::describe_tool(*tool.mapped()) : name;
  }

  std::vector<chat::Message>& messages_;
  std::map<std::string, const chat::Tool*> tools_;
};

// In this API the model thinks only when it is asked to.
void read_thinking(const Fields& fields, chat::Thinking& thinking) {
  const Fields wish = fields.object("thinking");
  const std::optional<std::string> type = wish.text("type");
  const std::optional<chat::Effort> effort = read_effort(fields.object("output_config"), "effort");
  if (type && thinking.effort == chat::Effort::off) thinking.effort = chat::Effort::standard;
  if (!type && thinking.effort == chat::Effort::standard) thinking.effort = chat::Effort::off;
  thinking.effort = type == "disabled" ? chat::Effort::off : effort.value_or(thinking.effort);
  if (const auto budget = wish.count("budget_tokens")) thinking.budget_tokens = budget;
}

chat::ToolRules read_tool_rules(const Fields& choice) {
  chat::ToolRules rules{.allows_several_calls = choice.flag("disable_parallel_tool_use") != true};
  const std::string type = choice.text("type").value_or("auto");
  if (type == "tool") rules.only = {choice.required_text("name")};
  if (type == "tool" || type == "any") {
    rules.choice = chat::ToolChoice::required;
  } else if (type == "none") {
    rules.choice = chat::ToolChoice::none;
  } else if (type != "auto") {
    throw bad_field(choice.path("type"), "must be auto, any, tool or none");
  }
  return rules;
}

Call read_messages(const std::string& body, const ServedModel& model) {
  const Json document = parse_request_body(body);
  const Fields fields(document);
  ChatRequest asked(model, read_request(fields, model, "max_tokens", "stop_sequences"));
  chat::Conversation& conversation = asked.conversation;
  std::vector<chat::Message>& messages = conversation.messages;
  conversation.tools = read_tools(fields);
  const std::string system = without_billing_line(read_content(fields, "system"));
  if (!system.empty()) messages.push_back({chat::Role::system, system});

  const std::vector<Fields> listed = fields.objects("messages");
  if (listed.empty()) throw fields.missing("messages");
  MessageReader reader(conversation);
  for (const Fields& message : listed) reader.read(message);
  if (messages.back().role == chat::Role::assistant && messages.back().calls.empty()) {
    conversation.reply_start = std::move(messages.back().content);
    messages.pop_back();
  }

  read_thinking(fields, conversation.thinking);
  asked.tool_rules = read_tool_rules(fields.object("tool_choice"));
  asked.answer_schema =
      read_answer_schema(fields.find("output_format") != nullptr ? fields.object("output_format")
                                                                 : fields.object("output_config").object("format"));
  Call call = make_call(std::move(asked), model);
  call.writer = message_writer(fields, model);
  return call;
}

http::Refusal overflow_refusal(const engine::ContextOverflow& overflow) {
  return {400, "context_length_exceeded",
          fmt::format("prompt is too long: {} tokens > {} maximum", overflow.prompt_tokens, overflow.max_context)};
}

}  // namespace

const Dialect messages{.read = read_messages, .overflow = overflow_refusal, .error_body = error_body};

}  // namespace strata::serve::anthropic
