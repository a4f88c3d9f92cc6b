#include "runtime/experts/heat.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace strata::experts {
namespace {

constexpr float recent_half_life_rows = 16;
constexpr float steady_half_life_rows = 256;
constexpr float steady_share = 1.0F / 32;
constexpr float negligible = 1e-18F;  // far enough from denormal numbers, which are slow, to be multiplied once

float faded(float value, float rows, float half_life_rows) {
  const float result = value * std::exp2(-rows / half_life_rows);
  return result < negligible ? 0 : result;
}

}  // namespace

Heat::Heat(std::span<const ExpertId> order, size_t ranked)
    : sums_(order.size()), total_uses_(order.size()), worth_{1, 1} {
  for (size_t rank = 0; rank < order.size(); ++rank) {
    const float best = rank < ranked ? 0.5F : 0.001F;
    sums_[order[rank]].steady = best * static_cast<float>(order.size() - rank) / static_cast<float>(order.size());
    total_uses_[order[rank]] = 100.0 * sums_[order[rank]].steady;  // so that a short run does not undo a profile
  }
}

void Heat::begin_rows(uint32_t rows) {
  worth_ = {faded(worth_.recent, static_cast<float>(rows), recent_half_life_rows),
            faded(worth_.steady, static_cast<float>(rows), steady_half_life_rows)};
  if (worth_.recent < 1e-9F) {
    // A chunk may be many half-lives long. The steady part then keeps enough to order the experts that it left out.
    const float steady_worth = std::max(worth_.steady, 1e-3F);
    for (Pair& sum : sums_) sum = {faded(sum.recent * worth_.recent, 0, 1), faded(sum.steady * steady_worth, 0, 1)};
    worth_ = {1, 1};
  }
  row_uses_.resize(rows);
  for (uint32_t row = 0; row < rows; ++row) {
    const auto age = static_cast<float>(rows - 1 - row);
    row_uses_[row] = {faded(1, age, recent_half_life_rows) / worth_.recent,
                      faded(steady_share, age, steady_half_life_rows) / worth_.steady};
  }
}

void Heat::add_uses(ExpertId first, std::span<const int32_t> choices) {
  const size_t per_row = choices.size() / row_uses_.size();
  for (size_t row = 0; row < row_uses_.size(); ++row) {
    for (const int32_t index : choices.subspan(row * per_row, per_row)) {
      const ExpertId expert = first + static_cast<uint32_t>(index);
      total_uses_[expert] += 1;
      Pair& sum = sums_[expert];
      sum.recent += row_uses_[row].recent;
      sum.steady += row_uses_[row].steady;
    }
  }
}

std::vector<ExpertId> Heat::ranking() const {
  std::vector<ExpertId> order(sums_.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](ExpertId a, ExpertId b) { return total_uses_[a] > total_uses_[b]; });
  return order;
}

}  // namespace strata::experts
