#include "runtime/experts/link/bounce_ring.hpp"

#include <algorithm>
#include <utility>

#include "runtime/platform/stopwatch.hpp"

namespace strata::experts {

BounceRing::BounceRing(const backend::Device& device, const backend::Device& worker, const memory::MemoryPlan& plan)
    : filler_(worker) {
  for (uint32_t slot = 0; slot < plan.bounce_slots; ++slot) {
    slots_.push_back(
        {backend::Buffer(device, STRATA_MEMORY_COHERENT, plan.largest_slot_bytes()), backend::Event(device)});
  }
}

const std::byte* BounceRing::fill(std::span<const std::byte> from) {
  const Slot& slot = slots_[std::exchange(next_slot_, (next_slot_ + 1) % slots_.size())];
  const Stopwatch watch;
  filler_.copy(slot.memory.data(), from.data(), from.size());
  filler_.synchronize();
  const double seen = watch.seconds() / static_cast<double>(from.size());
  // Threads that had to be woken, or were preempted, say little about the next time.
  seconds_per_byte_ += seconds_per_byte_ == 0 ? seen : (std::min(seen, 3 * seconds_per_byte_) - seconds_per_byte_) / 16;
  return slot.memory.data();
}

void BounceRing::copy(backend::Queue& queue, std::byte* to, std::span<const std::byte> from) {
  const Slot& slot = slots_[next_slot_];
  slot.emptied.wait();
  queue.copy(to, fill(from), from.size());
  queue.record(slot.emptied);
}

}  // namespace strata::experts
