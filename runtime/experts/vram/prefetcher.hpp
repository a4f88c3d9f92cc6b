// Brings guessed experts into the cache while a decode step's dense work leaves the link idle.
#pragma once

#include <span>
#include <vector>

#include "runtime/experts/dispatch/exchange.hpp"
#include "runtime/experts/link/courier.hpp"
#include "runtime/experts/link/prefetch_record.hpp"
#include "runtime/experts/vram/device_tier.hpp"

namespace strata::experts {

// An expert's slot is taken until its copy has arrived, and nothing depends on when that is: a late expert is missed
// like any other. An unpinned one would arrive too late, so the idle CPU only takes it as far as the bounce ring, from
// where its layer can fetch it. In a decode step:
//   begin_step; in each layer receive, then send and bounce; finish
class Prefetcher {
 public:
  // The time for which the link will be idle.
  struct Gap {
    double begins_in_seconds;
    double seconds;
  };

  // The references must outlive it.
  Prefetcher(const TierParts& parts, const Exchange& exchange);

  void begin_step() { record_.begin_step(); }
  // Once the exchange has read a layer's choices. Enters what has arrived in the directory.
  void receive();
  // Whether the latest `receive` did that for the expert.
  [[nodiscard]] bool has_brought(ExpertId expert) const;
  [[nodiscard]] bool is_bringing(ExpertId expert) const;
  // For the next layer, which begins with `first`.
  void send(ExpertId first, std::span<const Exchange::Guess> guesses, Gap gap);
  // For the same layer. Takes about `seconds`, but always bounces one expert if there is any.
  void bounce(ExpertId first, double seconds);
  // Where the latest `bounce` put the expert, or null.
  [[nodiscard]] const std::byte* bounced(ExpertId expert) const;
  void finish();
  // After a failure, before the tiers recover.
  void abandon() noexcept;

 private:
  struct Move {
    ExpertId expert;
    uint32_t slot;
  };

  struct Bounced {
    ExpertId expert;
    const std::byte* address;
  };

  void await_chosen();
  void enter_arrived();

  const Catalog& catalog_;
  ExpertCache& cache_;
  HostTier& host_;
  DeviceTier& vram_;
  Counters& counters_;
  const Exchange& exchange_;
  PrefetchRecord record_;

  std::vector<Exchange::Guess> absent_;  // the guesses for the coming layer that only RAM had
  std::vector<Move> moves_;              // the courier's latest batch
  bool is_batch_new_ = false;            // it is for the coming layer
  uint32_t entered_ = 0;                 // of those moves
  std::vector<ExpertId> brought_;
  std::vector<Scored> unpinned_;  // of the trusted guesses
  std::vector<Bounced> bounced_;
  std::vector<Courier::Copy> copies_;
  Courier courier_;
};

}  // namespace strata::experts
