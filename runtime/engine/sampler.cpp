#include "runtime/engine/sampler.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <string_view>

namespace strata::engine {
namespace {

// A token this far below the best has a probability under 1e-13: a whole vocabulary of them would not move an F32 sum.
constexpr float negligible_log_odds = 30;

constexpr auto more_likely = [](const auto& a, const auto& b) {
  return a.value != b.value ? a.value > b.value : a.token < b.token;
};

void check_range(std::string_view name, float value, float low, float high) {
  if (value >= low && value <= high) return;
  throw InvalidRequest(fmt::format("{} is {}, but must be from {} to {}", name, value, low, high));
}

uint64_t fresh_seed() {
  std::random_device device;
  return uint64_t{device()} << 32 | device();
}

}  // namespace

void check_sampling(const Sampling& sampling) {
  check_range("temperature", sampling.temperature, 0, 100);
  check_range("top_p", sampling.top_p, 0, 1);
  check_range("min_p", sampling.min_p, 0, 1);
  check_range("repetition_penalty", sampling.repetition_penalty, 0.01F, 100);
  check_range("presence_penalty", sampling.presence_penalty, -100, 100);
  check_range("frequency_penalty", sampling.frequency_penalty, -100, 100);
}

TokenLogprobs logprobs_of(std::span<const float> logits, Token chosen, uint32_t count) {
  const float best = *std::max_element(logits.begin(), logits.end());
  const auto is_likelier = [](float logit, const TokenLogprobs::Entry& entry) { return logit > entry.logprob; };
  TokenLogprobs result{.chosen = {chosen, logits[chosen]}};
  std::vector<TokenLogprobs::Entry>& top = result.top;
  double total = 0;
  for (size_t token = 0; token < logits.size(); ++token) {
    const float logit = logits[token];
    if (logit > best - negligible_log_odds) total += std::exp(logit - best);
    if (count == 0 || (top.size() == count && !is_likelier(logit, top.back()))) continue;
    top.insert(std::upper_bound(top.begin(), top.end(), logit, is_likelier), {static_cast<Token>(token), logit});
    if (top.size() > count) top.pop_back();
  }
  const auto log_total = static_cast<float>(best + std::log(total));
  result.chosen.logprob -= log_total;
  for (TokenLogprobs::Entry& entry : top) entry.logprob -= log_total;
  return result;
}

Sampler::Sampler(const Sampling& sampling, std::span<const Token> prompt)
    : sampling_(sampling), random_(sampling.seed ? *sampling.seed : fresh_seed()) {
  const auto window = prompt.last(std::min<size_t>(prompt.size(), sampling.repetition_window));
  recent_.assign(window.begin(), window.end());
}

bool Sampler::is_plain_greedy() const {
  return (sampling_.temperature == 0 || sampling_.top_k == 1) && sampling_.repetition_penalty == 1 &&
         sampling_.presence_penalty == 0 && sampling_.frequency_penalty == 0;
}

void Sampler::accept(Token token) {
  recent_.push_back(token);
  ++reply_counts_[token];
}

Token Sampler::choose(std::span<float> logits, TokenFilter* filter) {
  penalise(logits);
  weigh_candidates(logits, nullptr);
  const Token token = draw_candidate();
  if (filter == nullptr || filter->allows(token)) return token;
  std::erase_if(candidates_, [&](const Candidate& candidate) { return !filter->allows(candidate.token); });
  if (candidates_.empty()) weigh_candidates(logits, filter);
  return draw_candidate();
}

void Sampler::weigh_candidates(std::span<const float> logits, TokenFilter* filter) {
  const size_t count = sampling_.temperature == 0 ? 1 : sampling_.top_k;
  collect_best(logits, count == 0 ? logits.size() : count, filter);
  if (candidates_.empty()) throw std::runtime_error("the constraint on the reply allows no token at all");
  if (candidates_.size() == 1) return;

  const float best = std::min_element(candidates_.begin(), candidates_.end(), more_likely)->value;
  for (Candidate& candidate : candidates_) {
    candidate.value = candidate.value == best ? 1 : std::exp((candidate.value - best) / sampling_.temperature);
  }
  if (sampling_.top_p < 1) keep_most_likely(sampling_.top_p * total_mass());
  std::erase_if(candidates_, [&](const Candidate& candidate) { return candidate.value < sampling_.min_p; });
}

Token Sampler::draw_candidate() {
  double remaining = std::ldexp(static_cast<double>(random_() >> 11), -53) * total_mass();
  for (const Candidate& candidate : candidates_) {
    remaining -= candidate.value;
    if (remaining < 0) return candidate.token;
  }
  return candidates_.back().token;
}

void Sampler::penalise(std::span<float> logits) {
  if (const float penalty = sampling_.repetition_penalty; penalty != 1) {
    const auto window = std::span(recent_).last(std::min<size_t>(recent_.size(), sampling_.repetition_window));
    repeated_.assign(window.begin(), window.end());
    std::sort(repeated_.begin(), repeated_.end());
    repeated_.erase(std::unique(repeated_.begin(), repeated_.end()), repeated_.end());
    for (const Token token : repeated_) logits[token] *= logits[token] > 0 ? 1 / penalty : penalty;
  }
  if (sampling_.presence_penalty == 0 && sampling_.frequency_penalty == 0) return;
  for (const auto& [token, count] : reply_counts_) {
    logits[token] -= sampling_.presence_penalty + sampling_.frequency_penalty * static_cast<float>(count);
  }
}

// One pass with a rising bar, which nearly every logit fails: the vocabulary is far too large to sort.
void Sampler::collect_best(std::span<const float> logits, size_t count, TokenFilter* filter) {
  const float reach = negligible_log_odds * sampling_.temperature;
  const auto trim = [&] {
    const auto last = candidates_.begin() + static_cast<ptrdiff_t>(count - 1);
    std::nth_element(candidates_.begin(), last, candidates_.end(), more_likely);
    candidates_.resize(count);
    return candidates_.back().value;
  };
  candidates_.clear();
  float bar = std::numeric_limits<float>::lowest();  // which minus infinity fails
  for (size_t token = 0; token < logits.size(); ++token) {
    if (logits[token] < bar || (filter != nullptr && !filter->allows(static_cast<Token>(token)))) continue;
    candidates_.push_back({static_cast<Token>(token), logits[token]});
    bar = std::max(bar, logits[token] - reach);
    if (candidates_.size() >= 2 * count + 64) bar = std::max(bar, trim());
  }
  if (candidates_.size() > count) trim();
}

// Keeps the fewest candidates whose sum reaches `mass`, by bisection.
void Sampler::keep_most_likely(double mass) {
  auto first = candidates_.begin();  // those before it are kept, and those from `last` on are not
  auto last = candidates_.end();
  while (last - first > 1) {
    const auto middle = first + (last - first) / 2;
    std::nth_element(first, middle, last, more_likely);
    double likelier = 0;
    for (auto candidate = first; candidate != middle; ++candidate) likelier += candidate->value;
    if (likelier >= mass) {
      last = middle;
    } else {
      mass -= likelier;
      first = middle;
    }
  }
  candidates_.erase(last, candidates_.end());
}

double Sampler::total_mass() const {
  double total = 0;
  for (const Candidate& candidate : candidates_) total += candidate.value;
  return total;
}

}  // namespace strata::engine
