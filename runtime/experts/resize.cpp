#include "runtime/experts/resize.hpp"

namespace strata::experts {
namespace {

// An expert that the directory no longer has in the cache, though its bytes are still in `slot`.
struct Departure {
  ExpertId expert;
  uint32_t slot;
  uint32_t new_slot = none;
};

// Takes the experts outside the directory's range off its books, and finds the hotter ones a slot inside.
std::vector<Departure> choose_departures(Store& store, plan::SlotRange before) {
  Directory& directory = store.directory;
  const plan::SlotRange range = directory.range();
  std::vector<std::vector<Scored>> outside(store.plan.classes.size());
  std::vector<std::vector<Scored>> inside(store.plan.classes.size());
  for (uint32_t slot = before.begin; slot < before.end; ++slot) {
    const ExpertId expert = directory.owner(Tier::vram, slot);
    auto& side = slot >= range.begin && slot < range.end ? inside : outside;
    if (expert != none) side[store.plan.slots[slot].size_class].push_back({store.heat(expert), expert});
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

void write_back(Store& store, const Departure& departure) {
  const ExpertId expert = departure.expert;
  if (store.plan.maps_experts || store.directory.is_in(Tier::ram, expert)) return;
  const uint32_t ram_slot = store.policy.take_ram_slot(expert, store.heat(expert));
  if (ram_slot == none) return;
  const uint64_t bytes = store.catalog.sizes(expert).slot_bytes;
  store.directory.put(Tier::ram, expert, ram_slot);
  store.from_device.copy(store.ram.address(ram_slot), store.cache_address(departure.slot), bytes);
  store.counters.written_back_bytes += bytes;
}

}  // namespace

void resize_cache(Store& store, plan::SlotRange range) {
  Directory& directory = store.directory;
  const plan::SlotRange before = directory.range();
  directory.next_step();
  directory.set_range(range);
  const std::vector<Departure> departures = choose_departures(store, before);
  for (const Departure& departure : departures) {
    if (departure.new_slot != none) directory.put(Tier::vram, departure.expert, departure.new_slot);
  }

  // One queue does both, so that a slot is written back before another expert moves into it.
  for (const Departure& departure : departures) {
    if (departure.new_slot == none) write_back(store, departure);
  }
  for (const Departure& departure : departures) {
    if (departure.new_slot == none) continue;
    store.from_device.copy(store.cache_address(departure.new_slot), store.cache_address(departure.slot),
                           store.catalog.sizes(departure.expert).slot_bytes);
  }
  store.from_device.synchronize();
  directory.confirm();
}

}  // namespace strata::experts
