// Remembers conversations, so that a request computes only the tokens that none of them has. One is live on the
// device. Those that it displaced are parked in RAM, and from there they go to the folder, if there is one.
#pragma once

#include <list>
#include <optional>

#include "runtime/state/conversation.hpp"
#include "runtime/state/conversation_folder.hpp"
#include "runtime/state/reuse_settings.hpp"
#include "runtime/state/sequence_store.hpp"

namespace strata::state {

// `live` is always the tokens that the slot's state has absorbed. If a call throws, `forget_live` must follow.
class ConversationCache {
 public:
  // The RAM that it may take.
  static uint64_t budget_bytes(const ReuseSettings& settings, const model::StateLayout& layout, uint32_t max_context,
                               uint64_t free_host_bytes);

  struct Home {
    const backend::Device& device;
    backend::Queue& queue;
    SequenceStore& sequences;
    Slot slot;
    const model::StateLayout& layout;
  };

  // All of `home` must outlive it.
  ConversationCache(const Home& home, ReuseSettings settings, uint64_t budget,
                    std::optional<ConversationFolder> folder);
  ConversationCache(const ConversationCache&) = delete;
  ConversationCache& operator=(const ConversationCache&) = delete;
  ~ConversationCache();

  // Gives the slot the longest known prefix of `prompt`, and returns its length.
  uint32_t resume(std::span<const Token> live, std::span<const Token> prompt);
  // Copies the fixed state, if there is room.
  void checkpoint(std::span<const Token> live);
  // A request that resumes from here on replaces only the latest reply, which is then not worth parking.
  void mark_reply_start(uint32_t cells) { live_.reply_start = cells; }
  // Readies RAM in the background for what the next request may need.
  void prepare(std::span<const Token> live);
  // For a slot whose contents cannot be trusted.
  void forget_live();
  // Writes every conversation to the folder.
  void save_all(std::span<const Token> live);

  [[nodiscard]] uint32_t last_checkpoint() const {
    return live_.checkpoints.empty() ? 0 : live_.checkpoints.back().cells;
  }
  [[nodiscard]] size_t parked_count() const { return parked_.size(); }

 private:
  // One that has more of the prompt than `cells`.
  [[nodiscard]] std::optional<Conversation> take_better(std::span<const Token> prompt, uint32_t cells);
  [[nodiscard]] std::optional<Conversation> load_better(std::span<const Token> prompt, uint32_t cells);
  void restore(const Conversation& source, uint32_t cells, uint32_t pages_on_device);
  [[nodiscard]] bool copy_live_out();
  void park();
  void copy_state_out();
  [[nodiscard]] bool make_room(size_t blocks, uint64_t priority);
  bool evict_up_to(uint64_t priority);
  void save(const Conversation& conversation);
  [[nodiscard]] std::vector<std::span<std::byte>> parts(const Conversation& conversation) const;
  [[nodiscard]] std::span<std::byte> state_part(const Checkpoint& checkpoint, size_t block) const;
  [[nodiscard]] uint64_t priority_of(size_t tokens) const { return floor_ + tokens; }

  Home home_;
  ReuseSettings settings_;
  std::optional<ConversationFolder> folder_;
  BlockPool pool_;
  size_t state_blocks_;
  Conversation live_;  // its `pages` are those of which a copy happens to be left
  std::list<Conversation> parked_;
  // A conversation's priority is its length above this floor, which rises to the priority of each that is evicted. So a
  // long one outlasts many short ones, but not for ever.
  uint64_t floor_ = 0;
};

}  // namespace strata::state
