#include "runtime/serve/dialects/ollama_writer.hpp"

#include <fmt/chrono.h>

#include "runtime/platform/stopwatch.hpp"
#include "runtime/serve/dialects/openai.hpp"

namespace strata::serve::ollama {
namespace {

int64_t nanoseconds(double seconds) { return static_cast<int64_t>(seconds * 1e9); }

Json part(TextField field, const std::string& model_name, const strata::chat::Message& said) {
  Json object{{"model", model_name}, {"created_at", time_text(std::chrono::system_clock::now())}};
  Json& holder = field == TextField::message ? (object["message"] = {{"role", "assistant"}}) : object;
  holder[field == TextField::message ? "content" : "response"] = said.content;
  if (!said.reasoning.empty()) holder["thinking"] = said.reasoning;
  for (const strata::chat::ToolCall& call : said.calls) {
    holder["tool_calls"].push_back(
        {{"id", unique_id("call_")},
         {"function",
          {{"name", call.name}, {"arguments", parse_json(call.arguments.empty() ? "{}" : call.arguments)}}}});
  }
  object["done"] = false;
  return object;
}

class Writer final : public ReplyWriter {
 public:
  Writer(TextField field, bool streams, const ServedModel& model)
      : ReplyWriter(streams), field_(field), model_name_(model.name), tokenizer_(model.tokenizer) {}

  [[nodiscard]] std::string_view stream_type() const override { return "application/x-ndjson"; }

  void note(const engine::TokenLogprobs& logprobs) override {
    logprobs_.push_back(openai::logprobs_entry(logprobs, tokenizer_));
  }

  // A call goes out whole, so one that is cut short never does.
  std::string piece(const strata::chat::Piece& piece) override {
    switch (piece.kind) {
      case strata::chat::Piece::Kind::reasoning: unsent_.reasoning += piece.text; break;
      case strata::chat::Piece::Kind::text: unsent_.content += piece.text; break;
      case strata::chat::Piece::Kind::call_start: call_ = {.name = piece.text}; return {};
      case strata::chat::Piece::Kind::call_arguments: call_.arguments += piece.text; return {};
      case strata::chat::Piece::Kind::call_end: unsent_.calls.push_back(call_);
    }
    return streams() ? keep_alive() : "";
  }

  std::string finish(const strata::chat::Outcome& outcome) override {
    const engine::Result& result = outcome.result;
    Json last = take_unsent();
    last.update({{"done", true},
                 {"done_reason", outcome.ending == strata::chat::Ending::cut_short ? "length" : "stop"},
                 {"total_duration", nanoseconds(age_.seconds())},
                 {"prompt_eval_count", result.prompt_tokens},
                 {"prompt_eval_duration", nanoseconds(result.prompt_seconds)},
                 {"eval_count", result.tokens.size()},
                 {"eval_duration", nanoseconds(result.decode_seconds)}});
    return to_text(last) + "\n";
  }

  std::string fail(const http::Refusal& failure) override { return error_body(failure) + "\n"; }
  std::string keep_alive() override { return to_text(take_unsent()) + "\n"; }

 private:
  Json take_unsent() {
    Json object = part(field_, model_name_, std::exchange(unsent_, {}));
    if (!logprobs_.is_null()) object["logprobs"] = std::exchange(logprobs_, {});
    return object;
  }

  TextField field_;
  std::string model_name_;
  const tokenizer::Tokenizer& tokenizer_;
  Stopwatch age_;
  strata::chat::Message unsent_;
  strata::chat::ToolCall call_;
  Json logprobs_;
};

}  // namespace

std::unique_ptr<ReplyWriter> make_writer(TextField field, bool streams, const ServedModel& model) {
  return std::make_unique<Writer>(field, streams, model);
}

Json empty_reply(TextField field, const std::string& model_name, std::string_view reason) {
  Json reply = part(field, model_name, {});
  reply.update({{"done", true}, {"done_reason", reason}});
  return reply;
}

std::string error_body(const http::Refusal& refusal) { return to_text({{"error", refusal.what()}}); }

std::string time_text(std::chrono::system_clock::time_point time) {
  return fmt::format("{:%Y-%m-%dT%H:%M:%S}Z", fmt::gmtime(std::chrono::system_clock::to_time_t(time)));
}

}  // namespace strata::serve::ollama
