#include "runtime/engine/sharing/card.hpp"

#include <algorithm>

#include "runtime/memory/planner/room.hpp"

namespace strata::engine {

using memory::left_of;

void Card::add(const FittedStage& plan, Stage& stage) {
  const LoadPlan& whole = plan.load_plan->whole;
  const memory::MemoryPlan& first = plan.memory;
  Tenant tenant{&plan, &stage, plan.load_plan->needs(device_.plugin(), plan.machine), whole.options.memory};
  tenant.settings.max_context = whole.max_context;
  tenant.least_bytes = memory::least_arena_bytes(tenant.needs, tenant.settings, first);
  first_bytes_ += first.arena_bytes;
  least_bytes_ += tenant.least_bytes;
  outside_bytes_ += first.dense_bytes + first.fixed_bytes + first.table_bytes;
  if (plan.cap_bytes)
    room_in_cap_bytes_ =
        room_in_cap_bytes_.value_or(0) + first.arena_bytes + left_of(*plan.cap_bytes, first.device_bytes());
  if (!device_.is_host()) usual_reserve_bytes_ = memory::reserve_bytes(plan.machine, tenant.settings);
  tenants_.push_back(std::move(tenant));
}

uint64_t Card::held_bytes() const {
  uint64_t bytes = 0;
  for (const Tenant& tenant : tenants_) bytes += tenant.stage->arena().held_bytes();
  return bytes;
}

uint64_t Card::most_bytes(std::optional<uint64_t> asked_reserve_bytes) const {
  return std::min(first_bytes_, left_of(room_in_cap_bytes_.value_or(UINT64_MAX), asked_reserve_bytes.value_or(0)));
}

uint64_t Card::room_bytes(bool is_loaded) const {
  if (device_.is_host()) return UINT64_MAX;
  try {
    return left_of(device_.query_memory().free_bytes + held_bytes(), is_loaded ? 0 : outside_bytes_);
  } catch (const sdk::Error& failure) {
    if (is_loaded || failure.status() != STRATA_OUT_OF_MEMORY) throw;
    return 0;  // the card is too full to be opened
  }
}

uint64_t Card::most_reserve_bytes(bool is_loaded) const {
  return left_of(std::min(room_bytes(is_loaded), room_in_cap_bytes_.value_or(UINT64_MAX)), least_bytes_);
}

// Each gives up the same part of what it can.
uint64_t Card::share_of(const Tenant& tenant, uint64_t bytes) const {
  const uint64_t first = tenant.plan->memory.arena_bytes;
  if (bytes >= first_bytes_ || first == tenant.least_bytes) return first;
  const double kept =
      static_cast<double>(left_of(bytes, least_bytes_)) / static_cast<double>(first_bytes_ - least_bytes_);
  const uint64_t share =
      tenant.least_bytes + static_cast<uint64_t>(kept * static_cast<double>(first - tenant.least_bytes));
  const uint64_t granule = device_.is_host() ? memory::arena_alignment : memory::device_page_bytes;
  return std::max(tenant.least_bytes, share / granule * granule);
}

memory::ArenaPlan Card::plan_for(const Tenant& tenant, uint64_t arena_bytes) {
  return memory::shrink_arena(tenant.needs, tenant.settings, tenant.plan->memory, arena_bytes);
}

void Card::resize(uint64_t bytes, const std::function<void()>& vacate) {
  for (const Tenant& tenant : tenants_) {
    memory::Arena& arena = tenant.stage->arena();
    if (share_of(tenant, bytes) == arena.held_bytes()) continue;
    const memory::ArenaPlan next = plan_for(tenant, share_of(tenant, bytes));
    if (!arena.keeps_kv(next)) vacate();
    tenant.stage->sequences().queue().synchronize();
    arena.follow(next);
  }
}

void Card::reload(uint64_t bytes) {
  for (const Tenant& tenant : tenants_) tenant.stage->reload(plan_for(tenant, share_of(tenant, bytes)));
}

}  // namespace strata::engine
