// How likely each expert is to be used soon. Every tier's policy compares this one number.
#pragma once

#include <span>
#include <vector>

#include "runtime/experts/source.hpp"

namespace strata::experts {

// A use adds about 1 to an expert's score. Most of that fades within dozens of rows (recency), and a small part
// within hundreds (frequency). Instead of decaying every score, later uses are counted in larger units.
class Heat {
 public:
  // `order` lists every expert, likeliest first. Its first `ranked` come from a profile, and start warmer.
  Heat(std::span<const ExpertId> order, size_t ranked);

  [[nodiscard]] float operator()(ExpertId expert) const {
    return sums_[expert].recent * worth_.recent + sums_[expert].steady * worth_.steady;
  }

  // Lets the time of a window or a chunk pass. Its uses follow, layer by layer.
  void begin_rows(uint32_t rows);
  // `choices` is [rows, k], and `first` the layer's first expert.
  void add_uses(ExpertId first, std::span<const int32_t> choices);

  // All experts by their use since the start, most used first.
  [[nodiscard]] std::vector<ExpertId> ranking() const;

 private:
  struct Pair {
    float recent = 0;
    float steady = 0;
  };

  std::vector<Pair> sums_;
  std::vector<double> total_uses_;
  Pair worth_;                  // of one unit of the sums, now
  std::vector<Pair> row_uses_;  // what a use in each row of the pass adds
};

}  // namespace strata::experts
