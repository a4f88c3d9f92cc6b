// Decides from running measurements which guesses are worth fetching, and how many. It has no clock of its own.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace strata::experts {

class PrefetchRecord {
 public:
  explicit PrefetchRecord(uint32_t choices_per_row) : hit_rates_(choices_per_row) {}

  // Lets the link look a little faster, so that after a slow spell it is tried and measured again.
  void begin_step() { delay_seconds_ *= 0.95; }
  // Whether guesses of this rank are right often enough. A wrong one costs no time, but evicts an expert.
  [[nodiscard]] bool trusts(uint32_t rank) const { return hit_rates_[rank] >= 0.5F; }
  // How many copies fit a gap, if the link at its best takes `copy_seconds` for each.
  [[nodiscard]] uint32_t count_within(double gap_seconds, double copy_seconds) const;

  // Of an expert that the cache lacked, whether or not it was fetched.
  void add_guess(uint32_t rank, bool is_right) {
    hit_rates_[rank] += ((is_right ? 1.0F : 0.0F) - hit_rates_[rank]) / 64;
  }
  void add_batch(size_t copies, double copy_seconds, double seconds);

 private:
  std::vector<float> hit_rates_;  // by rank
  double delay_seconds_ = 0;      // of a batch, beyond the time of its copies
};

}  // namespace strata::experts
