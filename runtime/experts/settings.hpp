// How the tiers behave, within their plan.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "runtime/backend/device.hpp"
#include "runtime/experts/cache/profile.hpp"
#include "runtime/memory/plan.hpp"

namespace strata::experts {

// How a decode step gives the host its turn in each layer.
enum class HandOff : uint8_t {
  automatic,  // the mailbox, if the device is not the host and passes a self-test
  segmented,
  mailbox,  // the same on any device, and an error if the test fails
};

struct Settings {
  bool exact = false;                     // the CPU's share keeps activations in F32
  std::optional<double> pcie_fraction;    // --pcie-frac; empty splits the misses by measured speeds
  std::optional<uint32_t> ram_adapt = 0;  // --ram-adapt: extra file reads per decode step; empty is off
  // --route-tail-skip, which is lossy: a decode step leaves out a missed expert that no row has among so many first
  // choices.
  std::optional<uint32_t> route_tail_skip;
  HandOff hand_off = HandOff::automatic;
  uint32_t deadline_ms = 20'000;                                     // for either side of the mailbox
  uint64_t pinning_room_bytes = backend::driver_pinning_room_bytes;  // given back when the limit is met
  std::vector<ExpertId> ranking;                                     // hottest first; may leave experts out
  ProfileFiles profiles;  // where an empty ranking is loaded from, and the learned one is saved at the end

  // For one of several stages, whose profile is a part of the model's: the expert layers before it, and in all.
  uint32_t first_layer = 0;
  std::optional<uint32_t> model_layers;
  // The device of the plan's helper_slots. Decode steps are then segmented, since the host launches its work.
  std::optional<backend::Device> helper;

  // One call at a time, during construction; `notice` also during destruction.
  std::function<void(uint64_t done_bytes, uint64_t total_bytes)> progress = [](uint64_t, uint64_t) {};
  std::function<void(const std::string&)> notice = [](const std::string&) {};

  // Whether a decode step should be segmented without trying the mailbox.
  [[nodiscard]] bool prefers_segments(const backend::Device& device, const memory::MemoryPlan& plan) const;

  // The stage's first ranking, and the saving of the one that it has learned.
  [[nodiscard]] std::vector<ExpertId> load_ranking(const memory::ExpertShapes& shapes) const;
  void save_ranking(const memory::ExpertShapes& shapes, std::span<const ExpertId> learned) const;
};

// How long a kernel may wait for the host: `deadline_ms`, or less where a watchdog would reset the device.
uint32_t kernel_deadline_ms(const backend::Device& device, uint32_t deadline_ms);

}  // namespace strata::experts
