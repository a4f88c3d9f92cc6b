// POST /infill
#include "runtime/chat/prompt/prompt_size.hpp"
#include "runtime/serve/dialects/openai.hpp"
#include "runtime/serve/reading/raw_prompt.hpp"
#include "runtime/tokenizer/tokenizer.hpp"

namespace strata::serve::llama_cpp {
namespace {

const char* stop_type(chat::Ending ending) {
  if (ending == chat::Ending::stop_string) return "word";
  return ending == chat::Ending::cut_short ? "limit" : "eos";
}

class InfillWriter final : public ReplyWriter {
 public:
  InfillWriter(bool streams, std::string model_name) : ReplyWriter(streams), model_name_(std::move(model_name)) {}

  std::string piece(const chat::Piece& piece) override {
    return streams() ? send({{"content", piece.text}, {"stop", false}}) : "";
  }

  std::string finish(const chat::Outcome& outcome) override {
    const engine::Result& result = outcome.result;
    const auto per_second = [](size_t tokens, double seconds) {
      return seconds > 0 ? static_cast<double>(tokens) / seconds : 0;
    };
    const uint32_t computed_tokens = result.prompt_tokens - result.cached_tokens;
    return send({{"content", streams() ? "" : outcome.message().content},
                 {"stop", true},
                 {"model", model_name_},
                 {"stop_type", stop_type(outcome.ending)},
                 {"stopping_word", outcome.stop_string},
                 {"truncated", false},
                 {"tokens_evaluated", result.prompt_tokens},
                 {"tokens_cached", result.cached_tokens},
                 {"tokens_predicted", result.tokens.size()},
                 {"timings",
                  {{"prompt_n", computed_tokens},
                   {"prompt_ms", result.prompt_seconds * 1000},
                   {"prompt_per_second", per_second(computed_tokens, result.prompt_seconds)},
                   {"predicted_n", result.tokens.size()},
                   {"predicted_ms", result.decode_seconds * 1000},
                   {"predicted_per_second",
                    per_second(std::max<size_t>(result.tokens.size(), 1) - 1, result.decode_seconds)}}}});
  }

  std::string fail(const http::Refusal& failure) override {
    return streams() ? data_event(openai::error_body(failure)) : openai::error_body(failure);
  }

 private:
  [[nodiscard]] std::string send(const Json& object) const {
    return streams() ? data_event(to_text(object)) : to_text(object);
  }

  std::string model_name_;
};

Call read_infill(const std::string& body, const ServedModel& model) {
  const Fields fields = parse_request_body(body);
  const std::string prefix = fields.required_text("input_prefix");
  Gap gap{.field = "input_suffix",
          .suffix = fields.required_text("input_suffix"),
          .start = fields.text("prompt").value_or("")};
  for (const Fields& file : fields.objects("input_extra"))
    gap.other_files.push_back({file.text("filename").value_or(""), file.required_text("text")});
  chat::refuse_hopeless_prompt(prefix, model.tokenizer, model.max_context);
  Call call;
  engine::Request& request =
      call.turns.emplace_back(chat::Turn{.request = read_request(fields, model, "max_tokens")}).request;
  request.prompt = model.tokenizer.encode_prompt(prefix, tokenizer::Control::literal);
  fill_in_the_middle(gap, model, request);
  return with_writer(std::move(call), std::make_unique<InfillWriter>(fields.flag("stream") == true, model.name),
                     fields);
}

}  // namespace

const Dialect infill{.read = read_infill, .overflow = openai::overflow_refusal, .error_body = openai::error_body};

}  // namespace strata::serve::llama_cpp
