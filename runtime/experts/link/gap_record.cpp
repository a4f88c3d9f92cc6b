#include "runtime/experts/link/gap_record.hpp"

#include <algorithm>

namespace strata::experts {

double GapRecord::guess(double useful_share) {
  auto sorted = gaps_;
  std::ranges::sort(sorted);
  const auto rank = static_cast<size_t>(useful_share * static_cast<double>(sorted.size()));
  guess_ = sorted[std::min(rank, sorted.size() - 1)];
  return guess_;
}

void GapRecord::add(double gap) { gaps_[next_++ % gaps_.size()] = gap; }

// Below the guess too, since copies that are slower than expected would otherwise lengthen it without end.
void GapRecord::add_overrun(double busy) { add(0.75 * std::min(busy, guess_)); }

}  // namespace strata::experts
