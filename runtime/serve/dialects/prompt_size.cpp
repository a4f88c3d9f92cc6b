#include "runtime/serve/dialects/prompt_size.hpp"

#include "runtime/text/tokenizer.hpp"

namespace strata::serve {

void refuse_hopeless_prompt(std::string_view text, const ServedModel& model) {
  constexpr size_t piece_bytes = size_t{1} << 20;
  // A cut adds only a few tokens, so twice the context is beyond doubt.
  const size_t hopeless_tokens = 2 * size_t{model.max_context};
  size_t tokens = 0;
  for (size_t end = piece_bytes; end < text.size(); end += piece_bytes) {
    tokens += model.tokenizer.encode(text.substr(end - piece_bytes, piece_bytes), text::Control::on).size();
    if (tokens > hopeless_tokens) throw engine::ContextOverflow(tokens * text.size() / end, model.max_context);
  }
}

}  // namespace strata::serve
