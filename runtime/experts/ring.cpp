#include "runtime/experts/ring.hpp"

#include "runtime/experts/stopwatch.hpp"

namespace strata::experts {

Ring::Ring(Store& store) : store_(store), half_copied_{backend::Event(store.device), backend::Event(store.device)} {
  for (uint32_t bay = 0; bay < plan::ring_bays; ++bay) {
    filled_.emplace_back(store.device);
    emptied_.emplace_back(store.device);
  }
}

size_t Ring::capacity(ExpertId expert) const { return bay_bytes() / store_.catalog.sizes(expert).slot_bytes; }

std::vector<Ring::Load> Ring::assign(std::span<const ExpertId> experts) {
  std::vector<Load> loads;
  for (const ExpertId expert : experts) {
    if (loads.empty() || loads.back().experts.size() == capacity(expert)) {
      loads.push_back({std::exchange(next_bay_, (next_bay_ + 1) % plan::ring_bays), {}});
    }
    Load& load = loads.back();
    std::byte* address =
        memory_.data() + load.bay * bay_bytes() + load.experts.size() * store_.catalog.sizes(expert).slot_bytes;
    if (const uint32_t slot = store_.directory.take_empty(Tier::vram, store_.catalog.class_of(expert)); slot != none) {
      store_.directory.put(Tier::vram, expert, slot);
      address = store_.cache_address(slot);
    }
    load.experts.push_back({expert, address});
  }
  return loads;
}

void Ring::fill(const Load& load) {
  std::vector<Entry> on_host;
  std::vector<Entry> in_files;
  for (const Entry& entry : load.experts) {
    (store_.directory.host_has(entry.expert) ? on_host : in_files).push_back(entry);
    store_.counters.streamed_bytes += store_.catalog.sizes(entry.expert).slot_bytes;
  }
  store_.to_device.wait(emptied(load));
  copy_from_host(on_host);
  copy_from_files(in_files);
  store_.to_device.record(filled(load));
}

// Experts that are neighbours at both ends go in one copy, which keeps the link fuller.
void Ring::copy_from_host(std::span<const Entry> entries) {
  const auto ram_slot = [&](const Entry& entry) { return store_.directory.slot(Tier::ram, entry.expert); };
  while (!entries.empty()) {
    const Entry& first = entries.front();
    const uint32_t slot = ram_slot(first);
    const uint64_t slot_bytes = store_.catalog.sizes(first.expert).slot_bytes;
    uint32_t run = 1;
    while (slot != none && run < entries.size() && ram_slot(entries[run]) == slot + run &&
           store_.ram.piece_of(slot + run) == store_.ram.piece_of(slot) &&
           entries[run].address == first.address + run * slot_bytes) {
      ++run;
    }
    if (run > 1) {
      store_.to_device.copy(first.address, store_.ram.address(slot), run * slot_bytes);
    } else {
      store_.upload(store_.to_device, first.expert, slot, first.address);
    }
    entries = entries.subspan(run);
  }
}

void Ring::copy_from_files(std::span<const Entry> entries) {
  const uint32_t half_slots = store_.plan.stage_slots / 2;
  while (!entries.empty()) {
    const uint32_t half = std::exchange(next_half_, 1 - next_half_);
    half_copied_[half].wait();
    const Stopwatch waiting;
    std::vector<uint32_t> slots;
    for (uint32_t stage = half * half_slots; slots.size() < entries.size() && stage < (half + 1) * half_slots;) {
      slots.push_back(store_.start_demand_read(entries[slots.size()].expert, stage));
    }
    store_.reader->wait();
    store_.counters.prompt_file_wait_seconds += waiting.seconds();
    for (size_t i = 0; i < slots.size(); ++i)
      store_.upload(store_.to_device, entries[i].expert, slots[i], entries[i].address);
    store_.to_device.record(half_copied_[half]);
    entries = entries.subspan(slots.size());
  }
}

}  // namespace strata::experts
