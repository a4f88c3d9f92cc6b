#include "runtime/text/chatml.hpp"

#include <stdexcept>

namespace strata::text {
namespace {

constexpr std::string_view turn_start = "<|im_start|>";
constexpr std::string_view turn_end = "<|im_end|>";

}  // namespace

bool supports_chatml(const Tokenizer& tokenizer) {
  return tokenizer.find_special(turn_start) && tokenizer.find_special(turn_end);
}

std::vector<Token> chatml_prompt(const Tokenizer& tokenizer, std::span<const ChatTurn> turns) {
  if (!supports_chatml(tokenizer)) {
    throw std::invalid_argument(
        "this model has no <|im_start|> and <|im_end|> tokens, so it cannot chat in ChatML; use an instruction-tuned "
        "model that has them");
  }
  std::vector<Segment> segments;
  for (const ChatTurn& turn : turns) {
    segments.insert(segments.end(),
                    {{turn_start, Control::on}, {turn.role}, {"\n"}, {turn.content}, {turn_end, Control::on}, {"\n"}});
  }
  segments.insert(segments.end(), {{turn_start, Control::on}, {"assistant\n"}});
  std::vector<Token> tokens = tokenizer.encode(segments);
  if (tokenizer.adds_bos() && tokens.front() != tokenizer.bos()) tokens.insert(tokens.begin(), *tokenizer.bos());
  return tokens;
}

}  // namespace strata::text
