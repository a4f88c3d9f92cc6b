// What the link does for a decode step's layers, learned from when the device posts. It has no clock of its own.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace strata::experts {

// A layer takes as long as the slower of the link and the CPU, and then the dense part until the next post. The link
// is slower than it was measured alone where the CPU reads the same memory, and where kernels crowd its reads out.
class LinkModel {
 public:
  // One layer's turn. Times count from its post.
  struct Turn {
    uint32_t layer = 0;
    uint32_t rows = 0;
    double fetched_bytes = 0;
    double host_seconds = 0;  // until the host's results were ready
    double busy_seconds = 0;  // until the host began to look for the next post
    double seconds = 0;       // until it saw that
  };

  LinkModel() = default;
  LinkModel(double bytes_per_second_alone, uint32_t layers, uint32_t most_rows);

  void record(const Turn& turn);

  // From the end of the layer's experts until the next post; 0 until that has been seen.
  [[nodiscard]] double dense_seconds(uint32_t layer, uint32_t rows) const {
    return dense_seconds_[std::size_t{layer} * most_rows_ + rows - 1];
  }
  // Beside the CPU's share.
  [[nodiscard]] double fetch_seconds(double bytes) const { return bytes * slowdown_ / bytes_per_second_alone_; }

 private:
  double bytes_per_second_alone_ = 0;
  uint32_t most_rows_ = 0;
  std::vector<double> dense_seconds_;  // by layer, then rows
  double slowdown_ = 1;
};

}  // namespace strata::experts
