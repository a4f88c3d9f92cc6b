// POST /v1/chat/completions
#include "runtime/serve/dialects/openai.hpp"

namespace strata::serve::openai {
namespace {

chat::Message read_chat_message(const Fields& fields) {
  chat::Message message{
      .role = read_role(fields),
      .content = read_content(fields, "content"),
      .reasoning = fields.text(fields.is_text("reasoning") ? "reasoning" : "reasoning_content").value_or(""),
      .call_id = fields.text("tool_call_id").value_or("")};
  for (const Fields& call : fields.objects("tool_calls")) {
    const Fields function = call.object("function");
    const auto arguments = function.is_text("arguments") ? function.text("arguments") : function.json("arguments");
    message.calls.push_back({call.text("id").value_or(""), function.required_text("name"), arguments.value_or("")});
  }
  return message;
}

void read_chat_thinking(const Fields& fields, chat::Conversation& conversation) {
  chat::Thinking& thinking = conversation.thinking;
  const Fields variables = fields.object("chat_template_kwargs");
  conversation.template_variables = fields.json("chat_template_kwargs").value_or("");
  const std::optional<bool> is_on = variables.flag("enable_thinking");
  if (is_on == true && thinking.effort == chat::Effort::off) thinking.effort = chat::Effort::standard;
  thinking.effort = read_effort(variables, "reasoning_effort").value_or(thinking.effort);
  thinking.effort = read_effort(fields, "reasoning_effort").value_or(thinking.effort);
  if (is_on == false) thinking.effort = chat::Effort::off;
  if (const auto budget = fields.count("thinking_budget")) thinking.budget_tokens = budget;
}

Json call_entry(const std::string& name, const std::string& arguments) {
  return {{"id", unique_id("call_")}, {"type", "function"}, {"function", {{"name", name}, {"arguments", arguments}}}};
}

class ChatWriter final : public ChoiceWriter {
 public:
  ChatWriter(const Fields& fields, const ServedModel& model)
      : ChoiceWriter(fields, model, "chatcmpl-",
                     fields.flag("stream") == true ? "chat.completion.chunk" : "chat.completion"),
        tokenizer_(model.tokenizer) {}

  std::string start(const StartEvent& /*event*/) override { return delta({{"role", "assistant"}, {"content", ""}}); }

  void note(const engine::TokenLogprobs& logprobs) override {
    unsent_logprobs()["content"].push_back(logprobs_entry(logprobs, tokenizer_));
  }

  std::string piece(const chat::Piece& piece) override {
    switch (piece.kind) {
      case chat::Piece::Kind::reasoning: return delta({{"reasoning_content", piece.text}});
      case chat::Piece::Kind::text: return delta({{"content", piece.text}});
      case chat::Piece::Kind::call_start: return call_delta(call_entry(piece.text, ""));
      case chat::Piece::Kind::call_arguments: return call_delta({{"function", {{"arguments", piece.text}}}});
      case chat::Piece::Kind::call_end: ++call_index_;
    }
    return {};
  }

 private:
  std::string delta(const Json& change) { return chunk({{"delta", change}}); }

  std::string call_delta(Json call) {
    call["index"] = call_index_;
    return delta({{"tool_calls", Json::array({call})}});
  }

  Json last_choice(const chat::Outcome& outcome) override {
    if (streams()) return {{"delta", Json::object()}};
    const chat::Message reply = outcome.message();
    Json message{{"role", "assistant"}, {"content", reply.content}};
    if (reply.content.empty() && !reply.calls.empty()) message["content"] = nullptr;
    if (!reply.reasoning.empty()) message["reasoning_content"] = reply.reasoning;
    for (const chat::ToolCall& call : reply.calls)
      message["tool_calls"].push_back(call_entry(call.name, call.arguments));
    return {{"message", message}};
  }

  const text::Tokenizer& tokenizer_;
  size_t call_index_ = 0;
};

Call read_chat_completion(const std::string& body, const ServedModel& model) {
  const Json document = parse_request_body(body);
  const Fields fields(document);
  fields.refuse_unless("functions", {Json::array()});
  fields.refuse_unless("audio", {});
  const char* cap_name = fields.find("max_completion_tokens") != nullptr ? "max_completion_tokens" : "max_tokens";
  ChatRequest asked(model, read_request(fields, model, cap_name));
  for (const Fields& message : fields.objects("messages"))
    asked.conversation.messages.push_back(read_chat_message(message));
  if (asked.conversation.messages.empty()) throw fields.missing("messages");
  for (const Fields& tool : fields.objects("tools")) {
    if (tool.text("type").value_or("function") != "function") continue;
    add_tool(asked.conversation.tools, read_function(tool.object("function")));
  }
  read_chat_thinking(fields, asked.conversation);
  asked.tool_rules = read_tool_rules(fields);
  asked.answer_schema = read_answer_schema(fields.object("response_format"));
  if (fields.flag("logprobs") == true) asked.request.logprobs = read_logprob_count(fields, "top_logprobs").value_or(0);
  Call call = make_call(std::move(asked), model);
  call.writer = std::make_unique<ChatWriter>(fields, model);
  return call;
}

}  // namespace

const Dialect chat_completions{.read = read_chat_completion, .overflow = overflow_refusal, .error_body = error_body};

}  // namespace strata::serve::openai
