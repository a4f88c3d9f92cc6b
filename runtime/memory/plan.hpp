// The memory plan: what goes where. Pure arithmetic, which everything else obeys.
#pragma once

#include <array>
#include <stdexcept>

#include "runtime/memory/arena_plan.hpp"
#include "runtime/memory/request.hpp"

namespace strata::memory {

// Says what does not fit, and which settings would.
class PlanError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

enum class Placement : uint8_t {
  in_place,  // a host device reads the experts from the mapped files
  resident,  // all experts stay in device memory; also a model without experts
  tiered,    // experts move between the device, RAM and the files
};

// The experts of all layers with the same formats. Any of them fits any slot of the class, in every tier.
struct SizeClass {
  ExpertFormats formats;
  uint64_t gate_bytes = 0;
  uint64_t up_bytes = 0;
  uint64_t down_bytes = 0;
  uint64_t gate_stride = 0;  // a slot's gate, up and down start this far apart
  uint64_t slot_bytes = 0;
  uint32_t experts = 0;
  uint32_t cache_slots = 0;
  uint32_t ram_slots = 0;

  [[nodiscard]] uint64_t expert_bytes() const { return gate_bytes + up_bytes + down_bytes; }
};

// The RAM copies of cached experts that keep a cache adapting: a decode step can only evict an expert that has one.
constexpr uint32_t swap_slots(uint32_t cache_slots) { return (cache_slots + 15) / 16; }

struct Slot {
  uint64_t offset = 0;  // in the arena
  uint32_t size_class = 0;
};

// Adjacent indices of MemoryPlan::slots.
struct SlotRange {
  uint32_t begin = 0;
  uint32_t end = 0;
};

// While loading, experts that get no place in RAM pass through a buffer of at most this size.
inline constexpr uint64_t load_buffer_bytes = 128 * mib;
// A prompt's ring is filled and multiplied in this many parts.
inline constexpr uint32_t ring_bays = 3;

// The RAM budgets that hold, in turn: the experts outside the cache; those of the lendable slots too; all that can
// ever be outside it; and all that the settings want there.
using RamLevels = std::array<uint64_t, 4>;
inline constexpr size_t ram_level_without_reads = 2;

struct MemoryPlan : ArenaPlan {
  ExpertShapes experts;
  Placement placement = Placement::resident;
  bool shares_host_memory = false;  // a host device that works on RAM where it is, and has no cache
  uint32_t max_context = 0;
  std::vector<SizeClass> classes;
  std::vector<uint32_t> class_of_layer;
  uint64_t expert_bytes = 0;  // all of them, as in the files

  // The device. device_bytes() adds up these four parts and the arena.
  uint64_t device_limit_bytes = 0;
  uint64_t overhead_bytes = 0;
  uint64_t dense_bytes = 0;
  uint64_t fixed_bytes = 0;
  uint64_t table_bytes = 0;  // the tiers' own tables

  // By ascending offset. Slots of all sizes are interleaved, so that any stretch of the arena costs every layer the
  // same share. None crosses the end of a segment.
  std::vector<Slot> slots;

  // RAM.
  uint64_t host_available_bytes = 0;
  uint64_t host_other_bytes = 0;    // everything planned but the experts' copy and stage
  uint64_t host_forgone_bytes = 0;  // what that grows by if no expert has to be read from the files
  uint64_t ram_expert_bytes = 0;
  RamLevels ram_levels{};
  uint32_t stage_slots = 0;   // buffers for reads from the files, each for the largest expert
  uint32_t bounce_slots = 0;  // the same, for experts that cross a link from unpinned RAM
  uint32_t lendable_slots = 0;
  uint32_t lendable_slots_in_ram = 0;
  bool maps_experts = false;       // experts outside the device are used from the mapped files
  bool reads_files = false;        // some may be in neither the device nor RAM
  bool direct_reads = false;       // slots have room for reads of whole blocks, which is worth it for large matrices
  uint64_t file_expert_bytes = 0;  // of those that start there
  uint32_t step_rows = 0;
  uint32_t host_rows = 0;  // the most rows for which the CPU takes a share of the experts

  // A second card that only caches and computes experts.
  uint64_t helper_bytes = 0;
  std::vector<Slot> helper_slots;

  std::vector<std::string> warnings;

  [[nodiscard]] uint64_t device_bytes() const;
  [[nodiscard]] uint64_t host_bytes() const;
  [[nodiscard]] uint64_t largest_slot_bytes() const;
  [[nodiscard]] uint64_t ring_bytes(uint32_t rows) const;
  // A chunk's workspace and its ring.
  [[nodiscard]] uint64_t loan_bytes(uint32_t rows, uint64_t workspace_bytes) const;
  [[nodiscard]] SlotRange slots_within(ByteRange range) const;
  // The slots that neither the KV cache nor the loan touches.
  [[nodiscard]] SlotRange free_slots(uint32_t pages, uint64_t loan) const;
  [[nodiscard]] uint64_t bytes_of(SlotRange range) const;
  // How many cached experts of a class should also be in RAM, while it has `cache_slots`.
  [[nodiscard]] uint32_t ram_copies(const SizeClass& sizes, uint32_t cache_slots) const;
};

// Throws PlanError unless settings.max_context can be reached.
MemoryPlan make_plan(const ModelNeeds& model, const Machine& machine, const Settings& settings);

// The smallest arena that still delivers the context of `first`, which is the plan for that model and those settings.
// Only a cache of experts that move can give room up.
uint64_t least_arena_bytes(const ModelNeeds& model, const Settings& settings, const MemoryPlan& first);
// What takes the place of its arena in `arena_bytes`, which must be at least that.
ArenaPlan shrink_arena(const ModelNeeds& model, const Settings& settings, const MemoryPlan& first,
                       uint64_t arena_bytes);

}  // namespace strata::memory
