#include "runtime/serve/reading/raw_prompt.hpp"

#include <fmt/core.h>

#include "runtime/chat/prompt/prompt_size.hpp"
#include "runtime/serve/reading/generation.hpp"
#include "runtime/tokenizer/tokenizer.hpp"

namespace strata::serve {

std::vector<Token> read_raw_prompt(JsonView prompt, const ServedModel& model) {
  if (prompt.kind() == JsonView::Kind::array) return read_token_ids(prompt, "prompt");
  if (prompt.kind() != JsonView::Kind::string) {
    throw bad_field("prompt", "must be a text or a list of token ids", "invalid_type");
  }
  const std::string written = prompt.string();
  chat::refuse_hopeless_prompt(written, model.tokenizer, model.max_context);
  return model.tokenizer.encode_prompt(written, tokenizer::Control::on);
}

void fill_in_the_middle(const Gap& gap, const ServedModel& model, engine::Request& request) {
  const tokenizer::Tokenizer& tokenizer = model.tokenizer;
  const auto marker = [&](std::string_view name) {
    const std::optional<Token> token = tokenizer.find_special(fmt::format("<|{}|>", name));
    return token ? token : tokenizer.find_special(fmt::format("<{}>", name));
  };
  if (!marker("fim_prefix") || !marker("fim_suffix") || !marker("fim_middle"))
    throw bad_field(gap.field, "needs a model with tokens for filling in, which this one lacks",
                    "unsupported_parameter");

  std::span<const Token> before = request.prompt.tokens;
  const bool has_bos = tokenizer.adds_bos() && !before.empty() && before.front() == tokenizer.bos();
  std::vector<Token> tokens(before.begin(), before.begin() + (has_bos ? 1 : 0));
  before = before.subspan(tokens.size());
  const auto add = [&](std::string_view marker_name, const std::string& text) {
    if (const std::optional<Token> token = marker(marker_name)) tokens.push_back(*token);
    chat::refuse_hopeless_prompt(text, tokenizer, model.max_context);
    std::ranges::copy(tokenizer.encode(text, tokenizer::Control::literal), std::back_inserter(tokens));
    if (tokens.size() > model.max_context) throw engine::ContextOverflow(tokens.size(), model.max_context);
  };
  for (const Gap::File& file : gap.other_files) add("file_sep", file.name + "\n" + file.text + "\n");
  if (!gap.other_files.empty()) add("file_sep", "\n");
  add("fim_prefix", "");
  tokens.insert(tokens.end(), before.begin(), before.end());
  add("fim_suffix", gap.suffix);
  add("fim_middle", gap.start);
  request.prompt.tokens = std::move(tokens);
  for (const char* name : {"fim_prefix", "fim_suffix", "fim_middle", "fim_pad", "file_sep", "repo_name", "endoftext"}) {
    if (const std::optional<Token> end = marker(name)) request.stop_tokens.push_back(*end);
  }
}

}  // namespace strata::serve
