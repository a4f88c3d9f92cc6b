// What the arena and the tiers hold at one moment.
#pragma once

#include <vector>

#include "runtime/experts/source.hpp"

namespace strata::experts {

struct Occupancy {
  uint64_t arena_bytes = 0;
  uint64_t kv_bytes = 0;
  uint64_t loan_bytes = 0;
  uint64_t cache_bytes = 0;
  uint32_t experts_per_layer = 0;
  std::vector<Tier> map;  // the fastest tier that holds each expert

  // Adds the stage that has the following layers.
  Occupancy& operator+=(const Occupancy& next) {
    arena_bytes += next.arena_bytes;
    kv_bytes += next.kv_bytes;
    loan_bytes += next.loan_bytes;
    cache_bytes += next.cache_bytes;
    if (map.empty()) experts_per_layer = next.experts_per_layer;
    map.insert(map.end(), next.map.begin(), next.map.end());
    return *this;
  }
};

}  // namespace strata::experts
