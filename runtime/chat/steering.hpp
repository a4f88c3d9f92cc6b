// Holds the model to a turn's rules while it is sampled.
#pragma once

#include "runtime/chat/turn.hpp"

namespace strata::chat {

// Closes reasoning at its budget, opens a call that is required, bars one that is not allowed, and leaves the answer
// to the request's own filter. Where no rule applies it is not active, and costs nothing.
class Steering final : public engine::TokenFilter {
 public:
  // `rules` and `tokenizer` must outlive it. `answer_filter` may be null.
  Steering(const ReplyRules& rules, const text::Tokenizer& tokenizer,
           std::shared_ptr<engine::TokenFilter> answer_filter);

  [[nodiscard]] bool is_active() const override;
  bool allows(Token token) override;
  void accept(Token /*token*/) override {}  // `follow` takes its place, since that also knows the parsed text
  void follow(Token token, bool is_reasoning);

  [[nodiscard]] uint32_t reasoning_tokens() const { return reasoning_tokens_; }

 private:
  enum class Phase : uint8_t { reasoning, answer_start, answer };

  [[nodiscard]] bool demands_an_answer() const;
  [[nodiscard]] bool filters_answer() const;
  void plan(bool is_reasoning);
  void begin_answer(std::string_view separator);
  void force(const std::string& text);

  const ReplyRules& rules_;
  const text::Tokenizer& tokenizer_;
  std::shared_ptr<engine::TokenFilter> answer_filter_;
  std::optional<Token> call_token_;
  Phase phase_ = Phase::reasoning;
  bool was_reasoning_;
  uint32_t reasoning_tokens_ = 0;
  std::vector<std::vector<Token>> forced_;  // the reply must go on with one of these, each from its back
};

}  // namespace strata::chat
