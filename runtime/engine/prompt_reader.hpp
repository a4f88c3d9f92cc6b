// Brings a sequence to the end of a prompt, computing only the tokens that no remembered conversation has.
#pragma once

#include "runtime/engine/prompt_marks.hpp"
#include "runtime/engine/runner.hpp"
#include "runtime/state/conversation_cache.hpp"

namespace strata::engine {

// If a call throws, `forget` must follow.
class PromptReader {
 public:
  // The blueprint and the runner must outlive it.
  PromptReader(const Blueprint& blueprint, const text::Tokenizer& tokenizer, Runner& runner, state::Slot slot,
               const Observer& observer);

  // Returns how many of the prompt's tokens the sequence now has.
  uint32_t resume(std::span<const Token> prompt);
  // Reads the others. `carry_on` is asked after each chunk or window; the result is false if it said no.
  bool read(std::span<const Token> prompt, const std::function<bool()>& carry_on);
  // Takes the checkpoint at the prompt's end, if one is due. It is apart so that the first token need not wait for it.
  void begin_reply();
  // For when the device falls idle.
  void prepare_next() { cache_.prepare(live()); }

  void forget();
  // Writes all conversations to the folder, if there is one.
  void save_all();

  [[nodiscard]] size_t parked_count() const { return cache_.parked_count(); }

 private:
  [[nodiscard]] std::span<const Token> live() const { return runner_.tokens(slot_); }

  const state::ReuseSettings& settings_;
  Runner& runner_;
  state::Slot slot_;
  PromptMarks marks_;
  state::ConversationCache cache_;
  uint32_t reply_start_ = 0;
};

}  // namespace strata::engine
