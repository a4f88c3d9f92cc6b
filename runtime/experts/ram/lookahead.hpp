// Reads experts from the files before a decode step's next layer asks for them.
#pragma once

#include "runtime/experts/dispatch/exchange.hpp"
#include "runtime/experts/ram/guess_record.hpp"
#include "runtime/experts/vram/device_tier.hpp"
#include "runtime/platform/stopwatch.hpp"

namespace strata::experts {

// Guessed experts are read only while no read on demand is under way, and only as many matrices as fit the time until
// the next could be. The directory learns of an expert when it is chosen.
//
// In each layer: note_post; for experts in the files claim and await_claimed; then read_ahead.
class Lookahead {
 public:
  // The references must outlive it.
  Lookahead(const TierParts& parts, const Exchange& exchange);

  void begin_step() { is_guessing_ = record_.begin_step(); }
  // The exchange has read a layer's choices, and the device has not gone on yet.
  void note_post();

  // The first slots of the stage, which guesses hold until read_ahead.
  [[nodiscard]] uint32_t stage_slots() const { return stage_slots_; }
  // If the expert was read ahead, does for it what HostTier::start_demand_read does. Otherwise returns `none`.
  uint32_t claim(ExpertId expert);
  void await_claimed();
  [[nodiscard]] GuessRecord& record() { return record_; }

  // Ends a layer, whose experts are computed, and starts the reads for the next, which begins with `first`.
  void read_ahead(ExpertId first, std::span<const Exchange::Guess> guesses);
  // After a failure, before the tiers recover.
  void abandon() noexcept;

 private:
  struct Guess {
    ExpertId expert = none;
    uint32_t rank = 0;
    uint32_t slot = none;
    size_t matrices = 0;  // that are read ahead
    uint64_t read_bytes = 0;
    bool is_claimed = false;
  };

  void start_reads();
  // False if a read failed.
  bool await_reads() noexcept;

  const memory::MemoryPlan& plan_;
  const Catalog& catalog_;
  ExpertCache& cache_;
  HostTier& host_;
  Counters& counters_;
  const Exchange& exchange_;
  GuessRecord record_;
  std::unique_ptr<BatchReader> reader_;

  bool is_guessing_ = false;    // in this decode step
  std::vector<Guess> guesses_;  // that are in the files, the best first
  uint32_t stage_slots_ = 0;
  std::optional<Stopwatch> gap_;
};

}  // namespace strata::experts
