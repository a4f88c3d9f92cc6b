// Pinned buffers through which experts in unpinned RAM reach the device. The driver's own way of copying such memory
// takes one thread, and blocks it.
#pragma once

#include <atomic>
#include <vector>
#include "runtime/backend/device.hpp"
#include "runtime/memory/plan.hpp"
#include "runtime/platform/threads.hpp"

namespace strata::experts {

// Its parts are used in turn: several threads fill one while the link empties another.
class BounceRing {
 public:
  struct Copy {
    std::byte* to;
    std::span<const std::byte> from;  // at most a slot
  };

  BounceRing(const backend::Device& device, const memory::MemoryPlan& plan);

  // Returns when the last has been enqueued.
  void copy(backend::Queue& queue, std::span<const Copy> copies);

 private:
  struct Part {
    backend::Buffer memory;
    backend::Event emptied;
  };

  // Where one copy stops on its way.
  struct Passage {
    std::byte* stop = nullptr;
    std::atomic<bool> has_arrived = false;
  };
  // The copies that share a part.
  struct Batch {
    const Part* part;
    size_t first;
    size_t end;
  };

  std::vector<Batch> assign(std::span<const Copy> copies, std::span<Passage> passages);

  std::vector<Part> parts_;
  size_t next_part_ = 0;
  std::optional<ThreadPool> threads_;  // from the first use
};

}  // namespace strata::experts
