// Chooses a reply's tokens from their logits.
#pragma once

#include <random>
#include <span>
#include <unordered_map>
#include <vector>

#include "runtime/engine/request.hpp"

namespace strata::engine {

// Throws InvalidRequest for a value out of range.
void check_sampling(const Sampling& sampling);

// The `count` likeliest tokens of a row of logits, and `chosen`.
TokenLogprobs logprobs_of(std::span<const float> logits, Token chosen, uint32_t count);

class Sampler {
 public:
  Sampler(const Sampling& sampling, std::span<const Token> prompt);

  // The choice is always the largest logit, so the device can make it.
  [[nodiscard]] bool is_plain_greedy() const;
  // It overwrites the logits, which must hold no NaN. With a filter, the distribution is the usual one given that the
  // token is allowed; if top-k and the like leave no such token, they are applied to the allowed ones instead.
  Token choose(std::span<float> logits, TokenFilter* filter = nullptr);
  // Counts a token of the reply towards the penalties.
  void accept(Token token);

 private:
  struct Candidate {
    Token token;
    float value;  // a logit at first, then a probability that is not normalised
  };

  void penalise(std::span<float> logits);
  void weigh_candidates(std::span<const float> logits, TokenFilter* filter);
  Token draw_candidate();
  void collect_best(std::span<const float> logits, size_t count, TokenFilter* filter);
  void keep_most_likely(double mass);
  [[nodiscard]] double total_mass() const;

  Sampling sampling_;
  std::mt19937_64 random_;
  std::vector<Token> recent_;  // ends with the tokens in the repetition window
  std::unordered_map<Token, uint32_t> reply_counts_;
  std::vector<Token> repeated_;
  std::vector<Candidate> candidates_;
};

}  // namespace strata::engine
