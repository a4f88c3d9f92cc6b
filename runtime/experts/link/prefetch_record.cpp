#include "runtime/experts/link/prefetch_record.hpp"

#include <algorithm>

namespace strata::experts {

uint32_t PrefetchRecord::count_within(double gap_seconds, double copy_seconds) const {
  // A missed expert costs about half a copy, since the CPU takes the others. So one that is a little late still pays.
  constexpr double lateness_in_copies = 0.6;
  return static_cast<uint32_t>(
      std::clamp((gap_seconds - delay_seconds_) / copy_seconds + lateness_in_copies, 0.0, 1e3));
}

// A thread that was preempted once says little about the next time.
void PrefetchRecord::add_batch(size_t copies, double copy_seconds, double seconds) {
  const double delay_seconds = seconds - static_cast<double>(copies) * copy_seconds;
  delay_seconds_ += std::clamp(delay_seconds - delay_seconds_, -copy_seconds, copy_seconds / 2) / 16;
}

}  // namespace strata::experts
