// POST /v1/completions
#include <fmt/format.h>

#include "runtime/serve/dialects/openai.hpp"
#include "runtime/serve/reading/constraints.hpp"
#include "runtime/serve/reading/raw_prompt.hpp"
#include "runtime/text/utf8.hpp"
#include "runtime/tokenizer/tokenizer.hpp"

namespace strata::serve::openai {
namespace {

// A batch is a list of prompts.
std::vector<JsonView> find_prompts(const Fields& fields) {
  const std::optional<JsonView> given = fields.find("prompt");
  if (!given) throw fields.missing("prompt");
  const std::optional<JsonView> first = given->elements().next();
  if (given->kind() != JsonView::Kind::array || !first || first->kind() == JsonView::Kind::number) return {*given};
  std::vector<JsonView> prompts;
  for (auto items = given->elements(); const auto item = items.next();) {
    if (prompts.size() == most_choices)
      throw bad_field("prompt", fmt::format("may list at most {} prompts", most_choices));
    prompts.push_back(*item);
  }
  return prompts;
}

// A prompt, as it is given back.
struct Echo {
  std::string text;
  std::optional<Token> first_token;  // if it is scored: this one has no probability
  size_t tokens = 0;
};

Echo echo_of(JsonView prompt, const engine::Request& request, const tokenizer::Tokenizer& tokenizer) {
  const std::vector<Token>& tokens = request.prompt.tokens;
  Echo echo{.text = prompt.kind() == JsonView::Kind::string ? prompt.string() : "", .tokens = tokens.size()};
  if (request.logprobs && !tokens.empty()) echo.first_token = tokens.front();
  // The engine refuses an unknown token.
  if (prompt.kind() == JsonView::Kind::array &&
      std::ranges::all_of(tokens, [&](size_t id) { return id < tokenizer.size(); }))
    echo.text = text::repair_utf8(tokenizer.decode(tokens, tokenizer::Control::on));
  return echo;
}

class CompletionWriter final : public ChoiceWriter {
 public:
  CompletionWriter(const Fields& fields, const ServedModel& model, const Call& call, std::vector<Echo> echoes)
      : ChoiceWriter(fields, model, call, "cmpl-", "text_completion"),
        tokenizer_(model.tokenizer),
        echoes_(std::move(echoes)) {}

  std::string start(const StartEvent& /*event*/) override {
    const Echo& echo = echoes_.at(turn_index());
    characters_ = 0;
    echoed_tokens_left_ = echo.tokens;
    if (echo.first_token) {
      list(*echo.first_token, nullptr, nullptr);
      if (!echo.text.starts_with(tokenizer_.bytes(*echo.first_token, tokenizer::Control::on)))
        characters_ = 0;  // an added BOS
    }
    return echo.text.empty() ? "" : chunk({{"text", echo.text}});
  }

  void note(const engine::TokenLogprobs& logprobs) override {
    Json top = Json::object();
    for (const auto& other : logprobs.top) top.emplace(spelling(other.token), finite_logprob(other));
    list(logprobs.chosen.token, finite_logprob(logprobs.chosen), std::move(top));
  }

  std::string piece(const chat::Piece& piece) override { return chunk({{"text", piece.text}}); }

 private:
  Json last_choice(const chat::Outcome& outcome) override {
    return {{"text", streams() ? "" : echoes_.at(turn_index()).text + outcome.result.text}};
  }

  void list(Token token, Json logprob, Json top) {
    unsent_logprobs()["tokens"].push_back(spelling(token));
    unsent_logprobs()["token_logprobs"].push_back(std::move(logprob));
    unsent_logprobs()["top_logprobs"].push_back(std::move(top));
    unsent_logprobs()["text_offset"].push_back(characters_);
    const bool is_echoed = echoed_tokens_left_ > 0;
    echoed_tokens_left_ -= is_echoed ? 1 : 0;
    for (const char byte : tokenizer_.bytes(token, is_echoed ? tokenizer::Control::on : tokenizer::Control::off))
      characters_ += (byte & 0xC0) != 0x80 ? 1 : 0;
  }

  // Parts of characters are spelled as in OpenAI's API, which keeps them apart as keys.
  [[nodiscard]] std::string spelling(Token token) const {
    const std::string_view bytes = tokenizer_.bytes(token, tokenizer::Control::on);
    if (text::valid_utf8_bytes(bytes) == bytes.size()) return std::string(bytes);
    std::string escaped = "bytes:";
    for (const char byte : bytes) escaped += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
    return escaped;
  }

  const tokenizer::Tokenizer& tokenizer_;
  std::vector<Echo> echoes_;  // by turn; empty ones without `echo`
  size_t echoed_tokens_left_ = 0;
  size_t characters_ = 0;
};

Call read_completion(const std::string& body, const ServedModel& model) {
  const Fields fields = parse_request_body(body);
  const std::vector<JsonView> prompts = find_prompts(fields);
  Call call{.choices_per_turn = read_choice_count(fields, prompts.size())};
  fields.refuse_unless("best_of", {"1", std::to_string(call.choices_per_turn)});
  const bool echoes_prompt = fields.flag("echo").value_or(false);
  const std::string suffix = fields.text("suffix").value_or("");
  if (echoes_prompt && !suffix.empty()) throw bad_field("echo", "cannot go with `suffix`; leave one out");

  grammar::Shortfall shortfall;
  chat::Turn each{.request = read_request(fields, model, "max_tokens"),
                  .answer_grammar = read_answer_grammar(fields, fields.object("response_format"), model, shortfall)};
  call.warnings.insert(shortfall.describe());
  if (fields.json("logprobs") != "false") each.request.logprobs = read_logprob_count(fields, "logprobs");
  each.request.scores_prompt = echoes_prompt && each.request.logprobs;
  std::vector<Echo> echoes;
  for (const JsonView prompt : prompts) {
    engine::Request& request = call.turns.emplace_back(each).request;
    request.prompt = read_raw_prompt(prompt, model);
    if (!suffix.empty()) fill_in_the_middle({.field = "suffix", .suffix = suffix}, model, request);
    echoes.push_back(echoes_prompt ? echo_of(prompt, request, model.tokenizer) : Echo{});
    if (request.prompt.tokens.size() > model.max_context && prompts.size() > 1)
      throw engine::ContextOverflow(request.prompt.tokens.size(), model.max_context);
  }
  auto writer = std::make_unique<CompletionWriter>(fields, model, call, std::move(echoes));
  return with_writer(std::move(call), std::move(writer), fields);
}

}  // namespace

const Dialect completions{.read = read_completion, .overflow = overflow_refusal, .error_body = error_body};

}  // namespace strata::serve::openai
