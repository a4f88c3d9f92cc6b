// What the APIs have in common.
#pragma once

#include "runtime/serve/dialect.hpp"
#include "runtime/serve/reading/content.hpp"
#include "runtime/serve/reading/generation.hpp"
#include "runtime/serve/reading/thinking.hpp"
#include "runtime/text/json.hpp"

namespace strata::serve {

using chat::add_paragraph;

// The role of `message`; a developer's is the system's.
chat::Role read_role(const Fields& message);

// Refuses a tool too many, or one whose name would break a call's form.
void add_tool(std::vector<chat::Tool>& tools, chat::Tool tool);

class ChatRequest {
 public:
  ChatRequest(const ServedModel& model, size_t body_bytes, engine::Request generation)
      : conversation{.thinking = model.thinking},
        request(std::move(generation)),
        max_context_(model.max_context),
        body_bytes_(body_bytes) {
    if (model.images != nullptr) content.images.emplace(*model.images, model.max_context);
  }

  // Throws engine::ContextOverflow as soon as there are too many to fit, since each takes far more than its JSON.
  chat::Message& add_message(chat::Message message);

  [[nodiscard]] bool ends_with_assistant_text() const;
  // Makes that text the start of the reply.
  void continue_last_message();
  // Such as a hosted one, which nothing here could run.
  void leave_out_tool() { warnings.emplace("tools of a type that this server lacks were left out"); }

  ContentReader content;
  std::set<std::string> warnings;
  chat::Conversation conversation;
  engine::Request request;
  chat::ToolRules tool_rules;
  // Of the last message, if that is the user's. In a history or a tool's result it would end an agent's conversation
  // for good, so there the note to the model has to do.
  std::optional<http::Refusal> image_fault;

 private:
  uint32_t max_context_;
  size_t body_bytes_;
};

// All but its writer. `format` is the API's field for the form of the answer.
Call make_call(ChatRequest asked, const Fields& fields, const Fields& format, const ServedModel& model);
// The last step of reading a request, after which a field that nothing has read draws a warning.
Call with_writer(Call call, std::unique_ptr<ReplyWriter> writer, const Fields& fields);

std::string unique_id(std::string_view prefix);

// Server-sent events: one without a name, and one that is named by its "type".
std::string data_event(std::string_view data);
std::string typed_event(const Json& event);

}  // namespace strata::serve
