#include "runtime/serve/openai.hpp"

#include <fmt/format.h>

#include <ctime>
#include <random>

#include "runtime/serve/json.hpp"
#include "runtime/serve/prompt_size.hpp"
#include "runtime/text/tokenizer.hpp"

namespace strata::serve::openai {
namespace {

constexpr size_t max_stop_strings = 64;
constexpr size_t max_stop_string_bytes = 1024;

uint32_t as_count(int64_t value) { return static_cast<uint32_t>(std::clamp<int64_t>(value, 0, UINT32_MAX)); }

// Ignoring one of these would give an answer that looks right and is not.
void refuse_unsupported(const Fields& fields) {
  const auto refuse_unless = [&](const std::string& name, std::initializer_list<Json> harmless) {
    const Json* value = fields.find(name);
    if (value == nullptr || std::find(harmless.begin(), harmless.end(), *value) != harmless.end()) return;
    throw bad_field(name, "is not supported with this value; leave it out", "unsupported_parameter");
  };
  refuse_unless("n", {1});
  refuse_unless("best_of", {1});
  refuse_unless("echo", {false});
  refuse_unless("logprobs", {false});
  refuse_unless("suffix", {""});
  refuse_unless("logit_bias", {Json::object(), Json::array()});
  refuse_unless("response_format", {Json::object({{"type", "text"}})});
}

std::vector<Token> read_token_ids(const Json& list) {
  std::vector<Token> tokens;
  tokens.reserve(list.size());
  for (const Json& id : list) {
    if (!id.is_number_unsigned() || id.get<uint64_t>() > INT32_MAX) {
      throw bad_field("prompt", fmt::format("must be one text or one list of token ids, but item {} is no token id; "
                                            "send each prompt in a request of its own",
                                            tokens.size()));
    }
    tokens.push_back(id.get<Token>());
  }
  return tokens;
}

// The client writes the whole prompt here, its template included, so it may spell control tokens.
std::vector<Token> read_prompt(const Fields& fields, const ServedModel& model) {
  const Json* prompt = fields.find("prompt");
  if (prompt == nullptr) throw bad_field("prompt", "is required", "missing_required_parameter");
  if (prompt->is_array() && prompt->size() == 1 && !prompt->front().is_number()) prompt = &prompt->front();
  if (prompt->is_array()) return read_token_ids(*prompt);
  if (!prompt->is_string()) throw bad_field("prompt", "must be a text or a list of token ids", "invalid_type");
  const auto& written = prompt->get_ref<const std::string&>();
  refuse_hopeless_prompt(written, model);
  return model.tokenizer.encode_prompt(written, text::Control::on);
}

// The engine checks the ranges.
void read_sampling(const Fields& fields, engine::Sampling& sampling) {
  const auto read = [&](const std::string& name, float& value) { value = fields.number(name).value_or(value); };
  read("temperature", sampling.temperature);
  read("top_p", sampling.top_p);
  read("min_p", sampling.min_p);
  read("presence_penalty", sampling.presence_penalty);
  read("frequency_penalty", sampling.frequency_penalty);
  read("repeat_penalty", sampling.repetition_penalty);
  read("repetition_penalty", sampling.repetition_penalty);
  // Other servers' clients send -1 for "off" and for "any seed".
  if (const auto top_k = fields.integer("top_k", -1)) sampling.top_k = as_count(*top_k);
  if (const auto seed = fields.integer("seed")) {
    sampling.seed = *seed == -1 ? std::nullopt : std::optional(static_cast<uint64_t>(*seed));
  }
}

std::vector<std::string> read_stop_strings(const Json& stop) {
  std::vector<std::string> strings;
  for (const Json& item : stop) {  // a lone value iterates as itself
    if (stop.is_object() || !item.is_string() || strings.size() == max_stop_strings ||
        item.get_ref<const std::string&>().size() > max_stop_string_bytes) {
      throw bad_field("stop", fmt::format("must be a text or a list of up to {}, each of at most {} bytes",
                                          max_stop_strings, max_stop_string_bytes));
    }
    strings.push_back(item.get<std::string>());
  }
  std::erase(strings, "");
  return strings;
}

Json usage_of(const engine::Result& result) {
  return {{"prompt_tokens", result.prompt_tokens},
          {"completion_tokens", result.tokens.size()},
          {"total_tokens", result.prompt_tokens + result.tokens.size()},
          {"prompt_tokens_details", {{"cached_tokens", result.cached_tokens}}}};
}

const char* finish_reason(engine::Finish finish) {
  return finish == engine::Finish::end_of_reply || finish == engine::Finish::stop_string ? "stop" : "length";
}

std::string unique_id(std::string_view prefix) {
  std::random_device random;
  return fmt::format("{}-{:08x}{:08x}{:08x}", prefix, random(), random(), random());
}

std::string data_event(std::string_view data) { return fmt::format("data: {}\n\n", data); }

class CompletionWriter final : public ReplyWriter {
 public:
  CompletionWriter(const Fields& fields, const std::string& model_name)
      : streams_(fields.flag("stream").value_or(false)),
        envelope_({{"id", unique_id("cmpl")},
                   {"object", "text_completion"},
                   {"created", std::time(nullptr)},
                   {"model", model_name},
                   {"choices", Json::array()}}) {
    const std::optional<Fields> options = fields.object("stream_options");
    streams_usage_ = options && options->flag("include_usage").value_or(false);
    if (streams_usage_) envelope_["usage"] = nullptr;
  }

  [[nodiscard]] bool streams() const override { return streams_; }

  std::string text(const std::string& piece) override {
    return streams_ ? data_event(to_text(with_choice(piece, nullptr))) : "";
  }

  std::string finish(const engine::Result& result) override {
    const char* reason = finish_reason(result.finish);
    if (!streams_) return with_usage(with_choice(result.text, reason), result);
    return data_event(to_text(with_choice("", reason))) +
           (streams_usage_ ? data_event(with_usage(envelope_, result)) : "") + data_event("[DONE]");
  }

  std::string fail(const http::Refusal& failure) override {
    return streams_ ? data_event(error_body(failure)) : error_body(failure);
  }

  std::string keep_alive() override { return streams_ ? ": keep-alive\n\n" : "\n"; }

 private:
  [[nodiscard]] Json with_choice(const std::string& piece, const Json& reason) const {
    Json document = envelope_;
    document["choices"].push_back({{"text", piece}, {"index", 0}, {"logprobs", nullptr}, {"finish_reason", reason}});
    return document;
  }

  static std::string with_usage(Json document, const engine::Result& result) {
    document["usage"] = usage_of(result);
    return to_text(document);
  }

  bool streams_;
  bool streams_usage_ = false;
  Json envelope_;
};

Call read_completion(const std::string& body, const ServedModel& model) {
  const Json document = parse_request_body(body);
  const Fields fields(document);
  refuse_unsupported(fields);
  Call call{.request = model.defaults, .writer = std::make_unique<CompletionWriter>(fields, model.name)};
  engine::Request& request = call.request;
  read_sampling(fields, request.sampling);
  if (const auto max_tokens = fields.integer("max_tokens", 1)) request.max_tokens = as_count(*max_tokens);
  if (const Json* stop = fields.find("stop")) request.stop_strings = read_stop_strings(*stop);
  request.ignore_end_of_reply = fields.flag("ignore_eos").value_or(request.ignore_end_of_reply);
  request.prompt = read_prompt(fields, model);
  return call;
}

http::Refusal overflow_refusal(const engine::ContextOverflow& overflow) {
  return {400, "context_length_exceeded",
          fmt::format("This model's maximum context length is {} tokens. However, your messages resulted in {} tokens.",
                      overflow.max_context, overflow.prompt_tokens)};
}

const char* error_type(int status) {
  if (status == 429) return "rate_limit_error";
  return status >= 500 ? "server_error" : "invalid_request_error";
}

}  // namespace

const Dialect completions{.read = read_completion, .overflow = overflow_refusal, .error_body = error_body};

std::string error_body(const http::Refusal& refusal) {
  return to_text({{"error",
                   {{"type", error_type(refusal.status())},
                    {"code", refusal.code()},
                    {"message", refusal.what()},
                    {"param", refusal.field().empty() ? Json() : Json(refusal.field())}}}});
}

}  // namespace strata::serve::openai
