#include "runtime/experts/vram/resize.hpp"

namespace strata::experts {
namespace {

// An expert that the directory no longer has in the cache, though its bytes are still in `slot`.
struct Departure {
  ExpertId expert;
  uint32_t slot;
  uint32_t new_slot = none;
};

// Takes the experts outside the directory's range off its books, and finds the hotter ones a slot inside.
std::vector<Departure> choose_departures(const TierParts& parts, memory::SlotRange before) {
  Directory& directory = parts.cache.directory;
  const memory::SlotRange range = directory.range();
  std::vector<std::vector<Scored>> outside(parts.catalog.plan().classes.size());
  std::vector<std::vector<Scored>> inside(parts.catalog.plan().classes.size());
  for (uint32_t slot = before.begin; slot < before.end; ++slot) {
    const ExpertId expert = directory.owner(Tier::vram, slot);
    auto& side = slot >= range.begin && slot < range.end ? inside : outside;
    if (expert != none) side[parts.catalog.plan().slots[slot].size_class].push_back(parts.cache.survey.scored(expert));
  }

  std::vector<Departure> departures;
  for (uint32_t size_class = 0; size_class < outside.size(); ++size_class) {
    std::vector<Scored>& coldest = inside[size_class];
    keep_coldest(coldest, outside[size_class].size());
    keep_coldest(outside[size_class], SIZE_MAX);  // so the hottest come first
    for (const Scored& leaving : outside[size_class]) {
      uint32_t new_slot = directory.take_empty(Tier::vram, size_class);
      if (new_slot == none && !coldest.empty() && coldest.back().heat * worthwhile_ratio < leaving.heat) {
        new_slot = directory.remove(Tier::vram, coldest.back().expert);
        departures.push_back({coldest.back().expert, new_slot});
        coldest.pop_back();
      }
      departures.push_back({leaving.expert, directory.remove(Tier::vram, leaving.expert), new_slot});
    }
  }
  return departures;
}

void write_back(const TierParts& parts, const Departure& departure) {
  const ExpertId expert = departure.expert;
  if (parts.catalog.plan().maps_experts || parts.cache.directory.is_in(Tier::ram, expert)) return;
  const uint32_t ram_slot = parts.cache.policy.take_ram_slot(expert, parts.cache.heat(expert));
  if (ram_slot == none) return;
  const uint64_t bytes = parts.catalog.sizes(expert).slot_bytes;
  parts.cache.directory.put(Tier::ram, expert, ram_slot);
  parts.vram.downloads().copy(parts.host.slots().address(ram_slot), parts.vram.address(departure.slot), bytes);
  parts.counters.written_back_bytes += bytes;
}

}  // namespace

void resize_cache(const TierParts& parts, memory::SlotRange range) {
  Directory& directory = parts.cache.directory;
  const memory::SlotRange before = directory.range();
  directory.next_tick();
  directory.set_range(range);
  const std::vector<Departure> departures = choose_departures(parts, before);
  for (const Departure& departure : departures) {
    if (departure.new_slot != none) directory.put(Tier::vram, departure.expert, departure.new_slot);
  }

  // One queue does both, so that a slot is written back before another expert moves into it.
  for (const Departure& departure : departures) {
    if (departure.new_slot == none) write_back(parts, departure);
  }
  for (const Departure& departure : departures) {
    if (departure.new_slot == none) continue;
    parts.vram.downloads().copy(parts.vram.address(departure.new_slot), parts.vram.address(departure.slot),
                                parts.catalog.sizes(departure.expert).slot_bytes);
  }
  parts.vram.downloads().synchronize();
  directory.confirm();
}

}  // namespace strata::experts
