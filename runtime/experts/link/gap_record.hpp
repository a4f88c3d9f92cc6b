// For how long the link is free before a layer of a prefill chunk posts its choices. It has no clock of its own.
#pragma once

#include <array>
#include <cstddef>

namespace strata::experts {

// Times are in seconds per row. For each layer: guess, then add or add_overrun.
class GapRecord {
 public:
  GapRecord() { gaps_.fill(1e-6); }

  // Gaps vary between layers. Too long a guess wastes the copies that are not routed, and too short a one idles the
  // link, so the guess rises with the share that is.
  double guess(double useful_share);
  void add(double gap);
  // The thread was busy with the guess's copies until after the post, so the gap was shorter than `busy`.
  void add_overrun(double busy);

 private:
  std::array<double, 8> gaps_{};  // of the last layers
  size_t next_ = 0;
  double guess_ = 0;
};

}  // namespace strata::experts
