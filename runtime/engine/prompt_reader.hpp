// Brings sequences to the end of their prompts, computing only the tokens that no remembered conversation has.
#pragma once

#include "runtime/engine/prompt_marks.hpp"
#include "runtime/engine/runner.hpp"
#include "runtime/state/conversation_cache.hpp"

namespace strata::engine {

// If a call throws, `forget` must follow.
class PromptReader {
 public:
  // The blueprint and the runner must outlive it.
  PromptReader(const Blueprint& blueprint, const text::Tokenizer& tokenizer, Runner& runner, const Observer& observer);

  // Returns how many tokens of `context` the sequence now has. The first `prompt_tokens` of them are a prompt.
  uint32_t resume(state::Slot slot, std::span<const Token> context, size_t prompt_tokens);
  // Reads the next chunk or window of the others, and takes a checkpoint if one is due.
  void read_piece(state::Slot slot, std::span<const Token> context, uint32_t most_rows, const Scoring& scoring = {});
  // Takes the checkpoint at the prompt's end, if one is due. It is apart so that the first token need not wait for it.
  void begin_reply(state::Slot slot);
  // For when the devices fall idle.
  void prepare_next(state::Slot slot) { cache_.prepare(slot, runner_.tokens(slot)); }

  // Both free the slot. One keeps its conversation if there is room, the other does not trust it.
  void park(state::Slot slot) { resume(slot, {}, 0); }
  void forget(state::Slot slot) noexcept;
  // Moves all conversations to the folder, if there is one.
  void save_all();

  [[nodiscard]] size_t parked_count() const { return cache_.parked_count(); }

 private:
  const state::ReuseSettings& settings_;
  Runner& runner_;
  PromptMarks mark_finder_;
  state::ConversationCache cache_;
  std::vector<std::vector<uint32_t>> marks_;  // by slot
};

}  // namespace strata::engine
