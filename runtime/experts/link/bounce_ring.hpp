// Pinned slots through which experts in unpinned RAM reach the device. The driver's own way of copying such memory
// takes one thread, and blocks it.
#pragma once

#include <vector>

#include "runtime/backend/device.hpp"
#include "runtime/memory/plan.hpp"

namespace strata::experts {

// Its slots are used in turn: the CPU plugin's threads fill one while the link empties others. One thread at a time
// may use it.
class BounceRing {
 public:
  BounceRing(const backend::Device& device, const backend::Device& worker, const memory::MemoryPlan& plan);

  [[nodiscard]] size_t slot_count() const { return slots_.size(); }
  // Copies at most a slot's bytes into the next one, which nothing may be reading. Returns where a running program
  // finds them. It does not call the device's driver.
  const std::byte* fill(std::span<const std::byte> from);
  // The same once the slot is free, and then it enqueues the rest of the way.
  void copy(backend::Queue& queue, std::byte* to, std::span<const std::byte> from);
  // What filling a slot with so many bytes has lately taken; 0 until one has been filled.
  [[nodiscard]] double filling_seconds(uint64_t bytes) const { return seconds_per_byte_ * static_cast<double>(bytes); }

 private:
  struct Slot {
    backend::Buffer memory;
    backend::Event emptied;
  };

  std::vector<Slot> slots_;
  size_t next_slot_ = 0;
  backend::Queue filler_;
  double seconds_per_byte_ = 0;
};

}  // namespace strata::experts
