// Copies memory on all of a pool's threads, since one reaches only a part of the memory's speed.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "plugins/cpu/pool.hpp"

namespace strata::cpu {

// Cached stores spare RAM where a target that is used again stays in L3. Non-temporal ones are faster where it does
// not.
enum class Stores : uint8_t { cached, non_temporal };

// `to` and `from` have the same size, and do not overlap.
void copy_with(Stores stores, std::span<std::byte> to, std::span<const std::byte> from);

// Chooses the stores from running measurements. It has no clock of its own.
class StoreRecord {
 public:
  [[nodiscard]] Stores next() const;
  // Of a copy with the stores that `next` named.
  void add(double seconds_per_byte);

 private:
  std::array<double, 2> seconds_per_byte_{};  // by Stores
  Stores favourite_ = Stores::cached;
  uint32_t copies_ = 0;  // in this period
};

// One thread at a time may use it.
class Copier {
 public:
  // `pool` must outlive it.
  explicit Copier(Pool& pool) : pool_(pool) {}

  void copy(std::span<std::byte> to, std::span<const std::byte> from);

 private:
  Pool& pool_;
  StoreRecord record_;
};

}  // namespace strata::cpu
