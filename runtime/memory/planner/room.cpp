#include "runtime/memory/planner/room.hpp"

#include <fmt/core.h>

#include <cmath>

namespace strata::memory {
namespace {

double gib_up(uint64_t bytes) { return std::ceil(static_cast<double>(bytes) / gib * 100) / 100; }

}  // namespace

// A desktop's steps and videos take more as the day goes on. Where a full card spills into RAM, all slows tenfold.
uint64_t reserve_bytes(const Machine& machine, const Settings& settings) {
  return settings.device_reserve_bytes.value_or((machine.drives_display ? 1536 : 700) * mib);
}

uint64_t device_room_bytes(const Machine& machine, const Settings& settings) {
  return left_of(machine.device_free_bytes, reserve_bytes(machine, settings)) + machine.overhead_bytes;
}

uint64_t ram_headroom_bytes(const Settings& settings, uint64_t available_bytes) {
  return std::min(settings.ram_headroom_bytes, available_bytes / 4);
}

uint64_t ram_budget_bytes(const Settings& settings, uint64_t available_bytes, uint64_t other_bytes) {
  const uint64_t headroom = ram_headroom_bytes(settings, available_bytes);
  return settings.ram_budget_bytes.value_or(left_of(available_bytes, other_bytes + headroom));
}

std::vector<std::string> ram_warnings(std::span<const MemoryPlan* const> plans) {
  const uint64_t available_bytes = plans[0]->host_available_bytes;
  uint64_t other_bytes = 0;
  uint64_t forgone_bytes = 0;
  uint64_t copy_bytes = 0;
  uint64_t enough_bytes = 0;
  uint32_t lendable = 0;
  uint32_t covered = 0;
  for (const MemoryPlan* plan : plans) {
    other_bytes += plan->host_bytes() - plan->ram_expert_bytes;
    forgone_bytes += plan->host_forgone_bytes;
    copy_bytes += plan->ram_expert_bytes;
    enough_bytes += plan->ram_levels[ram_level_without_reads];
    lendable += plan->maps_experts ? 0 : plan->lendable_slots;
    covered += plan->lendable_slots_in_ram;
  }
  std::vector<std::string> warnings;
  if (covered < lendable) {
    const uint64_t missing_bytes =
        left_of(other_bytes + forgone_bytes + enough_bytes, advisable_ram_bytes(available_bytes));
    warnings.push_back(fmt::format(
        "RAM covers {} of the {} cache slots that prompts borrow, so long prompts read experts from the files again; "
        "{}",
        covered, lendable,
        missing_bytes == 0
            ? fmt::format("--resident-budget-gib {:.2f} would cover them, and those that the KV cache may take",
                          gib_up(enough_bytes))
            : fmt::format("covering them takes {:.2f} GiB more of free RAM, or a smaller file",
                          gib_up(missing_bytes))));
  }
  if (other_bytes + copy_bytes > available_bytes) {
    warnings.push_back(
        fmt::format("the plan takes {:.2f} GiB of RAM, but only {:.2f} GiB are free; close other programs{}",
                    gib_up(other_bytes + copy_bytes), gib_up(available_bytes),
                    other_bytes < available_bytes ? " or lower --resident-budget-gib" : ""));
  }
  return warnings;
}

}  // namespace strata::memory
