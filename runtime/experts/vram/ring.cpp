#include "runtime/experts/vram/ring.hpp"

#include "runtime/platform/stopwatch.hpp"

namespace strata::experts {

Ring::Ring(const TierParts& parts)
    : plan_(parts.catalog.plan()),
      catalog_(parts.catalog),
      cache_(parts.cache),
      host_(parts.host),
      vram_(parts.vram),
      counters_(parts.counters),
      half_copied_{backend::Event(parts.vram.device()), backend::Event(parts.vram.device())} {
  for (uint32_t bay = 0; bay < memory::ring_bays; ++bay) {
    filled_.emplace_back(parts.vram.device());
    emptied_.emplace_back(parts.vram.device());
  }
}

size_t Ring::capacity(ExpertId expert) const { return bay_bytes() / catalog_.sizes(expert).slot_bytes; }

std::vector<Ring::Load> Ring::assign(std::span<const ExpertId> experts) {
  std::vector<Load> loads;
  for (const ExpertId expert : experts) {
    if (loads.empty() || loads.back().experts.size() == capacity(expert)) {
      loads.push_back({std::exchange(next_bay_, (next_bay_ + 1) % memory::ring_bays), {}});
    }
    Load& load = loads.back();
    std::byte* address =
        memory_.data() + load.bay * bay_bytes() + load.experts.size() * catalog_.sizes(expert).slot_bytes;
    if (const uint32_t slot = cache_.directory.take_empty(Tier::vram, catalog_.class_of(expert)); slot != none) {
      cache_.directory.put(Tier::vram, expert, slot);
      address = vram_.address(slot);
    }
    load.experts.push_back({expert, address});
  }
  return loads;
}

void Ring::fill(const Load& load) {
  std::vector<Entry> unpinned;
  std::vector<Entry> direct;
  std::vector<Entry> in_files;
  for (const Entry& entry : load.experts) {
    std::vector<Entry>& on_host = vram_.bounces(entry.expert) ? unpinned : direct;
    (cache_.directory.host_has(entry.expert) ? on_host : in_files).push_back(entry);
    counters_.streamed_bytes += catalog_.sizes(entry.expert).slot_bytes;
  }
  vram_.uploads().wait(emptied(load));
  copy_from_host(bounce(unpinned, direct));
  copy_from_files(in_files);
  vram_.uploads().record(filled(load));
}

Ring::Load Ring::begin_filling(const Load& load) {
  double idle_link_seconds = 0;
  size_t direct_count = 0;
  for (const Entry& entry : load.experts) {
    if (vram_.bounces(entry.expert)) {
      idle_link_seconds += vram_.bouncing_seconds(entry.expert) - vram_.link_seconds(entry.expert);
    } else {
      ++direct_count;
    }
  }
  size_t spare_count = direct_count * 3 / 4;  // the link needs some work until the bouncing starts
  Load now{load.bay, {}};
  Load later{load.bay, {}};
  for (const Entry& entry : load.experts) {
    if (vram_.bounces(entry.expert)) {
      later.experts.push_back(entry);
    } else if (idle_link_seconds > 0 && spare_count > 0 && cache_.directory.host_has(entry.expert)) {
      later.experts.push_back(entry);
      idle_link_seconds -= vram_.link_seconds(entry.expert);
      --spare_count;
    } else {
      now.experts.push_back(entry);
    }
  }
  if (!now.experts.empty()) fill(now);
  return later;
}

// Bouncing keeps this thread busy, so it comes first, with just enough direct copies in between to keep the link busy
// too. The others run beside whatever the thread does next.
std::span<const Ring::Entry> Ring::bounce(std::span<const Entry> entries, std::span<const Entry> direct) {
  double idle_link_seconds = 0;
  for (const Entry& entry : entries) {
    idle_link_seconds += vram_.bouncing_seconds(entry.expert) - vram_.link_seconds(entry.expert);
    for (; idle_link_seconds > 0 && !direct.empty(); direct = direct.subspan(1)) {
      vram_.upload(direct.front().expert, direct.front().address);
      idle_link_seconds -= vram_.link_seconds(direct.front().expert);
    }
    vram_.upload(entry.expert, entry.address);
  }
  return direct;
}

// Experts that are neighbours at both ends go in one copy, which keeps the link fuller.
void Ring::copy_from_host(std::span<const Entry> entries) {
  const auto ram_slot = [&](const Entry& entry) { return cache_.directory.slot(Tier::ram, entry.expert); };
  while (!entries.empty()) {
    const Entry& first = entries.front();
    const uint32_t slot = ram_slot(first);
    const uint64_t slot_bytes = catalog_.sizes(first.expert).slot_bytes;
    uint32_t run = 1;
    while (slot != none && run < entries.size() && ram_slot(entries[run]) == slot + run &&
           host_.slots().piece_of(slot + run) == host_.slots().piece_of(slot) &&
           entries[run].address == first.address + run * slot_bytes) {
      ++run;
    }
    if (run > 1) {
      vram_.uploads().copy(first.address, host_.slots().address(slot), run * slot_bytes);
    } else {
      vram_.upload(first.expert, first.address);
    }
    entries = entries.subspan(run);
  }
}

void Ring::copy_from_files(std::span<const Entry> entries) {
  const uint32_t half_slots = plan_.stage_slots / 2;
  while (!entries.empty()) {
    const uint32_t half = std::exchange(next_half_, 1 - next_half_);
    half_copied_[half].wait();
    const Stopwatch waiting;
    std::vector<uint32_t> slots;
    for (uint32_t stage = half * half_slots; slots.size() < entries.size() && stage < (half + 1) * half_slots;) {
      slots.push_back(host_.start_demand_read(entries[slots.size()].expert, stage));
    }
    host_.demand_reader().wait();
    counters_.prompt_file_wait_seconds += waiting.seconds();
    for (size_t i = 0; i < slots.size(); ++i)
      host_.upload(vram_.uploads(), entries[i].expert, slots[i], entries[i].address);
    vram_.uploads().record(half_copied_[half]);
    entries = entries.subspan(slots.size());
  }
}

}  // namespace strata::experts
