#include "runtime/engine/runner.hpp"

#include <algorithm>

namespace strata::engine {
namespace {

// A chunk has to borrow from the expert cache and stream experts, which so few rows do not repay.
constexpr uint32_t most_rows_in_windows = 64;

}  // namespace

Runner::Runner(const Blueprint& blueprint, const Observer& observer) : sequences_(blueprint.slot_count) {
  stages_.push_back(std::make_unique<Stage>(blueprint, plan_stage(blueprint, observer), observer));
}

bool Runner::is_intact(state::Slot slot) const {
  return tokens(slot).empty() ||
         std::all_of(stages_.begin(), stages_.end(), [&](auto& stage) { return stage->sequences().holds(slot); });
}

bool Runner::has_room(size_t sequences, size_t pages) const {
  return std::all_of(stages_.begin(), stages_.end(),
                     [&](auto& stage) { return stage->sequences().has_room(sequences, pages); });
}

void Runner::clear(state::Slot slot) noexcept {
  sequences_[slot].kept = 0;
  for (const auto& stage : stages_) {
    try {
      stage->sequences().resize(slot, 0);
    } catch (const std::exception&) {
      continue;  // it has then dropped every sequence, as is_intact tells
    }
  }
}

void Runner::assume(state::Slot slot, std::span<const Token> tokens) {
  sequences_[slot] = {{tokens.begin(), tokens.end()}, static_cast<uint32_t>(tokens.size())};
}

void Runner::read_piece(state::Slot slot, std::span<const Token> prompt, uint32_t most_rows, const Scoring& scoring) {
  Sequence& sequence = sequences_[slot];
  const Piece piece = next_piece(slot, prompt, sequence.kept, most_rows);
  // Under a limit the next piece's size is not known yet, so gathering its inputs would be in vain.
  const Piece next = next_piece(slot, prompt, piece.feed.cells(), most_rows < prompt.size() ? 0 : most_rows);
  for (const auto& stage : stages_) {
    if (piece.is_chunk) {
      stage->run_chunk(piece.feed, next.is_chunk ? std::optional(next.feed) : std::nullopt);
    } else {
      stage->run_window({&piece.feed, 1}, Stage::WindowKind::prompt_window);
    }
  }
  report_logits(piece.feed, scoring);
  sequence.tokens.resize(sequence.kept);
  sequence.tokens.insert(sequence.tokens.end(), piece.feed.tokens.end() - piece.feed.rows, piece.feed.tokens.end());
  feeds_ = {piece.feed};
  keep({&piece.feed.rows, 1});
}

Runner::Piece Runner::next_piece(state::Slot slot, std::span<const Token> prompt, uint32_t cells,
                                 uint32_t most_rows) const {
  const uint32_t left = std::min(static_cast<uint32_t>(prompt.size() - cells), most_rows);
  uint32_t rows = left;
  uint32_t window_limit = model::max_window_rows;
  for (const auto& stage : stages_) {
    const plan::MemoryPlan& plan = stage->tiers().plan();
    rows = plan.next_chunk_rows(cells + stage->sequences().pages_beside(slot) * model::page_cells, rows);
    if (plan.placement == plan::Placement::tiered) window_limit = std::min(most_rows_in_windows, rows);
  }
  const bool is_chunk = left > window_limit && rows > model::max_window_rows;
  if (!is_chunk) rows = std::min(rows, model::max_window_rows);
  return {{slot, prompt.first(cells + rows), rows}, is_chunk};
}

void Runner::report_logits(const Feed& feed, const Scoring& scoring) const {
  size_t position = std::max<size_t>(scoring.first_position, feed.first_position());
  for (; position < feed.cells(); position += model::max_window_rows) {
    const auto rows = static_cast<uint32_t>(std::min<size_t>(feed.cells() - position, model::max_window_rows));
    last_stage().score(static_cast<uint32_t>(position - feed.first_position()), rows);
    scoring.on_logits(last_stage().logits(0, rows));
  }
}

void Runner::step(std::span<const Extension> extensions, bool is_tentative) {
  feeds_.clear();
  for (const Extension& extension : extensions) {
    Sequence& sequence = sequences_[extension.slot];
    sequence.tokens.resize(sequence.kept);
    sequence.tokens.insert(sequence.tokens.end(), extension.tokens.begin(), extension.tokens.end());
    feeds_.push_back({extension.slot, sequence.tokens, static_cast<uint32_t>(extension.tokens.size())});
  }
  for (const auto& stage : stages_) {
    stage->run_window(feeds_, is_tentative ? Stage::WindowKind::tentative_window : Stage::WindowKind::scored_window);
  }
}

void Runner::keep(std::span<const uint32_t> rows) {
  for (const auto& stage : stages_) stage->keep(feeds_, rows);
  for (size_t i = 0; i < feeds_.size(); ++i) sequences_[feeds_[i].slot].kept += rows[i];
}

state::StateCopier Runner::state_copier() const {
  std::vector<state::SequenceStore*> stores;
  stores.reserve(stages_.size());
  for (const auto& stage : stages_) stores.push_back(&stage->sequences());
  return state::StateCopier(std::move(stores));
}

experts::Counters Runner::counters() const { return last_stage().tiers().counters(); }

ExpertUses Runner::expert_uses() const {
  const experts::Counters all = counters();
  const auto total = [&](uint64_t experts::Uses::*tier) { return all.decode.*tier + all.prompt.*tier; };
  const uint64_t host = total(&experts::Uses::on_cpu);
  return {total(&experts::Uses::vram), total(&experts::Uses::ram) + total(&experts::Uses::file) - host, host};
}

experts::Occupancy Runner::occupancy() const {
  experts::Occupancy all;
  for (const auto& stage : stages_) all += stage->tiers().occupancy();
  return all;
}

}  // namespace strata::engine
