// Seeded data that is the same with every compiler.
#pragma once

#include <strata/types.h>

#include <cstddef>
#include <span>
#include <string_view>

namespace strata::conformance {

class Random {
 public:
  explicit Random(std::string_view seed);

  uint32_t below(size_t limit);
  float uniform(float low, float high);
  float normal();
  void fill(std::span<float> values, float deviation = 1, float mean = 0);
  // Different numbers below `limit`, in any order.
  void fill_distinct(std::span<int32_t> numbers, size_t limit);
  // Any codes, under scales of either sign that make a row's product with unit normal values about 1 in size.
  void fill_weights(strata_type type, size_t rows, size_t columns, std::byte* weights);

 private:
  uint64_t next();

  uint64_t state_ = 0;
};

}  // namespace strata::conformance
