#include "runtime/experts/cache/policy.hpp"

#include <algorithm>
#include <utility>

namespace strata::experts {
namespace {

constexpr size_t most_copies = 512;

}  // namespace

Policy::Policy(const memory::MemoryPlan& plan, const Heat& heat, Directory& directory, Survey& survey, bool ram_adapts)
    : plan_(plan),
      heat_(heat),
      directory_(directory),
      survey_(survey),
      ram_adapts_(ram_adapts),
      copies_(plan.classes.size()),
      copies_tick_(plan.classes.size()) {}

uint32_t Policy::take_cache_slot(uint32_t size_class, float heat) {
  if (const uint32_t empty = directory_.take_empty(Tier::vram, size_class); empty != none) return empty;
  std::vector<Scored>& victims = survey_.candidates().victims[size_class];
  while (!victims.empty() && victims.back().heat < heat) {
    const auto [listed_heat, victim] = victims.back();
    victims.pop_back();
    const bool has_warmed = survey_.scored(victim).heat > listed_heat * worthwhile_ratio;
    if (directory_.is_evictable(victim) && !has_warmed && !directory_.was_held_after(victim, survey_.tick()) &&
        !directory_.is_held(victim)) {
      return directory_.remove(Tier::vram, victim);
    }
  }
  return none;
}

uint32_t Policy::take_ram_slot(ExpertId expert, float heat) {
  const uint32_t size_class = plan_.class_of_layer[expert / plan_.experts.experts_per_layer];
  uint32_t slot = directory_.take_empty(Tier::ram, size_class);
  if (slot == none && directory_.surplus_copies(size_class) > 0) slot = take_copy_slot(size_class, -1);
  if (slot == none && ram_adapts_ && plan_.reads_files) slot = take_coldest_of_layer(expert, heat);
  return slot;
}

uint32_t Policy::take_copy_slot(uint32_t size_class, float heat) {
  std::vector<Scored>& copies = copies_[size_class];
  if (copies_tick_[size_class] != survey_.tick()) copies.clear();
  for (bool relisted = false;;) {
    if (copies.empty() && !std::exchange(relisted, true)) list_copies(size_class);
    if (copies.empty() || copies.back().heat <= heat) return none;
    const ExpertId expert = copies.back().expert;
    copies.pop_back();
    if (directory_.is_in(Tier::vram, expert) && directory_.is_in(Tier::ram, expert) && !directory_.is_held(expert)) {
      return directory_.remove(Tier::ram, expert);
    }
  }
}

void Policy::list_copies(uint32_t size_class) {
  for (uint32_t slot = directory_.range().begin; slot < directory_.range().end; ++slot) {
    const ExpertId expert = directory_.owner(Tier::vram, slot);
    if (expert == none || plan_.slots[slot].size_class != size_class) continue;
    if (directory_.is_in(Tier::ram, expert) && !directory_.is_held(expert)) {
      copies_[size_class].push_back({heat_(expert), expert});
    }
  }
  keep_hottest(copies_[size_class], most_copies);
  copies_tick_[size_class] = survey_.tick();
}

// Within the layer, so that a prompt never pushes out an expert that a later layer of the same chunk needs.
uint32_t Policy::take_coldest_of_layer(ExpertId neighbour, float heat) {
  const uint32_t per_layer = plan_.experts.experts_per_layer;
  const ExpertId first = neighbour / per_layer * per_layer;
  Scored coldest{heat, none};
  for (ExpertId expert = first; expert < first + per_layer; ++expert) {
    if (directory_.fastest_tier(expert) == Tier::ram && !directory_.is_held(expert)) {
      coldest = std::min(coldest, Scored{heat_(expert), expert});
    }
  }
  return coldest.expert == none ? none : directory_.remove(Tier::ram, coldest.expert);
}

}  // namespace strata::experts
