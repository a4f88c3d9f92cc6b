// Takes a decode step through its expert layers.
#pragma once

#include "runtime/experts/dispatch/helper.hpp"
#include "runtime/experts/dispatch/mailbox.hpp"
#include "runtime/experts/dispatch/worker.hpp"
#include "runtime/experts/link/link_model.hpp"
#include "runtime/experts/ram/file_misses.hpp"
#include "runtime/experts/vram/mover.hpp"
#include "runtime/experts/vram/prefetcher.hpp"
#include "runtime/platform/stopwatch.hpp"

namespace strata::experts {

// In each layer the device computes the cached experts and fetches some of the others into the cache, while the CPU
// computes the rest from RAM and the files.
class DecodeDriver final : private LayerServer {
 public:
  // The references must outlive it. Without a mailbox, programs have cuts, and without a
  // lookahead, files are read on demand alone.
  DecodeDriver(const TierParts& parts, Exchange& exchange, Worker& worker, Mailbox* mailbox, Lookahead* lookahead,
               const Settings& settings);

  // Once the tiers are loaded, which also measures the link.
  void finish_loading();
  void run(backend::Queue& queue, const backend::Executable& program, uint32_t rows, LayerRange layers);
  [[nodiscard]] bool uses_guesses() const { return prefetcher_ || lookahead_ != nullptr; }
  // Something else has changed the cache or the heat since the last step.
  void invalidate_survey() { surveyed_ = false; }

 private:
  void run_segments(backend::Queue& queue, const backend::Executable& program);

  void place(uint32_t n) override;
  void compute(uint32_t n) override;
  void tidy(uint32_t n) override;

  void follow_guesses(uint32_t layer);
  // Expected, from the layer's post.
  [[nodiscard]] double next_post_seconds() const;
  [[nodiscard]] size_t fetch_count();
  [[nodiscard]] bool fetch(ExpertId expert);
  void give_to_cpu(ExpertId expert, const strata_expert_place& place);

  const memory::MemoryPlan& plan_;
  const Catalog& catalog_;
  ExpertCache& cache_;
  HostTier& host_;
  DeviceTier& vram_;
  Counters& counters_;
  Exchange& exchange_;
  Worker& worker_;
  Mailbox* mailbox_;
  Lookahead* lookahead_;
  FileMisses in_files_;
  Mover mover_;
  LinkModel link_;
  std::optional<Helper> helper_;
  std::optional<Prefetcher> prefetcher_;
  backend::Event posted_;
  std::optional<double> pcie_fraction_;
  std::optional<uint32_t> route_tail_skip_;
  uint32_t deadline_ms_;

  bool surveyed_ = false;
  double idle_link_seconds_ = 0;  // in the last step
  bool fetched_lately_ = false;   // for over a tenth of it
  double fetches_owed_ = 0;       // the fraction that a fixed share left over

  // The decode step.
  uint32_t rows_ = 0;
  LayerRange layers_;
  Stopwatch watch_;

  // The layer.
  LinkModel::Turn turn_;
  Stopwatch since_post_;
  ExpertId first_ = 0;
  uint32_t size_class_ = 0;
  std::vector<Scored> misses_;     // that the host has; after `place`, those left to the CPU
  std::vector<uint32_t> skipped_;  // by their index in the layer
};

}  // namespace strata::experts
