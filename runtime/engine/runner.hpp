// Runs sequences of tokens through the model's stages, in prompt chunks and decode windows.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "runtime/engine/stage.hpp"

namespace strata::engine {

struct ReadHooks {
  // Gets the logits of the last `scored_rows` of the new tokens, in order and in pieces.
  size_t scored_rows = 0;
  std::function<void(std::span<const float> rows)> on_logits;
  // Called after each chunk or window. Reading stops early if it returns false.
  std::function<bool()> carry_on;
};

// New tokens for one sequence.
struct Extension {
  state::Slot slot = 0;
  std::span<const Token> tokens;
};

// Tokens must be in the vocabulary, and no sequence may outgrow the context. If a call throws, the sequences that it
// touched must be cleared. One thread at a time may use it.
class Runner {
 public:
  Runner(const Blueprint& blueprint, const Observer& observer);

  // What the sequence's state has absorbed.
  [[nodiscard]] std::span<const Token> tokens(state::Slot slot) const {
    return std::span(sequences_[slot].tokens).first(sequences_[slot].kept);
  }
  void clear(state::Slot slot);
  // Says what a sequence has absorbed, after its state and pages have been replaced.
  void assume(state::Slot slot, std::span<const Token> tokens);

  // Appends a prompt of any length.
  void read(state::Slot slot, std::span<const Token> tokens, const ReadHooks& hooks = {});

  // Runs and scores one window, of up to model::max_window_rows rows. `keep` must follow, and may keep fewer rows than
  // were run only if `is_tentative`.
  void step(std::span<const Extension> extensions, bool is_tentative);
  // How many rows of each extension become part of its sequence.
  void keep(std::span<const uint32_t> rows);

  // The stage that has the model's head, and so the scores.
  [[nodiscard]] Stage& last_stage() const { return *stages_.back(); }

 private:
  struct Sequence {
    std::vector<Token> tokens;  // the kept ones, then those under way
    uint32_t kept = 0;
  };

  // The next piece of a prompt, after the first `cells` of a sequence's tokens.
  struct Piece {
    Feed feed;
    bool is_chunk = false;
  };

  [[nodiscard]] Piece next_piece(state::Slot slot, uint32_t cells) const;
  void run_piece(const Piece& piece);
  void report_logits(const Feed& feed, size_t first_scored_position, const ReadHooks& hooks) const;

  std::vector<std::unique_ptr<Stage>> stages_;
  std::vector<Sequence> sequences_;
  std::vector<Feed> feeds_;  // of the latest run
};

}  // namespace strata::engine
