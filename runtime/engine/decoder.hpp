// Decodes a reply in windows: the last token, then drafts of those to come, all verified in one pass over the weights.
#pragma once

#include "runtime/engine/reply.hpp"
#include "runtime/engine/runner.hpp"
#include "runtime/engine/sampler.hpp"
#include "runtime/engine/window_policy.hpp"

namespace strata::engine {

// One reply under way.
struct Turn {
  state::Slot slot;
  const Request& request;
  Result& result;
  Reply& reply;
  Sampler& sampler;
};

// What it learns of the costs and of the drafts serves later replies too.
class Decoder {
 public:
  // Both must outlive it.
  Decoder(Runner& runner, const DraftOptions& options)
      : runner_(runner), options_(options), policy_(options.min_probability) {}

  // The reply's first token, once the sequence has its whole prompt.
  void begin(const Turn& turn);
  // The rest of it.
  void finish(const Turn& turn, const std::function<void()>& after_window);

  // Runs the reply's last token and `drafts`, and returns how many of those were right. Each row's token is sampled as
  // it would be without drafts, and a draft is right if it is that token, so drafts never change the reply.
  uint32_t verify(const Turn& turn, std::span<const Token> drafts);

 private:
  Token choose(const Turn& turn, uint32_t row);
  Guesses guess_with_head(const Turn& turn, uint32_t most_drafts);

  Runner& runner_;
  const DraftOptions& options_;
  WindowPolicy policy_;
  std::vector<Token> window_;
};

}  // namespace strata::engine
