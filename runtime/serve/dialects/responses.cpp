// POST /v1/responses. Nothing is stored, so each request brings its whole history.
#include "runtime/serve/dialects/responses_writer.hpp"

namespace strata::serve::openai {
namespace {

// Hosted tools, such as web_search, are left out.
void read_response_tools(const Fields& holder, const std::string& space, std::vector<chat::Tool>& tools,
                         DeclaredTools& declared) {
  for (const Fields& fields : holder.objects("tools")) {
    const std::string type = fields.text("type").value_or("function");
    if (type == "namespace") read_response_tools(fields, fields.required_text("name"), tools, declared);
    if (type != "function" && type != "custom") continue;
    chat::Tool tool = read_function(fields);
    if (type == "custom") {
      tool.parameters = R"({"type":"object","properties":{"input":{"type":"string"}},"required":["input"]})";
      if (const auto grammar = fields.object("format").text("definition")) {
        add_paragraph(tool.description, "The input follows this grammar:\n" + *grammar);
      }
    }
    const std::string own_name = std::exchange(tool.name, flat_tool_name(space, tool.name));
    declared[tool.name] = {.space = space, .name = own_name, .is_custom = type == "custom"};
    add_tool(tools, std::move(tool));
  }
}

// The history is flat, and adjacent items of the assistant are one turn.
chat::Message& assistant_turn(std::vector<chat::Message>& messages) {
  if (messages.empty() || messages.back().role != chat::Role::assistant)
    messages.push_back({.role = chat::Role::assistant});
  return messages.back();
}

void read_input_item(const Fields& item, std::vector<chat::Message>& messages) {
  const std::string type = item.text("type").value_or("message");
  if (type == "message" && read_role(item) == chat::Role::assistant) {
    add_paragraph(assistant_turn(messages).content, read_content(item, "content"));
  } else if (type == "message") {
    messages.push_back({.role = read_role(item), .content = read_content(item, "content")});
  } else if (type == "reasoning") {
    const std::string content = read_content(item, "content");
    add_paragraph(assistant_turn(messages).reasoning, content.empty() ? read_content(item, "summary") : content);
  } else if (type == "function_call" || type == "custom_tool_call") {
    assistant_turn(messages).calls.push_back(
        {.id = item.text("call_id").value_or(""),
         .name = flat_tool_name(item.text("namespace").value_or(""), item.required_text("name")),
         .arguments = type == "function_call" ? item.text("arguments").value_or("")
                                              : to_text({{"input", item.required_text("input")}})});
  } else if (type == "function_call_output" || type == "custom_tool_call_output") {
    messages.push_back({.role = chat::Role::tool,
                        .content = read_content(item, "output"),
                        .call_id = item.text("call_id").value_or("")});
  } else if (type == "item_reference") {
    throw bad_field(item.path("type"), "refers to a stored item, but nothing is stored; send the item itself",
                    "unsupported_parameter");
  }
}

std::vector<chat::Message> read_input(const Fields& fields) {
  std::vector<chat::Message> messages;
  if (const auto instructions = fields.text("instructions")) messages.push_back({chat::Role::system, *instructions});
  if (fields.is_text("input")) {
    messages.push_back({chat::Role::user, fields.required_text("input")});
  } else {
    for (const Fields& item : fields.objects("input")) read_input_item(item, messages);
  }
  if (messages.empty()) throw fields.missing("input");
  return messages;
}

std::optional<uint32_t> read_response_logprobs(const Fields& fields) {
  const std::optional<uint32_t> count = read_logprob_count(fields, "top_logprobs");
  const Json* include = fields.find("include");
  const bool is_included = include != nullptr && std::find(include->begin(), include->end(),
                                                           "message.output_text.logprobs") != include->end();
  return is_included || count > 0U ? std::optional(count.value_or(0)) : std::nullopt;
}

Call read_response(const std::string& body, const ServedModel& model) {
  const Json document = parse_request_body(body);
  const Fields fields(document);
  for (const char* stored : {"previous_response_id", "conversation", "prompt"}) {
    if (fields.find(stored) == nullptr) continue;
    throw bad_field(stored, "refers to something stored, but nothing is; send the whole history in `input`",
                    "unsupported_parameter");
  }
  fields.refuse_unless("background", {false});
  ChatRequest asked(model, read_request(fields, model, "max_output_tokens"));
  chat::Conversation& conversation = asked.conversation;
  conversation.messages = read_input(fields);
  DeclaredTools declared;
  read_response_tools(fields, "", conversation.tools, declared);
  conversation.thinking.effort =
      read_effort(fields.object("reasoning"), "effort").value_or(conversation.thinking.effort);
  if (const auto budget = fields.count("thinking_budget")) conversation.thinking.budget_tokens = budget;
  asked.tool_rules = read_tool_rules(fields);
  asked.answer_schema = read_answer_schema(fields.object("text").object("format"));
  asked.request.logprobs = read_response_logprobs(fields);
  Call call = make_call(std::move(asked), model);
  call.writer = responses_writer(fields, model, std::move(declared));
  return call;
}

}  // namespace

const Dialect responses{.read = read_response, .overflow = overflow_refusal, .error_body = error_body};

}  // namespace strata::serve::openai
