#include "runtime/memory/yield_policy.hpp"

#include <algorithm>
#include <strata/formats.hpp>

#include "runtime/memory/planner/room.hpp"

namespace strata::memory {
namespace {

// Each change costs the cache its last segment, so small ones are not worth it.
constexpr uint64_t step_bytes = 256 * mib;
constexpr uint64_t most_tolerated_bytes = 64 * mib;
// These two are in units of the shortest calm.
constexpr double longest_calm = 32;
constexpr double lasting_growth = 10;

}  // namespace

int64_t YieldPolicy::advise(double now_seconds, uint64_t free_bytes, uint64_t reserve_bytes, uint64_t yielded_bytes) {
  const uint64_t missing_bytes = left_of(reserve_bytes, free_bytes);
  if (missing_bytes > std::min(most_tolerated_bytes, reserve_bytes / 8)) {
    if (grown_at_seconds_) {
      const bool was_hasty = now_seconds - *grown_at_seconds_ < lasting_growth * least_calm_seconds_;
      calm_seconds_ = was_hasty ? std::min(2 * calm_seconds_, longest_calm * least_calm_seconds_) : least_calm_seconds_;
    }
    grown_at_seconds_.reset();
    calm_.reset();
    return -static_cast<int64_t>(sdk::round_up(missing_bytes, step_bytes));
  }

  const uint64_t surplus_bytes = std::min(left_of(free_bytes, reserve_bytes), yielded_bytes);
  if (yielded_bytes == 0 || surplus_bytes < std::min(step_bytes, yielded_bytes)) {
    calm_.reset();
    return 0;
  }
  Calm calm = calm_.value_or(Calm{now_seconds, surplus_bytes});
  calm.least_surplus_bytes = std::min(calm.least_surplus_bytes, surplus_bytes);
  calm_ = calm;
  if (now_seconds - calm.since_seconds < calm_seconds_) return 0;
  grown_at_seconds_ = now_seconds;
  calm_.reset();
  return static_cast<int64_t>(calm.least_surplus_bytes);
}

}  // namespace strata::memory
