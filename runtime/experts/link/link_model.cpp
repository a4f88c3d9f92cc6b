#include "runtime/experts/link/link_model.hpp"

#include <algorithm>

namespace strata::experts {
namespace {

// The dense part is about the shortest wait that follows the host's share, since then the link was done already.
constexpr double dense_fall = 0.5;
constexpr double dense_rise = 0.005;

// Both as shares of the dense part.
constexpr double least_wait = 0.03;
constexpr double noticeable_lag = 0.1;

constexpr double slowdown_gain = 0.01;
constexpr double most_slowdown = 3;

}  // namespace

LinkModel::LinkModel(double bytes_per_second_alone, uint32_t layers, uint32_t most_rows)
    : bytes_per_second_alone_(bytes_per_second_alone),
      most_rows_(most_rows),
      dense_seconds_(size_t{layers} * most_rows) {}

void LinkModel::record(const Turn& turn) {
  const double alone_seconds = turn.fetched_bytes / bytes_per_second_alone_;
  const double after_both = std::max(turn.seconds - std::max(turn.host_seconds, alone_seconds), 0.0);
  double& dense = dense_seconds_[size_t{turn.layer} * most_rows_ + turn.rows - 1];
  if (dense == 0) {
    dense = after_both;
    return;
  }
  // A host that did not have to wait came after the post, so its times are only upper bounds.
  const bool has_waited = turn.seconds > turn.busy_seconds + least_wait * dense;
  if (after_both < dense) {
    dense += dense_fall * (after_both - dense);
  } else if (has_waited) {
    dense += dense_rise * std::min(after_both - dense, dense);
  }
  // A short fetch mostly shows fixed delays.
  if (alone_seconds < 4 * noticeable_lag * dense) return;

  // If the CPU was last, the link took at most that long.
  const double link_seconds = turn.seconds - dense;
  const bool link_was_last = has_waited && link_seconds > turn.host_seconds + noticeable_lag * dense;
  const double seen = std::clamp(link_seconds / alone_seconds, 1.0, most_slowdown);
  if (link_was_last || seen < slowdown_) slowdown_ += slowdown_gain * (seen - slowdown_);
}

}  // namespace strata::experts
