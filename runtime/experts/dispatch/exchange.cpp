#include "runtime/experts/dispatch/exchange.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace strata::experts {
namespace {

// The indices of the largest logits, in order. Few pass the bar, which makes this several times as fast as a heap.
void find_largest(std::span<const float> logits, std::span<uint32_t> best) {
  size_t count = 0;
  float bar = 0;
  for (uint32_t index = 0; index < logits.size(); ++index) {
    if (count == best.size() && !(logits[index] > bar)) continue;
    size_t place = std::min(count, best.size() - 1);
    for (; place > 0 && logits[best[place - 1]] < logits[index]; --place) best[place] = best[place - 1];
    best[place] = index;
    count = std::min(count + 1, best.size());
    bar = logits[best[count - 1]];
  }
}

}  // namespace

Exchange::Exchange(const backend::Device& device, const memory::ExpertShapes& shapes, uint32_t most_rows,
                   uint32_t host_rows, uint32_t step_rows)
    : choices_per_row_(shapes.experts_per_row),
      width_(shapes.model_width),
      layer_count_(static_cast<uint32_t>(shapes.layers.size())),
      layer_logits_(sdk::round_up(size_t{step_rows} * shapes.experts_per_layer, 4)),
      choices_(device, STRATA_MEMORY_COHERENT, sizeof(int32_t) * most_rows * choices_per_row_),
      x_(device, STRATA_MEMORY_COHERENT, sizeof(float) * host_rows * shapes.model_width),
      results_(device, STRATA_MEMORY_COHERENT, x_.size() * choices_per_row_),
      places_(device, STRATA_MEMORY_COHERENT, sizeof(strata_expert_place) * shapes.experts_per_layer),
      logits_(device, STRATA_MEMORY_COHERENT, sizeof(float) * layer_logits_ * 2 * layer_count_),
      row_counts_(shapes.experts_per_layer) {
  std::fill_n(logits_.data(), logits_.size(), std::byte{0});
  std::fill_n(places(), shapes.experts_per_layer, strata_expert_place{.wave = STRATA_WAVE_HOST});
  posted_.reserve(size_t{most_rows} * choices_per_row_);
  chosen_.reserve(shapes.experts_per_layer);
}

void Exchange::read_choices(uint32_t rows) {
  for (const uint32_t index : chosen_) row_counts_[index] = 0;
  chosen_.clear();
  posted_.assign(choices(), choices() + size_t{rows} * choices_per_row_);
  for (const int32_t choice : posted_) {
    const auto index = static_cast<uint32_t>(choice);
    if (index >= row_counts_.size()) {
      throw std::runtime_error(fmt::format("the device chose expert {} of {}; check the plugin, or try --backend cpu",
                                           choice, row_counts_.size()));
    }
    if (row_counts_[index]++ == 0) chosen_.push_back(index);
  }
}

std::span<const Exchange::Guess> Exchange::read_guesses(uint32_t layer) {
  const size_t rows = posted_.size() / choices_per_row_;
  best_indices_.resize(posted_.size());
  for (size_t row = 0; row < rows; ++row) {
    find_largest(guess_logits(layer).subspan(row * row_counts_.size(), row_counts_.size()),
                 std::span(best_indices_).subspan(row * choices_per_row_, choices_per_row_));
  }
  guesses_.clear();
  is_guessed_.assign(row_counts_.size(), false);
  for (uint32_t rank = 0; rank < choices_per_row_; ++rank) {
    for (size_t row = 0; row < rows; ++row) {
      const uint32_t index = best_indices_[row * choices_per_row_ + rank];
      if (!is_guessed_[index]) guesses_.push_back({index, rank});
      is_guessed_[index] = true;
    }
  }
  return guesses_;
}

uint32_t Exchange::best_rank(uint32_t index) const {
  uint32_t best = choices_per_row_;
  for (uint32_t pair = 0; pair < posted_.size(); ++pair) {
    if (static_cast<uint32_t>(posted_[pair]) == index) best = std::min(best, pair % choices_per_row_);
  }
  return best;
}

void Exchange::clear_results(uint32_t index) const {
  for (size_t pair = 0; pair < posted_.size(); ++pair) {
    if (static_cast<uint32_t>(posted_[pair]) == index) std::fill_n(results() + pair * width_, width_, 0.0F);
  }
}

}  // namespace strata::experts
