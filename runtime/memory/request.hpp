// What the planner is told: the model's sizes, the machine's room, and the user's settings.
#pragma once

#include <strata/types.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace strata::memory {

inline constexpr uint64_t mib = uint64_t{1} << 20;
inline constexpr uint64_t gib = uint64_t{1} << 30;

struct ExpertFormats {
  strata_type gate_up = STRATA_TYPE_F32;
  strata_type down = STRATA_TYPE_F32;
  strata_type up = gate_up;  // in the few files where it differs, `gate_up` is that of gate alone

  bool operator==(const ExpertFormats&) const = default;
};

// The routed experts. A model without them has no layers here.
struct ExpertShapes {
  uint32_t model_width = 0;        // E
  uint32_t expert_width = 0;       // F
  uint32_t experts_per_layer = 0;  // X
  uint32_t experts_per_row = 0;    // k
  std::vector<ExpertFormats> layers;

  [[nodiscard]] uint32_t total_experts() const { return experts_per_layer * static_cast<uint32_t>(layers.size()); }
};

// A KV format that a refusal may suggest.
struct KvAlternative {
  std::string name;  // as in --kv
  uint64_t page_bytes = 0;
};

struct ModelNeeds {
  ExpertShapes experts;
  uint64_t dense_bytes = 0;  // device memory for the weights that are not routed experts
  uint64_t fixed_bytes = 0;  // all other device memory outside the arena: states, tables, the decode steps' workspace
  uint64_t host_bytes = 0;   // RAM outside the tiers: row cache, pinned buffers, checkpoints, swapped-out conversations
  uint64_t host_bytes_per_chunk_row = 0;  // for each beyond Settings::chunk_rows

  uint64_t page_bytes = 0;        // one KV page, for all layers; a multiple of 256
  uint64_t layer_page_bytes = 0;  // what a chunk borrows for each page in RAM, to mirror one layer
  uint32_t page_tokens = 1;
  std::vector<KvAlternative> smaller_kv;
  // What several sequences could use together. The KV cache may grow past max_context towards it, as far as room is
  // cheap.
  uint32_t shared_tokens = 0;
  uint32_t adjacent_pages = 0;  // so many of the first pages must lie in one segment

  uint32_t step_rows = 1;  // the most in a decode step
  // The device memory that a prefill chunk borrows for itself, when its positions are below `positions`. It never
  // shrinks as either argument grows.
  std::function<uint64_t(uint32_t rows, uint32_t positions)> chunk_bytes;
  uint64_t tower_bytes = 0;  // what a vision tower borrows for the largest image, in place of a chunk
};

// Measured before anything is allocated.
struct Machine {
  bool device_is_host = false;
  // As in strata_memory_info. They do not apply to a host device, which draws on host_available_bytes.
  uint64_t device_free_bytes = 0;
  uint64_t overhead_bytes = 0;
  uint64_t future_overhead_bytes = 0;
  uint64_t host_available_bytes = 0;
  bool drives_display = false;
  bool device_takes_ram = false;  // an integrated GPU, whose memory comes out of host_available_bytes
};

enum class ChunkRule : uint8_t {
  stepped,      // --prefill auto[:N]: the largest that fits, stepping down as the KV cache grows
  fixed,        // --prefill N
  never_shrink  // --prefill auto:max-context
};

enum class RamRule : uint8_t {
  everything,  // all experts, as far as the budget goes
  absent,      // --resident-experts: only as many as can be outside VRAM at once
  mapped,      // --mmap-experts: no copy; the page cache serves
};

struct Settings {
  uint32_t max_context = 4096;

  // With a cap or an explicit cache size, a host device behaves as a separate one.
  std::optional<uint64_t> device_cap_bytes;      // --device-memory-mib: everything the process takes there
  std::optional<uint64_t> device_reserve_bytes;  // --vram-reserve-mib: left free on the card, not taken out of a cap
  std::optional<uint32_t> expert_cache_slots;    // --expert-cache N: room for N of the largest expert; 0 is allowed

  ChunkRule chunk_rule = ChunkRule::stepped;
  uint32_t chunk_rows = 8192;     // the size, or its upper limit
  bool may_double_chunk = false;  // where experts stream, and that sends none of them to the files

  uint64_t segment_bytes = gib;  // at least. Each segment wastes up to a slot and a page of the driver's

  bool kv_grow = true;
  uint32_t kv_resident_tokens = 0;  // --kv-resident: tokens past these lie in pinned RAM; 0 keeps all on the device

  RamRule ram_rule = RamRule::everything;
  std::optional<uint64_t> ram_budget_bytes;  // --resident-budget-gib
  uint64_t ram_headroom_bytes = 4 * gib;     // left free when there is no budget; at most a quarter of what is free
};

}  // namespace strata::memory
