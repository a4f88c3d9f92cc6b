#include "runtime/engine/execution/runner.hpp"

#include <algorithm>
#include <atomic>
#include <future>

namespace strata::engine {
namespace {

// A chunk has to borrow from the expert cache and stream experts, which so few rows do not repay.
constexpr uint32_t most_rows_in_steps = 48;

// Stages stand idle while a call's first chunk comes and its last goes. With this many they mostly work.
constexpr size_t chunks_per_further_stage = 3;

constexpr std::chrono::milliseconds stage_poll_interval{100};

struct PrefillInterrupted : std::exception {};

}  // namespace

std::vector<const File*> model_files(const LoadPlan& load_plan) {
  std::vector<const File*> files;
  const auto add = [&](const gguf::ModelFile& model) {
    for (size_t shard = 0; shard < model.shard_count(); ++shard) files.push_back(&model.file(shard));
  };
  add(load_plan.file);
  if (load_plan.draft_file && load_plan.draft_file->file(0).stamp() != files.front()->stamp())
    add(*load_plan.draft_file);
  return files;
}

Runner::Runner(const FittedModel& load, const Observer& observer)
    : file_watch_(model_files(*load.load_plan)), sequences_(load.load_plan->slot_count) {
  for (const FittedStage& plan : load.stages) stages_.push_back(std::make_unique<Stage>(plan, observer));
  for (const auto& stage : stages_) stage->load_experts();
  if (ImageEncoder* encoder = image_encoder()) encoder->pin_weights();  // the experts have the better use for it
  file_watch_.check_paths();
  const prefix_cache::BlockSizes sizes = state_copier().sizes();
  undo_pool_ = std::make_unique<prefix_cache::BlockPool>(
      last_stage().device(), sizes.block_bytes,
      prefix_cache::BlockPool::Limits{sizes.state_blocks * sizes.block_bytes});
}

bool Runner::is_intact(kv_cache::Slot slot) const {
  return tokens(slot).empty() ||
         std::all_of(stages_.begin(), stages_.end(), [&](auto& stage) { return stage->sequences().holds(slot); });
}

bool Runner::has_room(size_t sequences, size_t pages) const {
  return std::all_of(stages_.begin(), stages_.end(),
                     [&](auto& stage) { return stage->sequences().has_room(sequences, pages); });
}

void Runner::clear(kv_cache::Slot slot) noexcept {
  sequences_[slot].kept = 0;
  for (const auto& stage : stages_) {
    try {
      stage->sequences().resize(slot, 0);
    } catch (const std::exception&) {
      continue;  // it has then dropped every sequence, as is_intact tells
    }
  }
}

void Runner::assume(kv_cache::Slot slot, std::span<const Token> tokens, std::span<const Medium> media) {
  sequences_[slot] = {{tokens.begin(), tokens.end()}, static_cast<uint32_t>(tokens.size()), media};
}

void Runner::prefill(kv_cache::Slot slot, std::span<const Token> prompt, uint32_t most_rows, const Scoring& scoring,
                     const Pacing& pacing) {
  Absorbed& sequence = sequences_[slot];
  NextRows next = next_rows(slot, prompt, sequence.kept, std::min(most_rows, pacing.chunk_rows));
  uint32_t length = next.feed.length();
  if (next.is_chunk) {
    // A limit leaves no time for a second chunk, and no way to know the next one's size.
    const uint32_t later_rows = most_rows < prompt.size() - sequence.kept ? 0 : pacing.chunk_rows;
    const size_t most_chunks = 1 + chunks_per_further_stage * (stages_.size() - 1);
    std::vector<Feed> chunks;
    for (; next.is_chunk && chunks.size() < most_chunks; next = next_rows(slot, prompt, length, later_rows)) {
      chunks.push_back(next.feed);
      length = next.feed.length();
    }
    if (!run_chunks_or_undo(chunks, next.is_chunk ? std::optional(next.feed) : std::nullopt, scoring, pacing)) return;
  } else {
    feeds_ = {next.feed};
    run_step(Stage::StepKind::prefill_step);
    report_logits(next.feed, scoring);
    for (const auto& stage : stages_) stage->keep(feeds_, {&next.feed.rows, 1});
  }
  check_files();
  sequence.tokens.resize(sequence.kept);
  sequence.tokens.insert(sequence.tokens.end(), prompt.begin() + sequence.kept, prompt.begin() + length);
  sequence.kept = length;
}

// A chunk that stops halfway has advanced the recurrent state of its first layers, so that is copied beforehand. The
// tokens that it wrote lie past the sequence's end, where they do no harm.
bool Runner::run_chunks_or_undo(std::span<const Feed> chunks, const std::optional<Feed>& after, const Scoring& scoring,
                                const Pacing& pacing) {
  const kv_cache::Slot slot = chunks.front().slot;
  const uint32_t length = chunks.front().first_position();
  prefix_cache::StateCopier copier = state_copier();
  const size_t state_blocks = length > 0 ? copier.sizes().state_blocks : 0;
  if (total_rows(chunks) <= pacing.quick_rows || !undo_pool_->reserve(state_blocks)) {
    run_chunks(chunks, after, scoring, nullptr);
    return true;
  }
  const std::vector<prefix_cache::Block> before = undo_pool_->take(state_blocks);
  try {
    if (length > 0) copier.copy_state(slot, before, 0, prefix_cache::Direction::to_ram);
    try {
      run_chunks(chunks, after, scoring, &pacing);
      return true;
    } catch (const PrefillInterrupted&) {
      copier.resize(slot, length);
      if (length > 0) copier.copy_state(slot, before, 0, prefix_cache::Direction::to_device);
      copier.synchronize();
      return false;
    }
  } catch (...) {
    copier.drain();
    throw;
  }
}

// At each tick, stage s has chunk tick - s. `after` is the chunk that will follow these.
void Runner::run_chunks(std::span<const Feed> chunks, const std::optional<Feed>& after, const Scoring& scoring,
                        const Pacing* pacing) {
  const size_t last = stages_.size() - 1;
  const size_t ticks = chunks.size() + last;
  std::atomic<bool> stops = false;
  const auto ask = [&](double ticks_done) {
    if (pacing != nullptr && !stops) stops = pacing->is_interrupted(ticks_done / static_cast<double>(ticks));
  };
  const auto run = [&](size_t stage, size_t chunk) {
    const experts::LayerHook hook = [&](double done_share) {
      pacing->on_progress();
      const size_t tick = stage + chunk;
      if (stage == std::min(tick, last)) ask(static_cast<double>(tick) + done_share);  // the caller's own stage
      if (stops) throw PrefillInterrupted();
    };
    stages_[stage]->run_chunk(chunks[chunk], chunk + 1 < chunks.size() ? chunks[chunk + 1] : after,
                              pacing != nullptr ? hook : nullptr);
    if (stage == last) report_logits(chunks[chunk], scoring);
    stages_[stage]->keep(chunks.subspan(chunk, 1), {&chunks[chunk].rows, 1});
  };
  for (size_t tick = 0; tick < ticks; ++tick) {
    const size_t first = tick < chunks.size() ? 0 : tick + 1 - chunks.size();
    const size_t latest = std::min(tick, last);
    if (tick > 0) ask(static_cast<double>(tick));
    if (stops) throw PrefillInterrupted();
    std::vector<std::future<void>> others;
    for (size_t stage = first; stage < latest; ++stage) {
      others.push_back(std::async(std::launch::async, run, stage, tick - stage));
    }
    run(latest, tick - latest);
    for (std::future<void>& other : others) {  // the other stages may be much slower
      while (other.wait_for(stage_poll_interval) != std::future_status::ready) ask(static_cast<double>(tick));
      other.get();
    }
    for (size_t stage = first; stage <= latest && stage < last; ++stage) {
      stages_[stage]->hand_over(chunks.subspan(tick - stage, 1), *stages_[stage + 1]);
    }
  }
}

void Runner::run_step(Stage::StepKind kind) {
  for (size_t stage = 0; stage < stages_.size(); ++stage) {
    if (stage > 0) stages_[stage - 1]->hand_over(feeds_, *stages_[stage]);
    stages_[stage]->run_step(feeds_, kind);
  }
}

Runner::NextRows Runner::next_rows(kv_cache::Slot slot, std::span<const Token> prompt, uint32_t length,
                                   uint32_t most_rows) const {
  const uint32_t left = std::min(static_cast<uint32_t>(prompt.size() - length), most_rows);
  uint32_t rows = left;
  bool is_tiered = false;
  for (const auto& stage : stages_) {
    rows = stage->arena().plan().next_chunk_rows(length + stage->sequences().pages_beside(slot) * model::page_tokens,
                                                 rows);
    is_tiered = is_tiered || stage->tiers().plan().placement == memory::Placement::tiered;
  }
  const uint32_t step_limit = is_tiered ? std::min(most_rows_in_steps, rows) : model::max_step_rows;
  const bool is_chunk = left > step_limit && rows > model::max_step_rows;
  if (!is_chunk) rows = std::min(rows, model::max_step_rows);
  return {{slot, prompt.first(length + rows), rows, sequences_[slot].media}, is_chunk};
}

void Runner::report_logits(const Feed& feed, const Scoring& scoring) {
  size_t position = std::max<size_t>(scoring.first_position, feed.first_position());
  for (; position < feed.length(); position += model::max_step_rows) {
    const auto rows = static_cast<uint32_t>(std::min<size_t>(feed.length() - position, model::max_step_rows));
    last_stage().score(static_cast<uint32_t>(position - feed.first_position()), rows);
    check_files();
    scoring.on_logits(last_stage().logits(0, rows));
  }
}

void Runner::step(std::span<const Extension> extensions, bool is_tentative) {
  feeds_.clear();
  for (const Extension& extension : extensions) {
    Absorbed& sequence = sequences_[extension.slot];
    sequence.tokens.resize(sequence.kept);
    sequence.tokens.insert(sequence.tokens.end(), extension.tokens.begin(), extension.tokens.end());
    feeds_.push_back({extension.slot, sequence.tokens, static_cast<uint32_t>(extension.tokens.size()), sequence.media});
  }
  run_step(is_tentative ? Stage::StepKind::tentative_step : Stage::StepKind::scored_step);
  check_files();
}

void Runner::score_last(kv_cache::Slot slot) {
  last_stage().score_last(slot);
  check_files();
}

void Runner::keep(std::span<const uint32_t> rows) {
  for (const auto& stage : stages_) stage->keep(feeds_, rows);
  for (size_t i = 0; i < feeds_.size(); ++i) sequences_[feeds_[i].slot].kept += rows[i];
}

prefix_cache::StateCopier Runner::state_copier() const {
  std::vector<kv_cache::KvCache*> stores;
  stores.reserve(stages_.size());
  for (const auto& stage : stages_) stores.push_back(&stage->sequences());
  return prefix_cache::StateCopier(std::move(stores));
}

experts::Counters Runner::counters() const {
  experts::Counters sum = stages_.front()->tiers().counters();
  for (const auto& stage : stages().subspan(1)) sum += stage->tiers().counters();
  return sum;
}

ExpertUses Runner::expert_uses() const {
  const experts::Counters all = counters();
  const auto total = [&](uint64_t experts::Uses::*tier) { return all.decode.*tier + all.prompt.*tier; };
  return {total(&experts::Uses::vram), total(&experts::Uses::ram), total(&experts::Uses::file),
          total(&experts::Uses::on_cpu)};
}

experts::Occupancy Runner::occupancy() const {
  experts::Occupancy all;
  for (const auto& stage : stages_) all += stage->tiers().occupancy();
  return all;
}

}  // namespace strata::engine
