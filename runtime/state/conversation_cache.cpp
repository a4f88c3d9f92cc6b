#include "runtime/state/conversation_cache.hpp"

#include <algorithm>

namespace strata::state {
namespace {

using model::pages_for;

// A shorter one is computed again faster than it is written, so it is saved only when the program ends.
constexpr size_t shortest_saved_on_eviction = 1024;

size_t block_bytes_for(const model::StateLayout& layout) { return std::max<size_t>(layout.page_bytes, 4096); }

size_t state_blocks_for(const model::StateLayout& layout) {
  return (layout.state_bytes + block_bytes_for(layout) - 1) / block_bytes_for(layout);
}

}  // namespace

uint64_t ConversationCache::budget_bytes(const ReuseSettings& settings, const model::StateLayout& layout,
                                         uint32_t max_context, uint64_t free_host_bytes) {
  const uint64_t conversation_blocks =
      pages_for(max_context) + (uint64_t{settings.checkpoints} + 1) * state_blocks_for(layout);
  // Beside the parked ones there are the live one and the one that displaces it.
  const uint64_t useful_bytes = (uint64_t{settings.parked_slots} + 2) * conversation_blocks * block_bytes_for(layout);
  return std::min(useful_bytes, settings.cache_bytes.value_or(std::min(free_host_bytes / 16, 8 * plan::gib)));
}

ConversationCache::ConversationCache(const Home& home, ReuseSettings settings, uint64_t budget,
                                     std::optional<ConversationFolder> folder)
    : home_(home),
      settings_(std::move(settings)),
      folder_(std::move(folder)),
      pool_(home.device, block_bytes_for(home.layout), budget, settings_.min_free_bytes),
      state_blocks_(state_blocks_for(home.layout)) {}

ConversationCache::~ConversationCache() { home_.queue.drain(); }

uint32_t ConversationCache::resume(std::span<const Token> live, std::span<const Token> prompt) {
  live_.tokens.assign(live.begin(), live.end());
  const uint32_t common = common_prefix(live, prompt);
  const bool extends_live = common == live.size();
  const uint32_t live_cells = extends_live ? common : live_.reusable_cells(prompt);

  std::optional<Conversation> other = take_better(prompt, live_cells);
  if (!other && extends_live) {
    if (prompt.size() > live_cells) checkpoint(live);
    return live_cells;
  }
  const uint32_t cells = other ? other->reusable_cells(prompt) : live_cells;
  Conversation source = other ? std::move(*other) : live_;
  std::erase_if(source.checkpoints, [&](const Checkpoint& checkpoint) { return checkpoint.cells > cells; });
  if (cells == 0 || std::min(common, cells) < live_.reply_start) park();

  if (!other) source.pages = live_.pages;
  restore(source, cells, other ? settled_pages(std::min(common, cells)) : pages_for(cells));
  live_ = std::move(source);
  live_.cut(cells);
  return cells;
}

// A conversation that is only continued leaves its place; one that is branched from keeps it.
std::optional<Conversation> ConversationCache::take_better(std::span<const Token> prompt, uint32_t cells) {
  auto best = parked_.end();
  for (auto parked = parked_.begin(); parked != parked_.end(); ++parked) {
    if (const uint32_t reusable = parked->reusable_cells(prompt); reusable > cells) {
      cells = reusable;
      best = parked;
    }
  }
  std::optional<Conversation> found;
  if (best != parked_.end()) {
    found = *best;
    if (cells >= best->reply_start) parked_.erase(best);
  }
  if (auto loaded = load_better(prompt, cells)) return loaded;
  return found;
}

std::optional<Conversation> ConversationCache::load_better(std::span<const Token> prompt, uint32_t cells) {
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
  const size_t page_count = pages_for(static_cast<uint32_t>(entry.tokens.size()));
  if (!make_room(page_count + entry.checkpoint_cells.size() * state_blocks_, priority_of(cells))) return std::nullopt;
  Conversation loaded{.tokens = entry.tokens, .pages = pool_.take(page_count), .reply_start = cells};
  for (const uint32_t saved : entry.checkpoint_cells) loaded.checkpoints.push_back({saved, pool_.take(state_blocks_)});
  home_.queue.synchronize();  // copies may still use blocks that have been freed
  return folder_->load(entry, parts(loaded)) ? std::optional(std::move(loaded)) : std::nullopt;
}

// The source's last checkpoint is at `cells`, and the device has its first `pages_on_device` pages already.
void ConversationCache::restore(const Conversation& source, uint32_t cells, uint32_t pages_on_device) {
  SequenceStore& sequences = home_.sequences;
  sequences.resize(home_.slot, cells);
  if (cells == 0) return;
  for (size_t page = pages_on_device; page < pages_for(cells); ++page) {
    home_.queue.copy(sequences.page(home_.slot, page), source.pages[page].get(), home_.layout.page_bytes);
  }
  for (size_t block = 0; block < state_blocks_; ++block) {
    const std::span<std::byte> part = state_part(source.checkpoints.back(), block);
    home_.queue.copy(sequences.state(home_.slot) + block * pool_.block_bytes(), part.data(), part.size());
  }
}

void ConversationCache::checkpoint(std::span<const Token> live) {
  if (settings_.checkpoints == 0 || live.size() <= last_checkpoint()) return;
  live_.tokens.assign(live.begin(), live.end());
  if (!pool_.reserve(state_blocks_)) live_.pages.clear();
  while (!make_room(state_blocks_, priority_of(live.size()))) {
    if (live_.checkpoints.empty()) return;
    live_.drop_checkpoint();
  }
  copy_state_out();
  while (live_.checkpoints.size() > settings_.checkpoints) live_.drop_checkpoint();
}

void ConversationCache::copy_state_out() {
  Checkpoint taken{static_cast<uint32_t>(live_.tokens.size()), pool_.take(state_blocks_)};
  for (size_t block = 0; block < state_blocks_; ++block) {
    const std::span<std::byte> part = state_part(taken, block);
    home_.queue.copy(part.data(), home_.sequences.state(home_.slot) + block * pool_.block_bytes(), part.size());
  }
  live_.checkpoints.push_back(std::move(taken));
}

// Completes the live conversation's copy in RAM, if need be at the cost of its earlier checkpoints.
bool ConversationCache::copy_live_out() {
  const auto cells = static_cast<uint32_t>(live_.tokens.size());
  if (cells == 0 || pages_for(cells) + state_blocks_ > pool_.capacity()) return false;
  const size_t first_page = live_.pages.size();
  const auto needed_blocks = [&] {
    return pages_for(cells) - first_page + (last_checkpoint() < cells ? state_blocks_ : 0);
  };
  while (!make_room(needed_blocks(), priority_of(cells))) {
    if (live_.checkpoints.empty()) return false;
    live_.drop_checkpoint();
  }
  if (last_checkpoint() < cells) copy_state_out();
  for (Block& copy : pool_.take(pages_for(cells) - first_page)) {
    home_.queue.copy(copy.get(), home_.sequences.page(home_.slot, live_.pages.size()), home_.layout.page_bytes);
    live_.pages.push_back(std::move(copy));
  }
  return true;
}

void ConversationCache::park() {
  if (live_.tokens.size() < settings_.parked_min_tokens || (settings_.parked_slots == 0 && !folder_)) return;
  live_.priority = priority_of(live_.tokens.size());
  if (!copy_live_out()) {
    floor_ = live_.priority;  // as if it had been evicted
    return;
  }
  parked_.remove_if([&](const Conversation& parked) { return parked.tokens == live_.tokens; });
  parked_.push_back(live_);
  if (parked_.size() > settings_.parked_slots) evict_up_to(UINT64_MAX);
}

bool ConversationCache::make_room(size_t blocks, uint64_t priority) {
  if (blocks > pool_.capacity()) return false;
  while (!pool_.reserve(blocks)) {
    if (!evict_up_to(priority)) return false;
  }
  return true;
}

// Evicts the conversation of the lowest priority, unless that is above `priority`.
bool ConversationCache::evict_up_to(uint64_t priority) {
  const auto lowest = std::min_element(parked_.begin(), parked_.end(),
                                       [](const auto& a, const auto& b) { return a.priority < b.priority; });
  if (lowest == parked_.end() || lowest->priority > priority) return false;
  floor_ = std::max(floor_, lowest->priority);
  if (lowest->tokens.size() >= shortest_saved_on_eviction) save(*lowest);
  parked_.erase(lowest);
  return true;
}

void ConversationCache::prepare(std::span<const Token> live) {
  const size_t pages = settings_.parked_slots > 0 ? pages_for(static_cast<uint32_t>(live.size())) : 0;
  const size_t states = (settings_.parked_slots > 0 ? 1 : 0) + std::min(settings_.checkpoints, 2U);
  pool_.grow_ahead(pages - std::min(pages, live_.pages.size()) + states * state_blocks_);
}

void ConversationCache::forget_live() {
  live_ = {};
  home_.sequences.resize(home_.slot, 0);
}

void ConversationCache::save_all(std::span<const Token> live) {
  if (!folder_) return;
  for (; !parked_.empty(); parked_.pop_front()) save(parked_.front());
  live_.tokens.assign(live.begin(), live.end());
  if (live.size() >= settings_.parked_min_tokens && copy_live_out()) save(live_);
  forget_live();
}

void ConversationCache::save(const Conversation& conversation) {
  if (!folder_) return;
  std::vector<uint32_t> checkpoint_cells;
  for (const Checkpoint& checkpoint : conversation.checkpoints) checkpoint_cells.push_back(checkpoint.cells);
  const std::vector<std::span<std::byte>> written = parts(conversation);
  home_.queue.synchronize();
  folder_->save(conversation.tokens, checkpoint_cells,
                std::vector<std::span<const std::byte>>(written.begin(), written.end()));
}

// A saved conversation's state: its pages, then its checkpoints.
std::vector<std::span<std::byte>> ConversationCache::parts(const Conversation& conversation) const {
  std::vector<std::span<std::byte>> all;
  for (const Block& page : conversation.pages) all.emplace_back(page.get(), home_.layout.page_bytes);
  for (const Checkpoint& checkpoint : conversation.checkpoints) {
    for (size_t block = 0; block < state_blocks_; ++block) all.push_back(state_part(checkpoint, block));
  }
  return all;
}

std::span<std::byte> ConversationCache::state_part(const Checkpoint& checkpoint, size_t block) const {
  const size_t left_bytes = home_.layout.state_bytes - block * pool_.block_bytes();
  return {checkpoint.state[block].get(), std::min(left_bytes, pool_.block_bytes())};
}

}  // namespace strata::state
