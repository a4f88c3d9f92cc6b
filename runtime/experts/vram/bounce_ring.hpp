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

  // Of at most a slot. Returns once `from` has been read and the rest of the way is enqueued.
  void copy(backend::Queue& queue, std::byte* to, std::span<const std::byte> from);
  // What `copy` has lately taken to fill a slot with so many bytes; 0 until it has filled one.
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
