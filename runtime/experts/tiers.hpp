// The experts of one device: the three tiers, and the driving of programs through their expert layers.
#pragma once

#include <memory>
#include <span>
#include <strata/program.hpp>

#include "runtime/backend/device.hpp"
#include "runtime/experts/counters.hpp"
#include "runtime/experts/dispatch/layer_hook.hpp"
#include "runtime/experts/occupancy.hpp"
#include "runtime/experts/settings.hpp"
#include "runtime/memory/arena.hpp"
#include "runtime/memory/plan.hpp"

namespace strata::experts {

enum class Pass : uint8_t { step, chunk };

// How a program spells each of its expert layers:
//   route, post, [cut], any other ops, [cut], experts, [cut], join
// Empty segments are fine. Null addresses leave their operands out, and without host_choices there is no `post`.
struct Wiring {
  bool cuts = false;
  int32_t* host_choices = nullptr;
  float* host_x = nullptr;
  float* host_results = nullptr;
  const strata_expert_place* first_places = nullptr;
  uint32_t places_stride = 0;
  float* first_host_logits = nullptr;
  float* first_host_guesses = nullptr;  // see Exchange::guess_logits
  size_t host_logits_stride = 0;        // of both

  strata_mailbox* mailbox = nullptr;
  const uint32_t* first_ticket = nullptr;  // the tiers keep it up; the engine need not write it
  uint32_t mailbox_deadline_ms = 0;

  [[nodiscard]] const strata_expert_place* places(uint32_t layer) const {
    return first_places + size_t{layer} * places_stride;
  }
  [[nodiscard]] float* host_logits(uint32_t layer) const { return first_host_logits + layer * host_logits_stride; }
  [[nodiscard]] float* host_guesses(uint32_t layer) const {
    return first_host_guesses != nullptr ? first_host_guesses + layer * host_logits_stride : nullptr;
  }
};

// For measuring a workspace before there is a plan: a chunk's or a decode step's wiring at its most demanding, with
// addresses that must never be used.
Wiring wiring_for_sizing(Pass pass);

// One thread at a time may use it, but any may read the counters and the occupancy. After an exception it is
// consistent, and can be used again if the device can.
class Tiers {
 public:
  // Allocates the pinned buffers, and becomes the tenant of `arena`, which must outlive it. `worker` is the CPU
  // plugin's device, which may be `device` itself; only a tiered plan needs it. A model without experts has no sources.
  Tiers(const backend::Device& device, const std::optional<backend::Device>& worker, memory::MemoryPlan plan,
        memory::Arena& arena, const std::vector<LayerSource>& sources, const Settings& settings);
  Tiers(const Tiers&) = delete;
  Tiers& operator=(const Tiers&) = delete;
  ~Tiers();

  // Loads the experts, which comes before any use but of `plan`. They pin all the RAM that the system still allows, so
  // whatever else must be pinned is allocated first.
  void load();
  // Releases the arena, and frees all else that the tiers have made from any device, but for pinnings. RAM keeps its
  // experts, and what was learned stays.
  void leave_device();
  // If it throws, `leave_device` must follow.
  void return_to_device(const memory::ArenaPlan& arena_plan);

  [[nodiscard]] const memory::MemoryPlan& plan() const;
  [[nodiscard]] Wiring wiring(Pass pass, uint32_t rows) const;

  // Launch a program that was built with the matching wiring, and wait for the queue. A chunk's `ring` is
  // plan().ring_bytes of a loan.
  void run_step(backend::Queue& queue, const backend::Executable& program, uint32_t rows, LayerRange layers);
  void run_chunk(backend::Queue& queue, const backend::Executable& program, uint32_t rows, LayerRange layers,
                 std::span<std::byte> ring, const LayerHook& between_layers = {});

  [[nodiscard]] bool uses_mailbox() const;
  // The device that computes misses; none where experts never move.
  [[nodiscard]] std::optional<backend::Device> worker() const;
  [[nodiscard]] Counters counters() const;
  // As the latest pass found it. Moves between the tiers show a little later.
  [[nodiscard]] Occupancy occupancy() const;
  // The fastest tier that holds each expert.
  [[nodiscard]] std::vector<Tier> map() const;
  // What has been learned, hottest first, for Settings::ranking at the next start.
  [[nodiscard]] std::vector<ExpertId> ranking() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace strata::experts
