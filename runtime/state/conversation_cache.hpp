// Remembers conversations, so that a request computes only the tokens that none of them has. Each slot has one live on
// the devices; those that were displaced are parked.
#pragma once

#include "runtime/state/parking.hpp"
#include "runtime/state/reuse_settings.hpp"

namespace strata::state {

// `live` is always the tokens that the slot's state has absorbed. If a call throws, `forget` must follow.
class ConversationCache {
 public:
  // The RAM that it may take.
  static uint64_t budget_bytes(const ReuseSettings& settings, const BlockSizes& sizes, uint32_t slots,
                               uint32_t max_context, uint64_t free_host_bytes);

  // RAM is pinned for `device`.
  ConversationCache(const backend::Device& device, StateCopier copier, uint32_t slots, ReuseSettings settings,
                    uint64_t budget, std::optional<ConversationFolder> folder);
  ConversationCache(const ConversationCache&) = delete;
  ConversationCache& operator=(const ConversationCache&) = delete;
  ~ConversationCache() { copier_.drain(); }

  // Gives the slot the longest known prefix of `prompt`, and returns its length.
  uint32_t resume(Slot slot, std::span<const Token> live, std::span<const Token> prompt);
  // Copies the fixed state, if there is room.
  void checkpoint(Slot slot, std::span<const Token> live);
  // A request that resumes from here on replaces only the latest reply, which is then not worth parking.
  void mark_reply_start(Slot slot, uint32_t cells) { live_[slot].reply_start = cells; }
  // Readies RAM in the background for what the next request may need.
  void prepare(Slot slot, std::span<const Token> live);
  // Drops the slot's checkpoints. The caller clears its sequence.
  void forget(Slot slot) { live_[slot] = {}; }
  // Moves the parked conversations to the folder. False if there is none.
  bool save_parked();

  [[nodiscard]] uint32_t last_checkpoint(Slot slot) const { return live_[slot].last_checkpoint(); }
  [[nodiscard]] size_t parked_count() const { return parking_.size(); }

 private:
  // Each returns a conversation that has more of the prompt than `cells`.
  [[nodiscard]] std::optional<Conversation> find_better(Slot slot, std::span<const Token> prompt, uint32_t cells);
  [[nodiscard]] std::optional<Conversation> copy_from_neighbour(Slot slot, std::span<const Token> prompt,
                                                                uint32_t cells);
  void park(Slot slot);
  void copy_state_out(Slot slot);
  void copy_pages_out(Slot slot, Conversation& conversation);

  ReuseSettings settings_;
  StateCopier copier_;
  BlockPool pool_;
  Parking parking_;
  std::vector<Conversation> live_;  // by slot; their `pages` are those of which a copy happens to be left
};

}  // namespace strata::state
