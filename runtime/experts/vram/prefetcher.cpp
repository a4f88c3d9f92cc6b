#include "runtime/experts/vram/prefetcher.hpp"

#include <algorithm>
#include <thread>

#include "runtime/platform/cleanup.hpp"
#include "runtime/platform/stopwatch.hpp"

namespace strata::experts {

Prefetcher::Prefetcher(const TierParts& parts, const Exchange& exchange)
    : catalog_(parts.catalog),
      cache_(parts.cache),
      host_(parts.host),
      vram_(parts.vram),
      counters_(parts.counters),
      exchange_(exchange),
      record_(parts.catalog.plan().experts.experts_per_row),
      courier_(parts.vram.device()) {}

void Prefetcher::receive() {
  for (const auto [index, rank] : absent_) record_.add_guess(rank, exchange_.rows_of(index) > 0);
  absent_.clear();
  if (std::exchange(is_batch_new_, false)) await_chosen();
  enter_arrived();
}

// Waits a little, since whatever fetches the expert instead would wait behind its copy too.
void Prefetcher::await_chosen() {
  const uint32_t per_layer = catalog_.plan().experts.experts_per_layer;
  uint32_t needed = 0;
  for (uint32_t i = 0; i < moves_.size(); ++i) {
    if (exchange_.rows_of(moves_[i].expert % per_layer) == 0) continue;
    needed = i + 1;
    ++counters_.right_prefetches;
  }
  const double patience_seconds = vram_.link_seconds(moves_.front().expert);
  const Stopwatch watch;
  while (courier_.arrived() < needed && watch.seconds() < patience_seconds) std::this_thread::yield();
}

void Prefetcher::enter_arrived() {
  brought_.clear();
  for (const uint32_t arrived = moves_.empty() ? 0 : courier_.arrived(); entered_ < arrived; ++entered_) {
    const auto [expert, slot] = moves_[entered_];
    if (cache_.directory.is_in(Tier::vram, expert)) {
      cache_.directory.give_back(Tier::vram, slot);
    } else {
      cache_.directory.put(Tier::vram, expert, slot);
      brought_.push_back(expert);
    }
  }
}

bool Prefetcher::has_brought(ExpertId expert) const { return std::ranges::count(brought_, expert) > 0; }

bool Prefetcher::is_bringing(ExpertId expert) const {
  return std::ranges::count(std::span(moves_).subspan(entered_), expert, &Move::expert) > 0;
}

void Prefetcher::send(ExpertId first, std::span<const Exchange::Guess> guesses, Gap gap) {
  const auto not_before = Courier::Clock::now() + std::chrono::duration_cast<Courier::Clock::duration>(
                                                      std::chrono::duration<double>(gap.begins_in_seconds));
  Directory& directory = cache_.directory;
  for (const Exchange::Guess& guess : guesses) {
    if (directory.fastest_tier(first + guess.index) == Tier::ram) absent_.push_back(guess);
  }

  if (!courier_.is_idle()) return;
  enter_arrived();
  if (entered_ < moves_.size()) return;  // a copy has failed, which `finish` reports
  if (!moves_.empty())
    record_.add_batch(moves_.size(), vram_.link_seconds(moves_.front().expert), courier_.batch_seconds());
  moves_.clear();
  copies_.clear();
  entered_ = 0;

  const memory::ExpertShapes& shapes = catalog_.plan().experts;
  const uint32_t layers_left = (shapes.total_experts() - first) / shapes.experts_per_layer;
  const uint32_t count = std::min(record_.count_within(gap.seconds, vram_.link_seconds(first)), Courier::most_copies);
  for (const auto [index, rank] : absent_) {
    if (moves_.size() == count) break;
    const ExpertId expert = first + index;
    if (!record_.trusts(rank) || vram_.bounces(expert)) continue;
    const uint32_t slot = cache_.policy.take_cache_slot(catalog_.class_of(expert), any_heat);
    if (slot == none) break;
    directory.hold(expert, layers_left);
    moves_.push_back({expert, slot});
    copies_.push_back({vram_.address(slot), host_.bytes_in_ram(expert)});
    counters_.prefetched_bytes += copies_.back().from.size();
    ++counters_.prefetches;
  }
  is_batch_new_ = !moves_.empty();
  if (is_batch_new_) courier_.send(copies_, not_before);
}

void Prefetcher::bounce(ExpertId first, double seconds) {
  bounced_.clear();
  unpinned_.clear();
  for (const auto [index, rank] : absent_) {
    const ExpertId expert = first + index;
    if (record_.trusts(rank) && vram_.bounces(expert)) unpinned_.push_back({cache_.heat(expert), expert});
  }
  if (unpinned_.empty()) return;

  // The device may still be fetching from the half of the ring that the layer before has.
  BounceRing& ring = *vram_.bounce_ring();
  keep_hottest(unpinned_, ring.slot_count() / 2);
  for (const Stopwatch watch; !unpinned_.empty(); unpinned_.pop_back()) {
    const ExpertId expert = unpinned_.back().expert;
    if (!bounced_.empty() && watch.seconds() + vram_.bouncing_seconds(expert) / 2 > seconds) break;
    bounced_.push_back({expert, ring.fill(host_.bytes_in_ram(expert))});
  }
}

const std::byte* Prefetcher::bounced(ExpertId expert) const {
  const auto found = std::ranges::find(bounced_, expert, &Bounced::expert);
  return found != bounced_.end() ? found->address : nullptr;
}

void Prefetcher::finish() {
  courier_.wait();
  enter_arrived();
}

void Prefetcher::abandon() noexcept {
  ignoring_failure([&] { courier_.wait(); });
  absent_.clear();
  moves_.clear();
  is_batch_new_ = false;
  entered_ = 0;
}

}  // namespace strata::experts
