// The part of a prompt's loan that uncached experts stream through.
#pragma once

#include "runtime/experts/vram/device_tier.hpp"

namespace strata::experts {

// Its bays are used in turn: the link fills one while the device multiplies another. Events order the two queues.
class Ring {
 public:
  struct Entry {
    ExpertId expert;
    std::byte* address;
  };
  // Experts of one layer that arrive together.
  struct Load {
    uint32_t bay = 0;
    std::vector<Entry> experts;
  };

  explicit Ring(const TierParts& parts);

  // At the start of a chunk, with nothing in flight.
  void reset(std::span<std::byte> memory) { memory_ = memory; }
  // How many experts like this one fit a bay.
  [[nodiscard]] size_t capacity(ExpertId expert) const;

  // Spreads experts over the next bays. While the cache has empty slots they go there instead, and stay.
  [[nodiscard]] std::vector<Load> assign(std::span<const ExpertId> experts);
  // Enqueues the copies, behind the latest record of `emptied`. Blocks while it reads from the files, or from
  // unpinned RAM.
  void fill(const Load& load);
  // Fills a load in part, without bouncing. Returns the rest: the unpinned experts, and pinned ones that will keep the
  // link busy while they bounce.
  [[nodiscard]] Load begin_filling(const Load& load);

  [[nodiscard]] const backend::Event& filled(const Load& load) const { return filled_[load.bay]; }
  // For the caller to record once it has enqueued the load's products.
  [[nodiscard]] const backend::Event& emptied(const Load& load) const { return emptied_[load.bay]; }

 private:
  [[nodiscard]] size_t bay_bytes() const { return memory_.size() / memory::ring_bays; }
  // Returns what is left of `direct`.
  std::span<const Entry> bounce(std::span<const Entry> entries, std::span<const Entry> direct);
  void copy_from_host(std::span<const Entry> entries);
  void copy_from_files(std::span<const Entry> entries);

  const memory::MemoryPlan& plan_;
  const Catalog& catalog_;
  ExpertCache& cache_;
  HostTier& host_;
  DeviceTier& vram_;
  Counters& counters_;
  std::span<std::byte> memory_;
  std::vector<backend::Event> filled_;
  std::vector<backend::Event> emptied_;
  uint32_t next_bay_ = 0;

  // The stage has two halves: one is read into while the other is copied from.
  std::array<backend::Event, 2> half_copied_;
  uint32_t next_half_ = 0;
};

}  // namespace strata::experts
