// The device's side of strata_mailbox.
#pragma once

#include <strata/program.h>

#include "plugins/gpu/vendor.hpp"

namespace strata::gpu {

struct Mailbox {
  strata_mailbox* flags;  // null: the host gets its turn at a cut instead
  const uint32_t* first_ticket;
  uint32_t post_index;
  uint32_t deadline_ms;

  // Read early, so that it is at hand when it matters.
  [[nodiscard]] STRATA_INLINE uint32_t ticket() const { return flags != nullptr ? *first_ticket + post_index : 0; }

  // The whole block calls this once it has written what the host will read.
  STRATA_INLINE void announce_post(uint32_t own_ticket) const {
    if (flags == nullptr) return;
    __syncthreads();
    if (threadIdx.x == 0) vendor::store_release(&flags->posted, own_ticket);
  }

  // One thread waits for the ticket: reads of one host address queue up behind each other, microseconds each.
  // False after a fault, when what the ticket announces must not be read.
  [[nodiscard]] STRATA_INLINE bool wait(uint32_t strata_mailbox::*flag, uint32_t own_ticket) const {
    if (flags == nullptr) return true;
    constexpr uint64_t patience_ns = 200000;  // before it looks for an earlier fault
    const uint64_t start_ns = vendor::clock_ns();
    while (vendor::load_acquire(&(flags->*flag)) != own_ticket) {
      const uint64_t waited_ns = vendor::clock_ns() - start_ns;
      if (waited_ns < patience_ns) continue;
      if (waited_ns > uint64_t{deadline_ms} * 1000000) vendor::store_release(&flags->fault, 1);
      if (vendor::load_coherent(&flags->fault) != 0) return false;
    }
    return true;
  }
};

}  // namespace strata::gpu
