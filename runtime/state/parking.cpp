#include "runtime/state/parking.hpp"

#include <algorithm>

namespace strata::state {
namespace {

// A shorter one is computed again faster than it is written, so it is saved only when the program ends.
constexpr size_t shortest_saved_on_eviction = 1024;

}  // namespace

bool Parking::make_room(size_t blocks, size_t tokens) {
  if (blocks > pool_.capacity()) return false;
  const uint64_t priority = floor_ + tokens;
  while (!pool_.reserve(blocks)) {
    if (!evict_up_to(priority)) return false;
  }
  return true;
}

void Parking::add(Conversation conversation) {
  conversation.priority = floor_ + conversation.tokens.size();
  parked_.remove_if([&](const Conversation& parked) { return parked.tokens == conversation.tokens; });
  parked_.push_back(std::move(conversation));
  if (parked_.size() > slots_) evict_up_to(UINT64_MAX);
}

// Evicts the conversation of the lowest priority, unless that is above `priority`.
bool Parking::evict_up_to(uint64_t priority) {
  const auto lowest = std::min_element(parked_.begin(), parked_.end(),
                                       [](const auto& a, const auto& b) { return a.priority < b.priority; });
  if (lowest == parked_.end() || lowest->priority > priority) return false;
  floor_ = std::max(floor_, lowest->priority);
  if (lowest->tokens.size() >= shortest_saved_on_eviction) save(*lowest);
  parked_.erase(lowest);
  return true;
}

uint32_t Parking::reusable_cells(std::span<const Token> prompt) const {
  uint32_t cells = 0;
  for (const Conversation& parked : parked_) cells = std::max(cells, parked.reusable_cells(prompt));
  return cells;
}

Conversation Parking::take(std::span<const Token> prompt) {
  const auto best = std::max_element(parked_.begin(), parked_.end(), [&](const auto& a, const auto& b) {
    return a.reusable_cells(prompt) < b.reusable_cells(prompt);
  });
  Conversation taken = *best;
  if (taken.reusable_cells(prompt) >= taken.reply_start) parked_.erase(best);
  return taken;
}

std::optional<Conversation> Parking::load_better(std::span<const Token> prompt, uint32_t cells) {
  if (!folder_) return std::nullopt;
  const SavedConversation* best = nullptr;
  for (const SavedConversation& entry : folder_->entries()) {
    const uint32_t common = common_prefix(entry.tokens, prompt);
    for (const uint32_t checkpoint_cells : entry.checkpoint_cells) {
      if (checkpoint_cells <= cells || checkpoint_cells > common) continue;
      cells = checkpoint_cells;
      best = &entry;
    }
  }
  if (best == nullptr) return std::nullopt;
  const SavedConversation entry = *best;  // making room may change the folder
  const size_t page_count = model::pages_for(static_cast<uint32_t>(entry.tokens.size()));
  const size_t state_blocks = copier_.sizes().state_blocks;
  if (!make_room(page_count + entry.checkpoint_cells.size() * state_blocks, cells)) return std::nullopt;
  Conversation loaded{.tokens = entry.tokens, .pages = pool_.take(page_count), .reply_start = cells};
  for (const uint32_t saved : entry.checkpoint_cells) loaded.checkpoints.push_back({saved, pool_.take(state_blocks)});
  copier_.synchronize();  // copies may still use blocks that have been freed
  if (!folder_->load(entry, parts(loaded))) return std::nullopt;
  return loaded;
}

void Parking::save_all() {
  for (; !parked_.empty(); parked_.pop_front()) save(parked_.front());
  slots_ = std::max(slots_, 1U);  // so that one more, however short, can wait here to be saved
}

void Parking::save(const Conversation& conversation) {
  if (!folder_) return;
  std::vector<uint32_t> checkpoint_cells;
  checkpoint_cells.reserve(conversation.checkpoints.size());
  for (const Checkpoint& checkpoint : conversation.checkpoints) checkpoint_cells.push_back(checkpoint.cells);
  const std::vector<std::span<std::byte>> written = parts(conversation);
  copier_.synchronize();
  folder_->save(conversation.tokens, checkpoint_cells,
                std::vector<std::span<const std::byte>>(written.begin(), written.end()));
}

// A saved conversation's state: its pages, then its checkpoints.
std::vector<std::span<std::byte>> Parking::parts(const Conversation& conversation) const {
  const BlockSizes& sizes = copier_.sizes();
  std::vector<std::span<std::byte>> all;
  all.reserve(conversation.pages.size() + conversation.checkpoints.size() * sizes.state_blocks);
  for (const Block& page : conversation.pages) all.emplace_back(page.get(), sizes.page_bytes);
  for (const Checkpoint& checkpoint : conversation.checkpoints) {
    for (size_t block = 0; block < sizes.state_blocks; ++block) {
      all.emplace_back(checkpoint.state[block].get(),
                       std::min(sizes.block_bytes, sizes.state_bytes - block * sizes.block_bytes));
    }
  }
  return all;
}

}  // namespace strata::state
