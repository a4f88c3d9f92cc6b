#include "runtime/state/conversation_cache.hpp"

#include <algorithm>

namespace strata::state {

using model::pages_for;

uint64_t ConversationCache::budget_bytes(const ReuseSettings& settings, const BlockSizes& sizes, uint32_t slots,
                                         uint32_t max_context, uint64_t free_host_bytes) {
  const uint64_t blocks_each = pages_for(max_context) + (uint64_t{settings.checkpoints} + 1) * sizes.state_blocks;
  const uint64_t conversations = uint64_t{settings.parked_slots} + slots + 1;  // one more is on its way in
  return std::min(conversations * blocks_each * sizes.block_bytes,
                  settings.cache_bytes.value_or(std::min(free_host_bytes / 16, 8 * plan::gib)));
}

ConversationCache::ConversationCache(const backend::Device& device, StateCopier copier, uint32_t slots,
                                     ReuseSettings settings, uint64_t budget, std::optional<ConversationFolder> folder)
    : settings_(std::move(settings)),
      copier_(std::move(copier)),
      pool_(device, copier_.sizes().block_bytes, budget, settings_.min_free_bytes),
      parking_(pool_, copier_, settings_.parked_slots, std::move(folder)),
      live_(slots) {}

uint32_t ConversationCache::resume(Slot slot, std::span<const Token> live, std::span<const Token> prompt) {
  Conversation& current = live_[slot];
  current.tokens.assign(live.begin(), live.end());
  const uint32_t common = common_prefix(live, prompt);
  const bool is_extension = common == live.size();
  uint32_t cells = is_extension ? common : current.reusable_cells(prompt);

  std::optional<Conversation> other = find_better(slot, prompt, cells);
  if (!other && is_extension) {
    if (prompt.size() > cells) checkpoint(slot, live);
    return cells;
  }
  if (other) cells = other->reusable_cells(prompt);
  Conversation source = other ? std::move(*other) : Conversation(current);
  std::erase_if(source.checkpoints, [&](const Checkpoint& checkpoint) { return checkpoint.cells > cells; });
  if (cells == 0 || std::min(common, cells) < current.reply_start) park(slot);

  copier_.resize(slot, cells);
  if (other) {
    const auto pages = std::span(source.pages).first(pages_for(cells));
    copier_.copy_pages(slot, pages, settled_pages(std::min(common, cells)), Direction::to_device);
  } else {
    source.pages = current.pages;
  }
  if (cells > 0) copier_.copy_state(slot, source.checkpoints.back().state, Direction::to_device);
  current = std::move(source);
  current.cut(cells);
  return cells;
}

// Sources are tried from the cheapest on, and a dearer one has to be better.
std::optional<Conversation> ConversationCache::find_better(Slot slot, std::span<const Token> prompt, uint32_t cells) {
  std::optional<Conversation> best;
  const auto best_cells = [&] { return best ? best->reusable_cells(prompt) : cells; };
  if (parking_.reusable_cells(prompt) > cells) best = parking_.take(prompt);
  if (auto copied = copy_from_neighbour(slot, prompt, best_cells())) best = std::move(copied);
  if (auto loaded = parking_.load_better(prompt, best_cells())) best = std::move(loaded);
  return best;
}

std::optional<Conversation> ConversationCache::copy_from_neighbour(Slot slot, std::span<const Token> prompt,
                                                                   uint32_t cells) {
  Slot best = slot;
  for (Slot neighbour = 0; neighbour < live_.size(); ++neighbour) {
    const uint32_t reusable = live_[neighbour].reusable_cells(prompt);
    if (neighbour == slot || reusable <= cells) continue;
    best = neighbour;
    cells = reusable;
  }
  if (best == slot) return std::nullopt;
  Conversation copy = live_[best];
  copy.cut(cells);
  if (!parking_.make_room(copy.missing_pages(), cells)) return std::nullopt;
  copy_pages_out(best, copy);
  return copy;
}

void ConversationCache::checkpoint(Slot slot, std::span<const Token> live) {
  Conversation& current = live_[slot];
  if (settings_.checkpoints == 0 || live.size() <= current.last_checkpoint()) return;
  current.tokens.assign(live.begin(), live.end());
  const size_t blocks = copier_.sizes().state_blocks;
  if (!pool_.reserve(blocks)) current.pages.clear();
  while (!parking_.make_room(blocks, live.size())) {
    if (current.checkpoints.empty()) return;
    current.drop_checkpoint();
  }
  copy_state_out(slot);
  while (current.checkpoints.size() > settings_.checkpoints) current.drop_checkpoint();
}

// Completes the live conversation's copy in RAM, if need be at the cost of its earlier checkpoints.
void ConversationCache::park(Slot slot) {
  Conversation& current = live_[slot];
  const auto cells = static_cast<uint32_t>(current.tokens.size());
  const size_t state_blocks = copier_.sizes().state_blocks;
  if (cells == 0 || cells < settings_.parked_min_tokens || !parking_.is_open()) return;
  if (pages_for(cells) + state_blocks > pool_.capacity()) return;
  const auto lacks_state = [&] { return current.last_checkpoint() < cells; };
  while (!parking_.make_room(current.missing_pages() + (lacks_state() ? state_blocks : 0), cells)) {
    if (current.checkpoints.empty()) {
      parking_.turn_away(cells);
      return;
    }
    current.drop_checkpoint();
  }
  if (lacks_state()) copy_state_out(slot);
  copy_pages_out(slot, current);
  parking_.add(current);
}

void ConversationCache::copy_state_out(Slot slot) {
  Conversation& current = live_[slot];
  Checkpoint taken{static_cast<uint32_t>(current.tokens.size()), pool_.take(copier_.sizes().state_blocks)};
  copier_.copy_state(slot, taken.state, Direction::to_ram);
  current.checkpoints.push_back(std::move(taken));
}

void ConversationCache::copy_pages_out(Slot slot, Conversation& conversation) {
  const size_t first_page = conversation.pages.size();
  for (Block& block : pool_.take(conversation.missing_pages())) conversation.pages.push_back(std::move(block));
  copier_.copy_pages(slot, conversation.pages, first_page, Direction::to_ram);
}

void ConversationCache::prepare(Slot slot, std::span<const Token> live) {
  const size_t state_blocks = copier_.sizes().state_blocks;
  const size_t to_park = pages_for(static_cast<uint32_t>(live.size())) - live_[slot].pages.size() + state_blocks;
  pool_.grow_ahead((parking_.is_open() ? to_park : 0) + std::min(settings_.checkpoints, 2U) * state_blocks);
}

bool ConversationCache::save_parked() {
  if (parking_.has_folder()) parking_.save_all();
  return parking_.has_folder();
}

}  // namespace strata::state
