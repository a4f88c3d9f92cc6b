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

  // The whole block calls this once it has written what the host will read.
  STRATA_INLINE void announce_post() const {
    if (flags == nullptr) return;
    __syncthreads();
    if (threadIdx.x != 0) return;
    const uint32_t ticket = *first_ticket + post_index;
    vendor::system_fence();
    vendor::store_coherent(&flags->posted, ticket);
  }

  // The whole block waits for the ticket. False after a fault, when what it announces must not be read.
  [[nodiscard]] STRATA_INLINE bool wait(uint32_t strata_mailbox::*flag) const {
    if (flags == nullptr) return true;
    __shared__ bool has_arrived;
    if (threadIdx.x == 0) has_arrived = poll(&(flags->*flag));
    __syncthreads();
    return has_arrived;
  }

 private:
  [[nodiscard]] STRATA_INLINE bool poll(const uint32_t* flag) const {
    const uint32_t ticket = *first_ticket + post_index;
    const uint64_t deadline_ns = vendor::clock_ns() + uint64_t{deadline_ms} * 1000000;
    for (;;) {
      const uint32_t seen = vendor::load_coherent(flag);
      if (vendor::load_coherent(&flags->fault) != 0) return false;
      if (seen == ticket) break;
      if (vendor::clock_ns() > deadline_ns) {
        vendor::store_coherent(&flags->fault, 1);
        vendor::system_fence();
        return false;
      }
    }
    vendor::system_fence();
    return true;
  }
};

}  // namespace strata::gpu
