// What RAM holds of one conversation. A recurrent model cannot be wound back, so a conversation can go on only from
// where a copy of its fixed state was taken. Conversations that branched from each other share blocks.
#pragma once

#include <span>
#include <vector>

#include "runtime/state/block_pool.hpp"
#include "runtime/text/token.hpp"

namespace strata::state {

struct Checkpoint {
  uint32_t cells = 0;        // the tokens that it has absorbed
  std::vector<Block> state;  // the fixed state, cut into blocks
};

struct Conversation {
  std::vector<Token> tokens;
  std::vector<Block> pages;             // copies of its K/V pages, from the first on
  std::vector<Checkpoint> checkpoints;  // by ascending cells
  uint32_t reply_start = 0;             // where its latest reply's turn begins
  uint64_t priority = 0;                // when room is short, the lowest goes first

  // The most tokens of `prompt` that a checkpoint has absorbed.
  [[nodiscard]] uint32_t reusable_cells(std::span<const Token> prompt) const;
  [[nodiscard]] uint32_t last_checkpoint() const { return checkpoints.empty() ? 0 : checkpoints.back().cells; }
  // Of those that its tokens take.
  [[nodiscard]] size_t missing_pages() const;
  // Forgets all that depends on later tokens than the first `cells`.
  void cut(uint32_t cells);
  // Drops the checkpoint whose loss costs the least.
  void drop_checkpoint();
};

uint32_t common_prefix(std::span<const Token> a, std::span<const Token> b);

// The pages that no token after the first `cells` can change. A draft head's cell can depend on the token after it.
uint32_t settled_pages(uint32_t cells);

}  // namespace strata::state
