#include "runtime/engine/decoder.hpp"

#include "runtime/experts/stopwatch.hpp"

namespace strata::engine {

void Decoder::begin(const Turn& turn) {
  runner_.last_stage().score_last(turn.slot);
  choose(turn, 0);
}

void Decoder::finish(const Turn& turn, const std::function<void()>& after_window) {
  if (turn.reply.is_over()) return;
  SuffixDrafts suffixes(options_.is_on() ? options_.suffix_match : 0);
  suffixes.extend(turn.request.prompt);
  suffixes.extend(turn.result.tokens);
  for (turn.reply.poll_cancellation(); !turn.reply.is_over(); turn.reply.poll_cancellation()) {
    const uint32_t most_drafts = std::min(turn.reply.room(), model::max_window_rows) - 1;
    const Guesses guesses = guess_with_head(turn, most_drafts);
    const SuffixDrafts::Proposal proposal = suffixes.propose(most_drafts);
    const WindowPolicy::Choice choice = policy_.choose(guesses.probabilities, proposal);
    const std::span<const Token> offered = choice.source == DraftSource::head ? guesses.tokens : proposal.tokens;

    const experts::Stopwatch watch;
    const uint32_t accepted = verify(turn, offered.first(choice.drafts));
    policy_.record_window(choice.drafts + 1, watch.seconds());
    if (!turn.reply.is_over()) policy_.record_outcome(choice, accepted);  // the end says nothing about later drafts
    suffixes.extend(std::span(turn.result.tokens).last(accepted + 1));
    after_window();
  }
}

Guesses Decoder::guess_with_head(const Turn& turn, uint32_t most_drafts) {
  Stage& stage = runner_.last_stage();
  DraftChain* chain = stage.draft_chain();
  const uint32_t depth = chain != nullptr ? policy_.head_depth(std::min(most_drafts, options_.head_depth())) : 0;
  if (depth == 0) return {};
  const experts::Stopwatch watch;
  const auto cells = static_cast<uint32_t>(runner_.tokens(turn.slot).size());
  const Guesses guesses =
      chain->guess(turn.slot, cells, stage.last_residual(turn.slot), turn.result.tokens.back(), depth);
  policy_.record_drafting(depth, watch.seconds());
  return guesses;
}

uint32_t Decoder::verify(const Turn& turn, std::span<const Token> drafts) {
  window_.assign(1, turn.result.tokens.back());
  window_.insert(window_.end(), drafts.begin(), drafts.end());
  const Extension extension{turn.slot, window_};
  runner_.step({&extension, 1}, !drafts.empty());

  uint32_t kept = 0;
  for (bool is_right = true; is_right && !turn.reply.is_over(); ++kept) {
    const Token token = choose(turn, kept);
    is_right = kept < drafts.size() && token == drafts[kept];
  }
  runner_.keep({&kept, 1});
  ++turn.result.windows;
  turn.result.drafted_tokens += static_cast<uint32_t>(drafts.size());
  turn.result.accepted_drafts += kept - 1;
  return kept - 1;
}

// Adds the token that follows a row to the reply.
Token Decoder::choose(const Turn& turn, uint32_t row) {
  Stage& stage = runner_.last_stage();
  const Request& request = turn.request;
  const bool is_filtered = request.filter && request.filter->is_active();
  const bool is_on_device = turn.sampler.is_plain_greedy() && !is_filtered;
  Token token = stage.best(row);
  if (!is_on_device) {
    const std::span<float> logits = stage.logits(row, 1);
    if (is_filtered) request.filter->apply(logits);
    token = turn.sampler.choose(logits);
  }
  if (request.logprobs && request.on_logprobs) {
    request.on_logprobs(logprobs_of(stage.logits(row, 1), token, *request.logprobs));
  }
  if (request.filter) request.filter->accept(token);
  turn.sampler.accept(token);
  turn.reply.push(token);
  return token;
}

}  // namespace strata::engine
