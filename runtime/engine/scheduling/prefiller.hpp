// Brings sequences to the end of their prompts, computing only the tokens that no remembered conversation has.
#pragma once

#include "runtime/engine/execution/runner.hpp"
#include "runtime/engine/prompt.hpp"
#include "runtime/engine/scheduling/prompt_marks.hpp"
#include "runtime/prefix_cache/disk/content_hash.hpp"
#include "runtime/prefix_cache/prefix_cache.hpp"

namespace strata::engine {

// If a call throws, `forget` must follow. Those that take checkpoints or change conversations may wait for the disk.
class Prefiller {
 public:
  // The load plan and the runner must outlive it.
  Prefiller(const LoadPlan& load_plan, const tokenizer::Tokenizer& tokenizer, Runner& runner, const Observer& observer,
            const prefix_cache::DiskWait& disk_wait = {});

  // Returns how many tokens of `context` the sequence now has. `context` is `prompt` and any reply so far.
  uint32_t resume(kv_cache::Slot slot, std::span<const Token> context, const Prompt& prompt);
  // Whether the next chunk waits for an image.
  [[nodiscard]] bool awaits_image(kv_cache::Slot slot) const;
  // Works on those until none is left, or `must_pause` says so.
  void encode_images(kv_cache::Slot slot, const std::function<bool()>& must_pause);
  // Prefills the next chunk of the others.
  void prefill(kv_cache::Slot slot, std::span<const Token> context, uint32_t most_rows, const Scoring& scoring = {},
               const Pacing& pacing = {});
  // Takes a checkpoint after such a chunk, if one is due.
  void end_chunk(kv_cache::Slot slot, std::span<const Token> context);
  // Takes the checkpoint at the prompt's end, if one is due. It is apart so that the first token need not wait for it.
  void begin_reply(kv_cache::Slot slot);
  // Gets the RAM that the next request will need, in the background.
  void prepare_next(kv_cache::Slot slot) { cache_.prepare(slot, runner_.tokens(slot)); }
  // Background work waits while requests run.
  void set_busy(bool is_busy) {
    if (contents_) contents_->pause(is_busy);
  }

  // Both free the slot. One keeps its conversation if there is room, the other does not trust it.
  void swap_out(kv_cache::Slot slot) { resume(slot, {}, {}); }
  void forget(kv_cache::Slot slot) noexcept;
  // Writes all conversations to the folder, if there is one.
  void save_all();

  [[nodiscard]] size_t swapped_count() const { return cache_.swapped_count(); }

 private:
  [[nodiscard]] std::vector<Token> live_keys(kv_cache::Slot slot) const {
    return prefix_keys(runner_.tokens(slot), media_[slot]);
  }

  // The index in its media of the first image that lacks both its state and its rows, or else their count.
  [[nodiscard]] size_t next_image(kv_cache::Slot slot) const;

  const prefix_cache::Settings& settings_;
  Runner& runner_;
  PromptMarks mark_finder_;
  std::unique_ptr<prefix_cache::ContentHash> contents_;  // only with a folder
  prefix_cache::PrefixCache cache_;
  std::vector<std::vector<uint32_t>> marks_;  // by slot
  std::vector<std::vector<Medium>> media_;    // likewise
  std::vector<Encoding> encodings_;           // likewise
};

}  // namespace strata::engine
