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

void Runner::clear(state::Slot slot) {
  sequences_[slot].kept = 0;
  for (const auto& stage : stages_) stage->sequences().resize(slot, 0);
}

void Runner::assume(state::Slot slot, std::span<const Token> tokens) {
  sequences_[slot] = {{tokens.begin(), tokens.end()}, static_cast<uint32_t>(tokens.size())};
}

void Runner::read(state::Slot slot, std::span<const Token> tokens, const ReadHooks& hooks) {
  Sequence& sequence = sequences_[slot];
  sequence.tokens.resize(sequence.kept);
  sequence.tokens.insert(sequence.tokens.end(), tokens.begin(), tokens.end());
  for (const auto& stage : stages_) stage->cancel_chunks();
  while (sequence.kept < sequence.tokens.size()) {
    const Piece piece = next_piece(slot, sequence.kept);
    run_piece(piece);
    report_logits(piece.feed, sequence.tokens.size() - std::min(hooks.scored_rows, tokens.size()), hooks);
    feeds_ = {piece.feed};
    keep({&piece.feed.rows, 1});
    if (hooks.carry_on && !hooks.carry_on()) return;
  }
}

Runner::Piece Runner::next_piece(state::Slot slot, uint32_t cells) const {
  const std::span<const Token> tokens = sequences_[slot].tokens;
  const auto left = static_cast<uint32_t>(tokens.size() - cells);
  uint32_t rows = left;
  uint32_t window_limit = model::max_window_rows;
  for (const auto& stage : stages_) {
    const plan::MemoryPlan& plan = stage->tiers().plan();
    rows = plan.next_chunk_rows(cells, rows);
    if (plan.placement == plan::Placement::tiered) window_limit = std::min(most_rows_in_windows, rows);
  }
  const bool is_chunk = left > window_limit && rows > model::max_window_rows;
  if (!is_chunk) rows = std::min(rows, model::max_window_rows);
  return {{slot, tokens.first(cells + rows), rows}, is_chunk};
}

void Runner::run_piece(const Piece& piece) {
  const Piece next = next_piece(piece.feed.slot, piece.feed.cells());
  for (const auto& stage : stages_) {
    if (piece.is_chunk) {
      stage->run_chunk(piece.feed, next.is_chunk ? std::optional(next.feed) : std::nullopt);
    } else {
      stage->run_window({&piece.feed, 1}, Stage::WindowKind::prompt_window);
    }
  }
}

void Runner::report_logits(const Feed& feed, size_t first_scored_position, const ReadHooks& hooks) const {
  size_t position = std::max<size_t>(first_scored_position, feed.first_position());
  for (; position < feed.cells(); position += model::max_window_rows) {
    const auto rows = static_cast<uint32_t>(std::min<size_t>(feed.cells() - position, model::max_window_rows));
    last_stage().score(static_cast<uint32_t>(position - feed.first_position()), rows);
    hooks.on_logits(last_stage().logits(0, rows));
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

}  // namespace strata::engine
