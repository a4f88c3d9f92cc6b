#include "runtime/serve/dialects/anthropic_writer.hpp"

#include <map>

namespace strata::serve::anthropic {
namespace {

using Kind = chat::Piece::Kind;

// Clients want one, but reasoning comes back as its own text, so it carries nothing.
constexpr std::string_view signature = "c3RyYXRh";

Json error_document(const http::Refusal& refusal) {
  static const std::map<int, const char*> types{
      {401, "authentication_error"}, {403, "permission_error"}, {404, "not_found_error"}, {413, "request_too_large"},
      {429, "rate_limit_error"},     {500, "api_error"},        {503, "overloaded_error"}};
  const auto type = types.find(refusal.status());
  return {
      {"type", "error"},
      {"error", {{"type", type != types.end() ? type->second : "invalid_request_error"}, {"message", refusal.what()}}}};
}

// Clients add the three kinds of input up, so none may count a token twice.
Json usage(const StartEvent& prompt, size_t output_tokens) {
  return {{"input_tokens", prompt.prompt_tokens - prompt.cached_tokens},
          {"cache_read_input_tokens", prompt.cached_tokens},
          {"cache_creation_input_tokens", 0},
          {"output_tokens", output_tokens}};
}

Json stop_fields(const chat::Outcome& outcome) {
  if (outcome.ending == chat::Ending::stop_string)
    return {{"stop_reason", "stop_sequence"}, {"stop_sequence", outcome.stop_string}};
  const char* reason = outcome.ending == chat::Ending::cut_short ? "max_tokens" : "end_turn";
  return {{"stop_reason", outcome.ending == chat::Ending::calls ? "tool_use" : reason}, {"stop_sequence", nullptr}};
}

// For the start of a call, `text` is the tool's name.
Json content_block(Kind kind, const std::string& text) {
  if (kind == Kind::text) return {{"type", "text"}, {"text", text}};
  if (kind == Kind::reasoning)
    return {{"type", "thinking"}, {"thinking", text}, {"signature", text.empty() ? "" : signature}};
  return {{"type", "tool_use"}, {"id", unique_id("toolu_")}, {"name", text}, {"input", Json::object()}};
}

Json block_delta(const chat::Piece& piece) {
  if (piece.kind == Kind::text) return {{"type", "text_delta"}, {"text", piece.text}};
  if (piece.kind == Kind::reasoning) return {{"type", "thinking_delta"}, {"thinking", piece.text}};
  return {{"type", "input_json_delta"}, {"partial_json", piece.text}};
}

class MessageWriter final : public ReplyWriter {
 public:
  MessageWriter(const Fields& fields, const ServedModel& model)
      : ReplyWriter(fields.flag("stream").value_or(false)),
        message_({{"id", unique_id("msg_")},
                  {"type", "message"},
                  {"role", "assistant"},
                  {"model", model.name},
                  {"content", Json::array()},
                  {"stop_reason", nullptr},
                  {"stop_sequence", nullptr}}) {}

  std::string start(const StartEvent& event) override {
    message_["usage"] = usage(event, 0);
    return streams() ? typed_event({{"type", "message_start"}, {"message", message_}}) : "";
  }

  std::string keep_alive() override {
    return message_.contains("usage") ? typed_event({{"type", "ping"}}) : ReplyWriter::keep_alive();
  }

  std::string piece(const chat::Piece& piece) override {
    if (!streams()) return {};
    if (piece.kind == Kind::call_end) return close_block();
    if (piece.kind == Kind::call_start) return open_block(Kind::call_arguments, content_block(piece.kind, piece.text));
    const std::string opening = piece.kind == block_kind_ ? "" : open_block(piece.kind, content_block(piece.kind, ""));
    return opening + delta_event(block_delta(piece));
  }

  std::string finish(const chat::Outcome& outcome) override {
    const engine::Result& result = outcome.result;
    message_["usage"] = usage({result.prompt_tokens, result.cached_tokens}, result.tokens.size());
    if (streams()) {
      return close_block() +
             typed_event({{"type", "message_delta"}, {"delta", stop_fields(outcome)}, {"usage", message_["usage"]}}) +
             typed_event({{"type", "message_stop"}});
    }
    Json& content = message_["content"];
    for (const chat::Piece& piece : outcome.pieces) {
      if (piece.kind == Kind::call_arguments) {
        content.back()["input"] = try_parse_json(piece.text).value_or(Json::object());
      } else if (piece.kind != Kind::call_end) {
        content.push_back(content_block(piece.kind, piece.text));
      }
    }
    message_.update(stop_fields(outcome));
    return to_text(message_);
  }

  std::string fail(const http::Refusal& failure) override {
    return streams() ? typed_event(error_document(failure)) : error_body(failure);
  }

 private:
  std::string open_block(Kind kind, const Json& block) {
    const std::string closing = close_block();
    block_kind_ = kind;
    return closing + typed_event({{"type", "content_block_start"}, {"index", block_index_}, {"content_block", block}});
  }

  [[nodiscard]] std::string delta_event(const Json& delta) const {
    return typed_event({{"type", "content_block_delta"}, {"index", block_index_}, {"delta", delta}});
  }

  std::string close_block() {
    const std::optional<Kind> kind = std::exchange(block_kind_, std::nullopt);
    if (!kind) return {};
    const std::string signing =
        kind == Kind::reasoning ? delta_event({{"type", "signature_delta"}, {"signature", signature}}) : "";
    return signing + typed_event({{"type", "content_block_stop"}, {"index", block_index_++}});
  }

  Json message_;
  std::optional<Kind> block_kind_;  // of the pieces that the open block takes
  size_t block_index_ = 0;
};

}  // namespace

std::string error_body(const http::Refusal& refusal) { return to_text(error_document(refusal)); }

std::unique_ptr<ReplyWriter> message_writer(const Fields& fields, const ServedModel& model) {
  return std::make_unique<MessageWriter>(fields, model);
}

}  // namespace strata::serve::anthropic
