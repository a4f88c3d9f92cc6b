// The conversations that are on no device: in RAM and, from there, in the folder if there is one.
#pragma once

#include <list>
#include <optional>

#include "runtime/state/conversation.hpp"
#include "runtime/state/conversation_folder.hpp"
#include "runtime/state/state_copier.hpp"

namespace strata::state {

// A conversation's priority is its length above a floor, which rises to the priority of each one that is evicted. So a
// long conversation outlasts many short ones, but not for ever.
class Parking {
 public:
  // The pool and the copier must outlive it.
  Parking(BlockPool& pool, StateCopier& copier, uint32_t slots, std::optional<ConversationFolder> folder)
      : pool_(pool), copier_(copier), slots_(slots), folder_(std::move(folder)) {}

  [[nodiscard]] bool is_open() const { return slots_ > 0 || folder_; }
  [[nodiscard]] bool has_folder() const { return folder_.has_value(); }
  [[nodiscard]] size_t size() const { return parked_.size(); }

  // Frees `blocks` blocks of the pool for a conversation of `tokens`, but at the cost of none with a higher priority.
  [[nodiscard]] bool make_room(size_t blocks, size_t tokens);
  // `conversation` has all its pages, and a checkpoint at its end.
  void add(Conversation conversation);
  // Ages the others as if a conversation of `tokens` had come and been evicted.
  void turn_away(size_t tokens) { floor_ += tokens; }

  // The most tokens of `prompt` that a conversation in RAM can resume from.
  [[nodiscard]] uint32_t reusable_cells(std::span<const Token> prompt) const;
  // The conversation that can. If the prompt continues it, it leaves; if it branches from it, it also stays.
  Conversation take(std::span<const Token> prompt);
  // One from the folder that can resume from more than `cells`.
  std::optional<Conversation> load_better(std::span<const Token> prompt, uint32_t cells);

  // Moves them all to the folder.
  void save_all();

 private:
  bool evict_up_to(uint64_t priority);
  void save(const Conversation& conversation);
  [[nodiscard]] std::vector<std::span<std::byte>> parts(const Conversation& conversation) const;

  BlockPool& pool_;
  StateCopier& copier_;
  uint32_t slots_;
  std::optional<ConversationFolder> folder_;
  std::list<Conversation> parked_;
  uint64_t floor_ = 0;
};

}  // namespace strata::state
