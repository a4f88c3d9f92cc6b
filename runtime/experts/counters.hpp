// What the tiers have done since the start.
#pragma once

#include "runtime/experts/source.hpp"

namespace strata::experts {

// A use is one row's choice of one expert. It counts for the tier in which the expert was found.
struct Uses {
  uint64_t vram = 0;
  uint64_t ram = 0;
  uint64_t file = 0;
  uint64_t on_cpu = 0;     // of those from RAM and the files; the others crossed the link
  uint64_t on_helper = 0;  // of those from VRAM
  uint64_t skipped = 0;    // of those from RAM and the files: left out by Settings::route_tail_skip

  uint64_t& of(Tier tier) {
    if (tier == Tier::vram) return vram;
    return tier == Tier::ram ? ram : file;
  }
};

// Experts that never move (any placement but `tiered`) are not counted.
struct Counters {
  Uses decode;
  Uses prompt;

  uint64_t file_read_bytes = 0;       // after loading
  uint64_t ram_moves_from_stage = 0;  // kept in RAM from a read that was needed anyway
  uint64_t ram_moves_from_file = 0;   // read only to be kept
  uint64_t guessed_reads = 0;         // experts read ahead, whose bytes count in file_read_bytes
  uint64_t right_guesses = 0;         // of those, the ones that the next layer chose
  uint64_t fetched_bytes = 0;         // to the device, for a decode step's misses
  uint64_t prefetches = 0;            // experts copied to the device before their layer chose
  uint64_t right_prefetches = 0;      // of those, the ones that it chose
  uint64_t prefetched_bytes = 0;
  uint64_t streamed_bytes = 0;      // to the device, through a prompt's ring
  uint64_t promoted_bytes = 0;      // to the device, in the background
  uint64_t written_back_bytes = 0;  // from the device to RAM

  // The thread that serves the layers, in decode steps.
  uint64_t steps = 0;
  double device_wait_seconds = 0;  // until the device posts its choices
  double placing_seconds = 0;      // from then until the device may go on
  double cpu_seconds = 0;
  uint64_t cpu_bytes = 0;  // of the experts that it computed in that time
  double file_wait_seconds = 0;

  // In prefill chunks.
  uint64_t chunks = 0;
  double prompt_link_wait_seconds = 0;
  double prompt_device_wait_seconds = 0;
  double prompt_cpu_seconds = 0;
  double prompt_file_wait_seconds = 0;

  // Measured at the start. fetched_bytes over it estimates the time that steps spent on the link.
  double link_bytes_per_second = 0;

  [[nodiscard]] uint64_t step_link_bytes() const { return fetched_bytes + prefetched_bytes; }

  // Adds another stage. Steps and chunks pass all stages, and count once.
  Counters& operator+=(const Counters& other);
};

}  // namespace strata::experts
