#include "runtime/prefix_cache/prefix_cache.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "runtime/memory/request.hpp"

namespace strata::prefix_cache {
namespace {

using model::pages_for;

// Bounds the search through them, where they are so small that RAM would not.
constexpr uint32_t most_swapped_conversations = 1024;

// What lets one conversation of the full context outlast a side request, which takes two checkpoints.
uint64_t essential_cache_bytes(uint64_t kv_bytes, uint64_t state_bytes) {
  return kv_bytes + (essential_checkpoints + 2) * state_bytes;
}

}  // namespace

uint64_t PrefixCache::automatic_bytes(uint64_t kv_bytes, uint64_t state_bytes, uint64_t free_host_bytes) {
  return std::max(std::min(free_host_bytes / 16, 8 * memory::gib),
                  std::min(free_host_bytes / 8, essential_cache_bytes(kv_bytes, state_bytes)));
}

uint64_t PrefixCache::budget_bytes(const Settings& settings, const BlockSizes& sizes, uint32_t slots,
                                   uint32_t max_context, uint64_t free_host_bytes) {
  const uint64_t blocks_each = pages_for(max_context) + (uint64_t{settings.checkpoints} + 1) * sizes.state_blocks;
  // One more is on its way in.
  const uint64_t conversations = uint64_t{settings.swap_slots.value_or(most_swapped_conversations)} + slots + 1;
  const uint64_t automatic = automatic_bytes(pages_for(max_context) * sizes.block_bytes,
                                             sizes.state_blocks * sizes.block_bytes, free_host_bytes);
  return std::min(conversations * blocks_each * sizes.block_bytes, settings.cache_bytes.value_or(automatic));
}

PrefixCache::PrefixCache(StateCopier copier, Setup setup)
    : settings_(std::move(setup.settings)),
      can_rewind_(setup.can_rewind && settings_.checkpoints > 0),
      notice_(std::move(setup.notice)),
      copier_(std::move(copier)),
      pool_(setup.device, copier_.sizes().block_bytes,
            {.budget_bytes = setup.budget_bytes,
             .essential_bytes = essential_cache_bytes(pages_for(setup.max_context) * copier_.sizes().block_bytes,
                                                      copier_.sizes().state_blocks * copier_.sizes().block_bytes),
             .min_free_bytes = settings_.min_free_bytes}),
      disk_(setup.folder ? std::make_unique<DiskSwap>(copier_, std::move(setup.folder), setup.disk_wait) : nullptr),
      ram_swap_(pool_, settings_.swap_slots.value_or(most_swapped_conversations), disk_.get()),
      live_(setup.slots) {}

uint32_t PrefixCache::resume(Slot slot, std::span<const Token> live, std::span<const Token> prompt) {
  live_[slot].tokens.assign(live.begin(), live.end());
  const Lookup lookup{prompt, can_rewind_};
  while (disk_) {
    const uint32_t at_hand = std::max({own_tokens(slot, lookup), ram_swap_.reusable_tokens(lookup),
                                       live_[best_neighbour(slot, lookup)].reusable_tokens(lookup)});
    const std::optional<DiskSwap::Found> found = disk_->find(lookup, at_hand);
    if (!found) break;
    if (load(slot, *found)) return found->length;
  }
  return resume_from_ram(slot, lookup);
}

uint32_t PrefixCache::resume_from_ram(Slot slot, const Lookup& lookup) {
  Conversation& current = live_[slot];
  const uint32_t common = common_prefix(current.tokens, lookup.prompt);
  uint32_t length = own_tokens(slot, lookup);
  std::optional<Conversation> other = find_better(slot, lookup, length);
  if (!other && length == current.tokens.size()) {
    if (lookup.prompt.size() > length) checkpoint(slot, lookup.prompt.first(length));
    return length;
  }
  if (other) length = other->reusable_tokens(lookup);
  Conversation source = other ? std::move(*other) : Conversation(current);
  std::erase_if(source.checkpoints, [&](const Checkpoint& checkpoint) { return checkpoint.length > length; });
  source.pages.resize(other ? pages_for(length) : 0);
  if (length == 0 || std::min(common, length) < current.reply_start) swap_out(slot);

  if (common > 0) copier_.require_sequence(slot);
  copier_.resize(slot, length);
  if (other) {
    const uint32_t first_page = settled_pages(std::min(common, length));
    copier_.copy_pages(slot, std::span(source.pages).subspan(first_page), first_page, Direction::to_device);
  } else {
    source.pages = current.pages;
  }
  current = std::move(source);
  current.cut(length);
  if (length > 0 && !current.is_rewound()) {
    copier_.copy_state(slot, current.checkpoints.back().state, 0, Direction::to_device);
  }
  return length;
}

// After a failure the slot is empty, and the folder no longer offers that conversation.
bool PrefixCache::load(Slot slot, const DiskSwap::Found& found) {
  swap_out(slot);
  Conversation& current = live_[slot];
  current = {};
  copier_.resize(slot, 0);

  const std::vector<uint32_t>& saved = found.entry->checkpoint_lengths;
  const size_t state_blocks = copier_.sizes().state_blocks;
  Conversation loaded{.tokens = found.entry->tokens};
  for (auto length = saved.rbegin(); length != saved.rend(); ++length) {
    if (*length > found.length || (length != saved.rbegin() && *length == length[-1])) continue;
    if (loaded.checkpoints.size() == settings_.checkpoints || !ram_swap_.make_room(state_blocks, found.length)) break;
    loaded.checkpoints.insert(loaded.checkpoints.begin(), {*length, pool_.take(state_blocks)});
  }
  if (!disk_->load(slot, found, loaded.checkpoints)) {
    copier_.resize(slot, 0);
    return false;
  }
  current = std::move(loaded);
  current.cut(found.length);
  if (std::binary_search(saved.begin(), saved.end(), found.length)) current.rewound_length = 0;
  return true;
}

uint32_t PrefixCache::own_tokens(Slot slot, const Lookup& lookup) const {
  const Conversation& current = live_[slot];
  const uint32_t common = common_prefix(current.tokens, lookup.prompt);
  return common == current.tokens.size() && !current.is_rewound() ? common : current.reusable_tokens(lookup);
}

// The slot itself, if no other has more.
Slot PrefixCache::best_neighbour(Slot slot, const Lookup& lookup) const {
  Slot best = slot;
  for (Slot neighbour = 0; neighbour < live_.size(); ++neighbour) {
    if (live_[neighbour].reusable_tokens(lookup) > live_[best].reusable_tokens(lookup)) best = neighbour;
  }
  return best;
}

// A neighbour is the dearer source, so it has to be better.
std::optional<Conversation> PrefixCache::find_better(Slot slot, const Lookup& lookup, uint32_t length) {
  if (auto copied = copy_from_neighbour(slot, lookup, std::max(length, ram_swap_.reusable_tokens(lookup))))
    return copied;
  return ram_swap_.reusable_tokens(lookup) > length ? std::optional(ram_swap_.take(lookup)) : std::nullopt;
}

std::optional<Conversation> PrefixCache::copy_from_neighbour(Slot slot, const Lookup& lookup, uint32_t length) {
  const Slot neighbour = best_neighbour(slot, lookup);
  const uint32_t reusable = live_[neighbour].reusable_tokens(lookup);
  if (reusable <= length) return std::nullopt;
  Conversation copy = live_[neighbour];
  copy.cut(reusable);
  if (!ram_swap_.make_room(copy.missing_pages(), reusable)) return std::nullopt;
  copy_pages_out(neighbour, copy);
  return copy;
}

void PrefixCache::checkpoint(Slot slot, std::span<const Token> live) {
  Conversation& current = live_[slot];
  current.tokens.assign(live.begin(), live.end());
  if (settings_.checkpoints == 0 || !current.lacks_last_state()) return;
  const size_t blocks = copier_.sizes().state_blocks;
  if (!pool_.reserve(blocks)) current.pages.clear();
  while (!ram_swap_.make_room(blocks, live.size())) {
    if (current.checkpoints.empty()) return tell_of_loss(blocks, live.size());
    current.drop_checkpoint();
  }
  copy_state_out(slot);
  while (current.checkpoints.size() > settings_.checkpoints) current.drop_checkpoint();
}

// The disk is slower than RAM, but better than giving up the checkpoints that a follow-up needs.
void PrefixCache::swap_out(Slot slot) {
  const Conversation& current = live_[slot];
  const auto length = static_cast<uint32_t>(current.tokens.size());
  if (length == 0 || length < settings_.swap_min_tokens || !ram_swap_.is_open()) return;
  const bool is_worth_saving = disk_ && length >= shortest_swapped_tokens;
  if (swap_to_ram(slot, is_worth_saving ? essential_checkpoints : 0)) return;
  if (is_worth_saving) return disk_->save_from_devices(slot, current, current.lacks_last_state());
  tell_of_loss(pages_for(length) + copier_.sizes().state_blocks, length);
}

// Completes the live conversation's copy in RAM, if need be at the cost of its earlier checkpoints.
bool PrefixCache::swap_to_ram(Slot slot, size_t fewest_checkpoints) {
  Conversation& current = live_[slot];
  const auto length = static_cast<uint32_t>(current.tokens.size());
  const size_t state_blocks = copier_.sizes().state_blocks;
  if (pages_for(length) + state_blocks > pool_.capacity()) return false;
  while (!ram_swap_.make_room(current.missing_pages() + (current.lacks_last_state() ? state_blocks : 0), length)) {
    if (current.checkpoints.size() <= fewest_checkpoints) {
      ram_swap_.turn_away(length);
      return false;
    }
    current.drop_checkpoint();
  }
  if (current.lacks_last_state()) copy_state_out(slot);
  copy_pages_out(slot, current);
  ram_swap_.add(current);
  return true;
}

void PrefixCache::copy_state_out(Slot slot) {
  Conversation& current = live_[slot];
  Checkpoint taken{static_cast<uint32_t>(current.tokens.size()), pool_.take(copier_.sizes().state_blocks)};
  copier_.copy_state(slot, taken.state, 0, Direction::to_ram);
  current.checkpoints.push_back(std::move(taken));
}

void PrefixCache::copy_pages_out(Slot slot, Conversation& conversation) {
  const std::vector<Block> blocks = pool_.take(conversation.missing_pages());
  copier_.copy_pages(slot, blocks, conversation.pages.size(), Direction::to_ram);
  conversation.pages.insert(conversation.pages.end(), blocks.begin(), blocks.end());
}

// Once, and not where the cache is off or the conversation has only lost to better ones.
void PrefixCache::tell_of_loss(size_t blocks, size_t tokens) {
  if (settings_.cache_bytes == 0 || blocks <= pool_.reach() || std::exchange(has_told_of_loss_, true)) return;
  notice_(fmt::format("RAM has no room to keep a conversation of {} tokens, so it may be computed again; {}", tokens,
                      blocks > pool_.capacity() ? "raise --conversation-cache-mib" : "close other programs"));
}

void PrefixCache::prepare(Slot slot, std::span<const Token> live) {
  if (disk_) disk_->collect();
  const size_t state_blocks = copier_.sizes().state_blocks;
  const size_t to_swap = pages_for(static_cast<uint32_t>(live.size())) - live_[slot].pages.size() + state_blocks;
  pool_.grow_ahead((ram_swap_.is_open() ? to_swap : 0) + std::min(settings_.checkpoints, 2U) * state_blocks);
}

void PrefixCache::save_swapped() {
  if (disk_) ram_swap_.save_all();
}

void PrefixCache::save(Slot slot, std::span<const Token> live) {
  if (!disk_ || live.empty() || live.size() < settings_.swap_min_tokens) return;
  Conversation& current = live_[slot];
  current.tokens.assign(live.begin(), live.end());
  disk_->save_from_devices(slot, current, current.lacks_last_state());
}

}  // namespace strata::prefix_cache
