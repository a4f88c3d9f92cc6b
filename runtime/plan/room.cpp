#include "runtime/plan/room.hpp"

#include <fmt/core.h>

#include <cmath>

namespace strata::plan {
namespace {

double gib_up(uint64_t bytes) { return std::ceil(static_cast<double>(bytes) / gib * 100) / 100; }

}  // namespace

uint64_t device_room_bytes(const Machine& machine, uint64_t reserve_bytes) {
  return left_of(machine.device_free_bytes, reserve_bytes) + machine.overhead_bytes;
}

uint64_t ram_budget_bytes(const Settings& settings, uint64_t available_bytes, uint64_t other_bytes) {
  const uint64_t headroom = std::min(settings.ram_headroom_bytes, available_bytes / 4);
  return settings.ram_budget_bytes.value_or(left_of(available_bytes, other_bytes + headroom));
}

std::vector<std::string> ram_warnings(std::span<const MemoryPlan* const> plans) {
  uint64_t host_bytes = 0;
  uint64_t enough_bytes = 0;
  uint32_t lendable = 0;
  uint32_t covered = 0;
  for (const MemoryPlan* plan : plans) {
    host_bytes += plan->host_bytes();
    enough_bytes += plan->ram_levels[ram_level_without_reads];
    lendable += plan->maps_experts ? 0 : plan->lendable_slots;
    covered += plan->lendable_slots_in_ram;
  }
  std::vector<std::string> warnings;
  if (covered < lendable) {
    warnings.push_back(fmt::format(
        "RAM covers {} of the {} cache slots that prompts borrow, so long prompts read experts from the files again; "
        "--resident-budget-gib {:.2f} would cover them, and those that K/V may take",
        covered, lendable, gib_up(enough_bytes)));
  }
  if (host_bytes > plans[0]->host_available_bytes) {
    warnings.push_back(
        fmt::format("the plan takes {:.2f} GiB of RAM, but only {:.2f} GiB are free; close other programs or lower "
                    "--resident-budget-gib",
                    gib_up(host_bytes), gib_up(plans[0]->host_available_bytes)));
  }
  return warnings;
}

}  // namespace strata::plan
