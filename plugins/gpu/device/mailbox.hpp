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

  // The whole block waits for the ticket. False after a fault, when what it announces must not be read.
  [[nodiscard]] STRATA_INLINE bool wait(uint32_t strata_mailbox::*flag, uint32_t own_ticket) const {
    if (flags == nullptr) return true;
    __shared__ bool has_arrived;
    if (threadIdx.x == 0) has_arrived = poll(&(flags->*flag), own_ticket);
    __syncthreads();
    return has_arrived;
  }

 private:
  [[nodiscard]] STRATA_INLINE bool poll(const uint32_t* flag, uint32_t own_ticket) const {
    const uint64_t deadline_ns = vendor::clock_ns() + uint64_t{deadline_ms} * 1000000;
    for (;;) {
      const uint32_t fault = vendor::load_coherent(&flags->fault);  // crosses the bus beside the next load
      const uint32_t seen = vendor::load_acquire(flag);
      if (fault != 0 || seen == own_ticket) return fault == 0;
      if (vendor::clock_ns() > deadline_ns) vendor::store_release(&flags->fault, 1);
    }
  }
};

}  // namespace strata::gpu
