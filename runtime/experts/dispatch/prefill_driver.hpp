// Takes a prefill chunk through its expert layers.
#pragma once

#include "runtime/experts/dispatch/layer_hook.hpp"
#include "runtime/experts/dispatch/worker.hpp"
#include "runtime/experts/link/gap_record.hpp"
#include "runtime/experts/vram/ring.hpp"

namespace strata::experts {

// Runs a chunk whose experts, if it has any, all stay where they are. Waits for the queue.
void run_segments(backend::Queue& queue, const backend::Executable& program, uint32_t segments_per_layer,
                  const LayerHook& between_layers);

// In each layer the cached experts are wave 0, and the others stream through the ring, one wave per bay. While the
// device runs a layer's dense part, the link already brings that layer's likeliest experts. Unless the chunk is long,
// the CPU computes the experts with the fewest rows.
class PrefillDriver {
 public:
  // The references must outlive it.
  PrefillDriver(const TierParts& parts, Exchange& exchange, Worker& worker, std::optional<double> pcie_fraction);

  [[nodiscard]] bool shares_with_cpu(uint32_t rows) const;
  void run(backend::Queue& queue, const backend::Executable& program, uint32_t rows, LayerRange layers,
           std::span<std::byte> ring_memory, const LayerHook& between_layers);

 private:
  void adapt_cpu_share(double lead);
  // Whether bouncing went on until after it.
  bool await_post();
  void call_hook(const LayerHook& hook, double done_share);
  [[nodiscard]] size_t prefetch_count(std::span<const Scored> candidates, uint32_t rows);
  void prefetch(uint32_t layer, uint32_t rows);
  void finish_prefetch();
  [[nodiscard]] std::vector<ExpertId> place_present(uint32_t layer);
  void give_cpu_its_share(uint32_t layer, std::vector<ExpertId>& absent);
  void keep_hottest_passing(uint32_t layer, std::span<const Ring::Load> waves);
  void launch_waves(backend::Queue& queue, const backend::Executable& program, uint32_t n, uint32_t layer,
                    std::span<const ExpertId> absent);

  const memory::MemoryPlan& plan_;
  const Catalog& catalog_;
  ExpertCache& cache_;
  HostTier& host_;
  DeviceTier& vram_;
  Counters& counters_;
  Exchange& exchange_;
  Worker& worker_;
  std::optional<double> pcie_fraction_;
  Ring ring_;
  backend::Event posted_;
  backend::Event link_done_;  // with the copies that the last layer was known to need

  backend::Event waves_done_;
  std::vector<Ring::Load> prefetched_;
  std::vector<Ring::Load> unfilled_;   // the parts of those that wait until this thread is free to bounce
  std::vector<bool> was_cached_;       // by index in the layer, before any of its copies
  std::vector<Tier> prefetched_from_;  // by index in the layer; Tier::vram for those that were not

  GapRecord gaps_;
  // Of the link's time in a layer, what the CPU is given. It follows whether the CPU or the device ends first.
  double cpu_time_share_ = 0.8;
  double useful_share_ = 0;  // of the last layer's uncached experts: those that were routed
};

}  // namespace strata::experts
