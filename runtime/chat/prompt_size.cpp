#include "runtime/chat/prompt_size.hpp"

#include "runtime/engine/request.hpp"

namespace strata::chat {

void refuse_hopeless_prompt(std::string_view text, const text::Tokenizer& tokenizer, uint32_t max_context) {
  constexpr size_t piece_bytes = size_t{1} << 20;
  // A cut adds only a few tokens, so twice the context is beyond doubt.
  const size_t hopeless_tokens = 2 * size_t{max_context};
  size_t tokens = 0;
  for (size_t end = piece_bytes; end < text.size(); end += piece_bytes) {
    tokens += tokenizer.encode(text.substr(end - piece_bytes, piece_bytes), text::Control::on).size();
    if (tokens > hopeless_tokens) throw engine::ContextOverflow(tokens * text.size() / end, max_context);
  }
}

}  // namespace strata::chat
