#include "runtime/experts/loader.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <numeric>
#include <utility>

#include "runtime/platform/cleanup.hpp"
#include "runtime/platform/machine.hpp"
#include "runtime/platform/stopwatch.hpp"
#include "runtime/platform/threads.hpp"

namespace strata::experts {
namespace {

class Loader {
 public:
  Loader(const TierParts& parts, std::byte* arena_start, const Settings& settings)
      : plan_(parts.catalog.plan()),
        catalog_(parts.catalog),
        cache_(parts.cache),
        host_(parts.host),
        vram_(parts.vram),
        counters_(parts.counters),
        start_(arena_start),
        settings_(settings),
        threads_(std::clamp(usable_core_count(), 4U, 16U)) {}

  void run() {
    assign_slots();
    settings_.progress(0, total_bytes_);
    fill_ram();
    if (plan_.placement == memory::Placement::tiered) measure_link();
    fill_cache();
    cache_.directory.confirm();
  }

  // RAM may have been planned to hold only what the cache does not, and then those that it lacks come first.
  void refill() {
    Directory& directory = cache_.directory;
    std::vector<ExpertId> ranking = cache_.heat.ranking();
    if (!plan_.reads_files)
      std::stable_partition(ranking.begin(), ranking.end(),
                            [&](ExpertId expert) { return !directory.is_in(Tier::ram, expert); });
    for (const ExpertId expert : ranking) {
      if (directory.is_in(Tier::vram, expert)) continue;  // after a failure to free them
      const uint32_t slot = directory.take_empty(Tier::vram, catalog_.class_of(expert));
      if (slot == none) continue;
      directory.put(Tier::vram, expert, slot);
      if (!directory.is_in(Tier::ram, expert)) only_in_cache_.push_back(expert);
    }
    std::ranges::sort(only_in_cache_);
    fill_cache();
  }

 private:
  // The hottest experts get the cache slots that are taken last, and the coldest cached ones a copy in RAM.
  void assign_slots() {
    const memory::MemoryPlan& plan = plan_;
    Directory& directory = cache_.directory;
    const auto slot_count = static_cast<uint32_t>(plan.slots.size());
    const uint32_t first_lendable = slot_count - plan.lendable_slots;
    std::vector<std::vector<uint32_t>> cache_slots(plan.classes.size());
    for (uint32_t i = 0; i < slot_count; ++i) {
      const uint32_t slot = i < first_lendable ? first_lendable - 1 - i : i;
      cache_slots[plan.slots[slot].size_class].push_back(slot);
    }

    std::vector<uint32_t> ranks(plan.classes.size());
    std::vector<ExpertId> in_ram;
    for (const ExpertId expert : cache_.heat.ranking()) {
      const uint32_t size_class = catalog_.class_of(expert);
      const memory::SizeClass& sizes = plan.classes[size_class];
      const uint32_t rank = ranks[size_class]++;
      const uint32_t first_in_ram = sizes.cache_slots - plan.ram_copies(sizes, sizes.cache_slots);
      if (rank < sizes.cache_slots) directory.put(Tier::vram, expert, cache_slots[size_class][rank]);
      if (rank >= first_in_ram && rank - first_in_ram < sizes.ram_slots) in_ram.push_back(expert);
      if (rank < first_in_ram) only_in_cache_.push_back(expert);
      if (rank < first_in_ram + sizes.ram_slots) total_bytes_ += sizes.slot_bytes;
    }
    directory.set_range(directory.range());  // no cache slot is empty now

    // In the files' order, which reads fastest and lets a prompt copy neighbours together.
    std::sort(only_in_cache_.begin(), only_in_cache_.end());
    std::sort(in_ram.begin(), in_ram.end());
    for (const ExpertId expert : in_ram) {
      directory.put(Tier::ram, expert, directory.take_empty(Tier::ram, catalog_.class_of(expert)));
    }
  }

  void read(ExpertId expert, std::byte* slot) {
    catalog_.read(expert, slot);
    const std::lock_guard lock(mutex_);
    done_bytes_ += catalog_.sizes(expert).slot_bytes;
    if (done_bytes_ == total_bytes_ || since_progress_.seconds() > 0.05) {
      since_progress_.lap();
      settings_.progress(done_bytes_, total_bytes_);
    }
  }

  // Whoever completes a piece pins it, while the others read on.
  void fill_ram() {
    constexpr uint32_t slots_per_task = 16;  // so that threads seldom meet on one huge page
    RamSlots& ram = host_.slots();
    // The stage comes first, since every read from the files passes through it.
    for (uint32_t piece = 0; piece < ram.pieces().size(); ++piece) {
      if (ram.pieces()[piece].first_slot >= ram.slot_count()) pin(piece);
    }
    std::vector<uint32_t> slots;
    for (const uint32_t index : pinning_order(static_cast<uint32_t>(ram.pieces().size()))) {
      const RamSlots::Piece& piece = ram.pieces()[index];
      if (piece.first_slot >= ram.slot_count()) continue;
      for (uint32_t i = 0; i < piece.slot_count; ++i) slots.push_back(piece.first_slot + i);
    }
    std::vector<std::atomic<uint32_t>> filled(ram.pieces().size());
    parallel_for((slots.size() + slots_per_task - 1) / slots_per_task, threads_, [&](size_t task) {
      const std::span<const uint32_t> rest = std::span(slots).subspan(task * slots_per_task);
      for (const uint32_t slot : rest.first(std::min<size_t>(slots_per_task, rest.size()))) {
        read(cache_.directory.owner(Tier::ram, slot), ram.address(slot));
        const uint32_t piece = ram.piece_of(slot);
        if (++filled[piece] == ram.pieces()[piece].slot_count) pin(piece);
      }
    });
    if (pinning_failed_) leave_room_to_pin();
  }

  void pin(uint32_t piece) {
    if (pinning_failed_) return;
    try {
      host_.slots().pin(vram_.device(), piece);
    } catch (const sdk::Error& failure) {
      if (failure.status() == STRATA_DEVICE_LOST) throw;
      if (!pinning_failed_.exchange(true)) pinning_failure_ = failure.what();
    }
  }

  void leave_room_to_pin() {
    RamSlots& ram = host_.slots();
    uint64_t all_bytes = 0;
    uint64_t pinned_bytes = 0;
    uint64_t room_bytes = 0;
    for (auto piece = static_cast<uint32_t>(ram.pieces().size()); piece-- > 0;) {
      const RamSlots::Piece& one = ram.pieces()[piece];
      if (one.pinning && one.first_slot < ram.slot_count() && room_bytes < settings_.pinning_room_bytes) {
        ram.unpin(piece);
        room_bytes += one.pages.size();
      }
      all_bytes += one.pages.size();
      if (one.pinning) pinned_bytes += one.pages.size();
    }
    settings_.notice(fmt::format("{} of the experts' {} MiB stay in unpinned RAM, which is slower: {}",
                                 (all_bytes - pinned_bytes) / memory::mib, all_bytes / memory::mib, pinning_failure_));
  }

  // Where any are pinned, only those: the others cross at the speed of a copy in RAM.
  [[nodiscard]] std::vector<uint32_t> slots_for_the_link() const {
    std::vector<uint32_t> slots(host_.slots().slot_count());
    std::iota(slots.begin(), slots.end(), 0U);
    const auto is_unpinned = [&](uint32_t slot) { return !host_.slots().is_pinned(slot); };
    if (!std::ranges::all_of(slots, is_unpinned)) std::erase_if(slots, is_unpinned);
    return slots;
  }

  // With the memory that experts will come from, into the arena while it is still empty.
  void measure_link() {
    constexpr uint32_t copies = 24;
    const std::vector<uint32_t> slots = slots_for_the_link();
    const auto copy_some = [&] {
      uint64_t bytes = 0;
      Stopwatch watch;
      for (uint32_t i = 0; i < copies; ++i) {
        uint32_t slot = plan_.reads_files ? host_.slots().stage_slot(0) : none;
        ExpertId expert = 0;
        if (!slots.empty()) {
          slot = slots[i * slots.size() / copies];
          expert = cache_.directory.owner(Tier::ram, slot);
        }
        host_.upload(vram_.uploads(), expert, slot, start_);
        bytes += catalog_.sizes(expert).slot_bytes;
      }
      vram_.uploads().synchronize();
      return static_cast<double>(bytes) / std::max(watch.lap(), 1e-9);
    };
    counters_.link_bytes_per_second = std::max({copy_some(), copy_some(), copy_some()});
  }

  void fill_cache() {
    for (uint32_t slot = 0; slot < plan_.slots.size(); ++slot) {
      const ExpertId expert = cache_.directory.owner(Tier::vram, slot);
      if (expert != none && cache_.directory.is_in(Tier::ram, expert)) vram_.upload(expert, vram_.address(slot));
    }
    vram_.uploads().synchronize();
    if (!only_in_cache_.empty()) fill_cache_from_files();
  }

  // Through two halves of a buffer: one is read into while the other is copied from.
  void fill_cache_from_files() {
    const uint64_t slot_bytes = plan_.largest_slot_bytes();
    const size_t batch = std::clamp<size_t>(memory::load_buffer_bytes / 2 / slot_bytes, 1, only_in_cache_.size());
    const HostMemory buffer(2 * batch * slot_bytes);
    std::optional<backend::Pinning> pinning;
    ignoring_failure([&] { pinning.emplace(vram_.device(), buffer.bytes()); });
    backend::Queue queue(vram_.device());
    for (size_t first = 0; first < only_in_cache_.size(); first += batch) {
      const auto experts = std::span(only_in_cache_).subspan(first, std::min(batch, only_in_cache_.size() - first));
      std::byte* half = buffer.data() + first / batch % 2 * batch * slot_bytes;
      parallel_for(experts.size(), threads_, [&](size_t i) { read(experts[i], half + i * slot_bytes); });
      queue.synchronize();
      for (size_t i = 0; i < experts.size(); ++i) {
        queue.copy(vram_.address(cache_.directory.slot(Tier::vram, experts[i])), half + i * slot_bytes,
                   catalog_.sizes(experts[i]).slot_bytes);
      }
    }
    queue.synchronize();
  }

  const memory::MemoryPlan& plan_;
  const Catalog& catalog_;
  ExpertCache& cache_;
  HostTier& host_;
  DeviceTier& vram_;
  Counters& counters_;
  std::byte* start_;  // of the arena
  const Settings& settings_;
  uint32_t threads_;
  std::vector<ExpertId> only_in_cache_;
  std::atomic<bool> pinning_failed_ = false;
  std::string pinning_failure_;  // written by whoever sets the flag

  std::mutex mutex_;  // for the callbacks and what follows
  uint64_t total_bytes_ = 0;
  uint64_t done_bytes_ = 0;
  Stopwatch since_progress_;
};

}  // namespace

void load_experts(const TierParts& parts, const memory::Arena& arena, const Settings& settings) {
  Loader(parts, arena.address(0), settings).run();
}

void refill_cache(const TierParts& parts) { Loader(parts, nullptr, {}).refill(); }

}  // namespace strata::experts
