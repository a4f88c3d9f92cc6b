#include "runtime/experts/vram/mover.hpp"

#include "runtime/platform/cleanup.hpp"

namespace strata::experts {

Mover::Mover(const TierParts& parts, bool reads_files)
    : plan_(parts.catalog.plan()),
      catalog_(parts.catalog),
      cache_(parts.cache),
      host_(parts.host),
      vram_(parts.vram),
      counters_(parts.counters),
      reader_(reads_files ? make_batch_reader() : nullptr) {}

void Mover::choose(double seconds, uint32_t ticks, bool steps_fetch) {
  cache_.directory.next_tick();
  // The link is full duplex, so each direction has the whole time.
  const double bytes = seconds * counters_.link_bytes_per_second;
  if (!steps_fetch) choose_promotions(bytes, ticks);
  choose_write_backs(bytes, ticks);
  choose_file_reads();
}

void Mover::choose_promotions(double bytes, uint32_t ticks) {
  std::vector<Scored>& candidates = cache_.survey.candidates().hot_on_host;
  for (; !candidates.empty() && bytes >= 0; candidates.pop_back()) {
    const Scored hot = candidates.back();
    if (cache_.directory.is_in(Tier::vram, hot.expert) || !cache_.directory.host_has(hot.expert)) continue;
    // Few experts miss, so the cache is left in peace unless this one has been wanted for a while.
    const float lasting_heat = cache_.heat.lasting(hot.expert) * cache_.survey.miss_cost(hot.expert);
    const uint32_t slot = cache_.policy.take_cache_slot(catalog_.class_of(hot.expert), lasting_heat / worthwhile_ratio);
    if (slot == none) continue;
    cache_.directory.hold(hot.expert, ticks);
    promotions_.push_back({hot.expert, slot, cache_.directory.slot(Tier::ram, hot.expert)});
    counters_.promoted_bytes += catalog_.sizes(hot.expert).slot_bytes;
    bytes -= static_cast<double>(catalog_.sizes(hot.expert).slot_bytes);
  }
}

// The RAM copies go to the coldest cached experts, which are the next to be evicted or to lose their slot to a loan.
void Mover::choose_write_backs(double bytes, uint32_t ticks) {
  Directory& directory = cache_.directory;
  std::vector<Scored>& candidates = cache_.survey.candidates().cold_without_copy;
  for (; !candidates.empty() && bytes >= 0; candidates.pop_back()) {
    const Scored cold = candidates.back();
    if (!directory.is_in(Tier::vram, cold.expert) || directory.is_in(Tier::ram, cold.expert)) continue;
    const uint32_t size_class = catalog_.class_of(cold.expert);
    uint32_t slot = cache_.policy.take_copy_slot(size_class, cold.heat * worthwhile_ratio);
    const auto pending = static_cast<int64_t>(write_backs_.size());
    if (slot == none && directory.surplus_copies(size_class) + pending < 0) {
      slot = cache_.policy.take_ram_slot(cold.expert, cold.heat);
    }
    if (slot == none) continue;
    directory.hold(cold.expert, ticks);
    write_backs_.push_back({cold.expert, directory.slot(Tier::vram, cold.expert), slot});
    bytes -= static_cast<double>(catalog_.sizes(cold.expert).slot_bytes);
    counters_.written_back_bytes += catalog_.sizes(cold.expert).slot_bytes;
  }
}

void Mover::choose_file_reads() {
  std::vector<Scored>& candidates = cache_.survey.candidates().hot_in_files;
  for (; !candidates.empty(); candidates.pop_back()) {
    const Scored hot = candidates.back();
    if (cache_.directory.fastest_tier(hot.expert) != Tier::file) continue;
    const uint32_t slot = cache_.policy.take_ram_slot(hot.expert, hot.heat / 2);  // a read is dear
    if (slot == none) continue;
    file_reads_.push_back({hot.expert, none, slot});
    host_.start_read(*reader_, hot.expert, slot);
    ++counters_.ram_moves_from_file;
  }
}

void Mover::start() {
  for (const Move& move : promotions_)
    host_.upload(vram_.uploads(), move.expert, move.ram_slot, vram_.address(move.cache_slot));
  for (const Move& move : write_backs_) {
    vram_.downloads().copy(host_.slots().address(move.ram_slot), vram_.address(move.cache_slot),
                           catalog_.sizes(move.expert).slot_bytes);
  }
}

void Mover::finish() {
  if (!promotions_.empty()) vram_.uploads().synchronize();
  if (!write_backs_.empty()) vram_.downloads().synchronize();
  if (!file_reads_.empty()) reader_->wait();
  for (const Move& move : promotions_) publish(Tier::vram, move.expert, move.cache_slot);
  for (const Move& move : write_backs_) publish(Tier::ram, move.expert, move.ram_slot);
  for (const Move& move : file_reads_) publish(Tier::ram, move.expert, move.ram_slot);
  promotions_.clear();
  write_backs_.clear();
  file_reads_.clear();
  promote_from_stage();
}

// The decode step may have needed the same expert, and been quicker.
void Mover::publish(Tier tier, ExpertId expert, uint32_t slot) {
  if (cache_.directory.is_in(tier, expert)) {
    cache_.directory.give_back(tier, slot);
  } else {
    cache_.directory.put(tier, expert, slot);
  }
}

// With next to no RAM, this is how the slots of a loan fill again.
void Mover::promote_from_stage() {
  for (uint32_t stage = 0; stage < plan_.stage_slots; ++stage) {
    const ExpertId expert = host_.take_staged(stage);
    if (expert == none || cache_.directory.is_in(Tier::vram, expert)) continue;
    const uint32_t slot = cache_.directory.take_empty(Tier::vram, catalog_.class_of(expert));
    if (slot == none) continue;
    cache_.directory.put(Tier::vram, expert, slot);
    host_.upload(vram_.uploads(), expert, host_.slots().stage_slot(stage), vram_.address(slot));
    vram_.uploads().synchronize();
    counters_.promoted_bytes += catalog_.sizes(expert).slot_bytes;
  }
}

void Mover::abandon() noexcept {
  if (reader_) ignoring_failure([&] { reader_->wait(); });
  promotions_.clear();
  write_backs_.clear();
  file_reads_.clear();
}

}  // namespace strata::experts
