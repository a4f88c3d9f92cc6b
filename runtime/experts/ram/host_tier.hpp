// The experts on the host: in RAM, and on their way there from the files.
#pragma once

#include <memory>
#include <vector>

#include "runtime/experts/cache/expert_cache.hpp"
#include "runtime/experts/catalog.hpp"
#include "runtime/experts/counters.hpp"
#include "runtime/experts/ram/ram_slots.hpp"
#include "runtime/platform/files/batch_reader.hpp"

namespace strata::experts {

// A read only ever fills a slot that was taken for it: one of RAM's, or else one of the stage's.
class HostTier {
 public:
  // The references must outlive it. It reserves its memory, but loads nothing.
  HostTier(const Catalog& catalog, ExpertCache& cache, Counters& counters);

  [[nodiscard]] RamSlots& slots() { return slots_; }
  [[nodiscard]] const RamSlots& slots() const { return slots_; }
  // For an expert that Directory::host_has.
  [[nodiscard]] strata_expert_place place(ExpertId expert) const;
  // The slot of an expert that is in RAM.
  [[nodiscard]] std::span<const std::byte> bytes_in_ram(ExpertId expert) const {
    return {slots_.address(cache_.directory.slot(Tier::ram, expert)), catalog_.sizes(expert).slot_bytes};
  }
  // Enqueues a copy to a device from a slot of RAM or the stage, or with `none` from the mapping.
  void upload(backend::Queue& queue, ExpertId expert, uint32_t ram_slot, std::byte* to) const;

  // Starts the read of an expert that is needed now, and returns the RAM slot that it fills. If the expert deserves a
  // place in RAM it is read straight into it, and so stays at no cost. Otherwise it fills the stage's slot
  // `next_stage`, which is advanced.
  uint32_t start_demand_read(ExpertId expert, uint32_t& next_stage);
  // Its first two steps: taking the slot, and entering the expert there.
  uint32_t take_read_slot(ExpertId expert, uint32_t& next_stage);
  void keep_read(ExpertId expert, uint32_t slot);
  // Adds the reads of an expert, or of some of its three matrices, to `batch_reader`. Returns their bytes.
  uint64_t start_read(BatchReader& batch_reader, ExpertId expert, uint32_t ram_slot, size_t first_matrix = 0,
                      size_t end_matrix = 3);
  // Where reads on demand go. Only a plan that reads files has one.
  [[nodiscard]] BatchReader& demand_reader() const { return *reader_; }
  // The expert that a slot of the stage last received, or `none`; the slot forgets it.
  ExpertId take_staged(uint32_t stage) { return std::exchange(staged_[stage], none); }

  // After a failure: waits for the reads in flight, and forgets what they brought.
  void recover() noexcept;

 private:
  const Catalog& catalog_;
  ExpertCache& cache_;
  Counters& counters_;
  RamSlots slots_;
  std::vector<ExpertId> staged_;
  std::unique_ptr<BatchReader> reader_;  // last, so that it finishes before the memory goes
};

}  // namespace strata::experts
