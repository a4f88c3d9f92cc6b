#include "runtime/experts/dispatch/prefill_driver.hpp"

#include <algorithm>

#include "runtime/platform/stopwatch.hpp"

namespace strata::experts {

void run_segments(backend::Queue& queue, const backend::Executable& program, uint32_t segments_per_layer,
                  const LayerHook& between_layers) {
  try {
    for (uint32_t segment = 0; segment < program.segment_count(); ++segment) {
      if (between_layers && segment > 0 && segment % segments_per_layer == 0 && segment + 1 < program.segment_count()) {
        queue.synchronize();
        between_layers(static_cast<double>(segment) / program.segment_count());
      }
      queue.launch(program, segment);
    }
  } catch (...) {
    queue.drain();  // the program goes with the exception
    throw;
  }
  queue.synchronize();
}

PrefillDriver::PrefillDriver(const TierParts& parts, Exchange& exchange, Worker& worker,
                             std::optional<double> pcie_fraction)
    : plan_(parts.catalog.plan()),
      catalog_(parts.catalog),
      cache_(parts.cache),
      host_(parts.host),
      vram_(parts.vram),
      counters_(parts.counters),
      exchange_(exchange),
      worker_(worker),
      pcie_fraction_(pcie_fraction),
      ring_(parts),
      posted_(parts.vram.device()),
      link_done_(parts.vram.device()),
      waves_done_(parts.vram.device()) {}

bool PrefillDriver::shares_with_cpu(uint32_t rows) const {
  return rows <= plan_.host_rows && !plan_.shares_host_memory && pcie_fraction_.value_or(0) < 1;
}

void PrefillDriver::run(backend::Queue& queue, const backend::Executable& program, uint32_t rows, LayerRange layers,
                        std::span<std::byte> ring_memory, const LayerHook& between_layers) {
  if (shares_with_cpu(rows)) worker_.prepare(rows);
  ring_.reset(ring_memory);
  cache_.heat.begin_rows(rows);
  cache_.directory.next_tick();
  useful_share_ = 0.5;
  cpu_time_share_ = std::min(cpu_time_share_, 1.0);
  double cpu_seconds = 0;  // in the layer before
  for (uint32_t n = 0; n < layers.count; ++n) {
    const uint32_t layer = layers.first + n;
    if (between_layers && n > 0) call_hook(between_layers, static_cast<double>(n) / layers.count);
    queue.launch(program, post_segment(n));
    queue.record(posted_);
    queue.launch(program, shared_segment(n));
    if (n == 0) prefetch(layer, rows);

    Stopwatch watch;
    link_done_.wait();
    const double link_wait_seconds = watch.lap();
    counters_.prompt_link_wait_seconds += link_wait_seconds;
    if (cpu_seconds > 0) {
      waves_done_.wait();
      adapt_cpu_share((link_wait_seconds + watch.seconds()) / cpu_seconds);
    }
    const bool has_overrun = await_post();
    const double gap_seconds = watch.lap();
    counters_.prompt_device_wait_seconds += gap_seconds;
    if (n > 0 && has_overrun) gaps_.add_overrun(gap_seconds / rows);
    if (n > 0 && !has_overrun) gaps_.add(gap_seconds / rows);

    cache_.directory.next_tick();
    exchange_.read_choices(rows);
    cache_.heat.add_uses(catalog_.first_of(layer), exchange_.posted());
    std::vector<ExpertId> absent = place_present(layer);
    if (shares_with_cpu(rows)) give_cpu_its_share(layer, absent);
    launch_waves(queue, program, n, layer, absent);
    vram_.uploads().record(link_done_);
    queue.record(waves_done_);
    if (n + 1 < layers.count) prefetch(layer + 1, rows);

    cpu_seconds = shares_with_cpu(rows) ? worker_.compute(plan_.class_of_layer[layer]) : 0;
    counters_.prompt_cpu_seconds += cpu_seconds;
  }
  queue.launch(program, post_segment(layers.count));
  vram_.uploads().synchronize();
  queue.synchronize();
  ++counters_.chunks;
}

// Bouncing blocks this thread, so it has waited for the layer's launches.
bool PrefillDriver::await_post() {
  Stopwatch watch;
  const bool has_bounced = !unfilled_.empty();
  finish_prefetch();
  const double bouncing_seconds = watch.lap();
  posted_.wait();
  return has_bounced && watch.seconds() < bouncing_seconds / 20;
}

// `lead` is how much sooner the CPU was done than the device, in its own times. A late CPU idles the device, so the
// share falls faster than it rises.
void PrefillDriver::adapt_cpu_share(double lead) {
  cpu_time_share_ = std::clamp(cpu_time_share_ * (lead > 0.02 ? 1.01 + std::min(lead, 0.5) / 4 : 0.92), 0.2, 4.0);
}

// An interrupted chunk completes its moves, and so keeps the experts that it has read and cached.
void PrefillDriver::call_hook(const LayerHook& hook, double done_share) {
  try {
    hook(done_share);
  } catch (...) {
    finish_prefetch();
    vram_.uploads().synchronize();
    cache_.directory.confirm();
    throw;
  }
}

// What the link can bring until the layer posts costs nothing.
size_t PrefillDriver::prefetch_count(std::span<const Scored> candidates, uint32_t rows) {
  if (candidates.empty() || (shares_with_cpu(rows) && pcie_fraction_ == 0)) return 0;
  const size_t most = memory::ring_bays * ring_.capacity(candidates.front().expert);
  // Bouncing past the post would hold up the layer's products.
  const bool any_bounces = std::ranges::any_of(candidates, [&](Scored one) { return vram_.bounces(one.expert); });
  if (useful_share_ > 0.97 && !shares_with_cpu(rows) && !any_bounces) return most;
  const double guess = gaps_.guess(useful_share_) * rows;
  double link_seconds = 0;
  double bouncing_seconds = 0;
  for (const Scored& candidate : candidates) {
    link_seconds += vram_.link_seconds(candidate.expert);
    bouncing_seconds += vram_.bouncing_seconds(candidate.expert);
  }
  const double all_seconds = std::max(link_seconds, bouncing_seconds);  // they run side by side
  return std::min(most, 1 + static_cast<size_t>(guess / all_seconds * static_cast<double>(candidates.size())));
}

void PrefillDriver::prefetch(uint32_t layer, uint32_t rows) {
  const ExpertId first = catalog_.first_of(layer);
  const uint32_t per_layer = plan_.experts.experts_per_layer;
  std::vector<Scored> likeliest;
  was_cached_.resize(per_layer);
  for (ExpertId expert = first; expert < first + per_layer; ++expert) {
    was_cached_[expert - first] = cache_.directory.is_in(Tier::vram, expert);
    if (!vram_.has(expert) && cache_.directory.host_has(expert)) likeliest.push_back({cache_.heat(expert), expert});
  }
  keep_hottest(likeliest, prefetch_count(likeliest, rows));
  std::vector<ExpertId> experts;
  prefetched_from_.assign(per_layer, Tier::vram);
  for (const Scored& likely : likeliest) {
    experts.push_back(likely.expert);
    prefetched_from_[likely.expert - first] = cache_.directory.fastest_tier(likely.expert);
    cache_.directory.hold(likely.expert, 1);
  }
  std::sort(experts.begin(), experts.end());
  prefetched_ = ring_.assign(experts);
  unfilled_.clear();
  for (const Ring::Load& load : prefetched_) {
    if (Ring::Load rest = ring_.begin_filling(load); !rest.experts.empty()) unfilled_.push_back(std::move(rest));
  }
}

void PrefillDriver::finish_prefetch() {
  for (const Ring::Load& rest : std::exchange(unfilled_, {})) ring_.fill(rest);
}

// Places the routed experts that the device had all along, and returns those that are not on their way either.
std::vector<ExpertId> PrefillDriver::place_present(uint32_t layer) {
  const ExpertId first = catalog_.first_of(layer);
  std::vector<ExpertId> absent;
  size_t cached = 0;
  for (const uint32_t index : exchange_.chosen()) {
    const ExpertId expert = first + index;
    const bool prefetched = prefetched_from_[index] != Tier::vram;
    cache_.directory.hold(expert);
    counters_.prompt.of(prefetched ? prefetched_from_[index] : cache_.directory.fastest_tier(expert)) +=
        exchange_.rows_of(index);
    if (prefetched) continue;
    if (vram_.has(expert)) {
      exchange_.places()[index] = vram_.place(expert);
      ++cached;
    } else {
      absent.push_back(expert);
    }
  }
  const auto uncached = static_cast<double>(plan_.experts.experts_per_layer - cached);
  useful_share_ = static_cast<double>(exchange_.chosen().size() - cached) / std::max(uncached, 1.0);
  std::sort(absent.begin(), absent.end());
  return absent;
}

// An expert that bounces takes the CPU's time too, so computing it there instead may cost the CPU nothing.
void PrefillDriver::give_cpu_its_share(uint32_t layer, std::vector<ExpertId>& absent) {
  const ExpertId first = catalog_.first_of(layer);
  const uint32_t size_class = plan_.class_of_layer[layer];
  struct Offer {
    double added_cpu_seconds;
    ExpertId expert;
    double saved_link_seconds;
  };
  std::vector<Offer> offers;
  double cpu_seconds = 0;
  double link_seconds = 0;
  for (const ExpertId expert : absent) {
    if (!cache_.directory.host_has(expert)) continue;
    const double computing_seconds = worker_.expected_seconds(size_class, exchange_.rows_of(expert - first));
    const double bouncing_seconds =
        vram_.bounces(expert) ? std::max(vram_.link_seconds(expert), vram_.bouncing_seconds(expert)) : 0;
    offers.push_back({computing_seconds - bouncing_seconds, expert, vram_.link_seconds(expert)});
    cpu_seconds += bouncing_seconds;
    link_seconds += offers.back().saved_link_seconds;
  }
  std::ranges::stable_sort(offers, {}, &Offer::added_cpu_seconds);

  const auto all = static_cast<double>(offers.size());
  double copies = all;
  std::vector<bool> on_cpu(plan_.experts.experts_per_layer);
  for (const auto& [added_cpu_seconds, expert, saved_link_seconds] : offers) {
    cpu_seconds += added_cpu_seconds;
    link_seconds -= saved_link_seconds;
    const bool delays_layer = added_cpu_seconds > 0 && cpu_seconds > link_seconds * cpu_time_share_;
    if (pcie_fraction_ ? copies - 0.5 < *pcie_fraction_ * all : delays_layer) break;
    copies -= 1;
    on_cpu[expert - first] = true;
    exchange_.places()[expert - first] = {.wave = STRATA_WAVE_HOST};
    worker_.add(expert - first, host_.place(expert));
    counters_.prompt.on_cpu += exchange_.rows_of(expert - first);
  }
  std::erase_if(absent, [&](ExpertId expert) { return on_cpu[expert - first]; });
  // So that the direct copies run beside the CPU's share.
  std::stable_partition(absent.begin(), absent.end(), [&](ExpertId expert) { return vram_.bounces(expert); });
}

// What passes through the ring can stay at no cost to the link, in place of the layer's colder experts. Those are
// wave 0, so their slots are free by then.
void PrefillDriver::keep_hottest_passing(uint32_t layer, std::span<const Ring::Load> waves) {
  Directory& directory = cache_.directory;
  const uint32_t per_layer = plan_.experts.experts_per_layer;
  const ExpertId first = catalog_.first_of(layer);
  std::vector<Scored> passing;
  for (const Ring::Load& load : waves) {
    for (const Ring::Entry& entry : load.experts) {
      if (!directory.is_in(Tier::vram, entry.expert)) passing.push_back(cache_.survey.scored(entry.expert));
    }
  }
  std::vector<Scored> victims;
  for (ExpertId expert = first; expert < first + per_layer; ++expert) {
    if (was_cached_[expert - first] && directory.is_evictable(expert)) victims.push_back(cache_.survey.scored(expert));
  }
  keep_hottest(passing, victims.size());
  keep_coldest(victims, passing.size());
  for (; !passing.empty() && passing.back().heat > victims.back().heat * worthwhile_ratio;
       passing.pop_back(), victims.pop_back()) {
    directory.put(Tier::vram, passing.back().expert, directory.remove(Tier::vram, victims.back().expert));
  }
}

void PrefillDriver::launch_waves(backend::Queue& queue, const backend::Executable& program, uint32_t n, uint32_t layer,
                                 std::span<const ExpertId> absent) {
  const uint32_t per_layer = plan_.experts.experts_per_layer;
  std::vector<Ring::Load> waves = std::exchange(prefetched_, {});
  for (Ring::Load& load : waves) {
    std::erase_if(load.experts,
                  [&](const Ring::Entry& entry) { return exchange_.rows_of(entry.expert % per_layer) == 0; });
  }
  std::erase_if(waves, [](const Ring::Load& load) { return load.experts.empty(); });
  const size_t already_filled = waves.size();
  for (Ring::Load& load : ring_.assign(absent)) waves.push_back(std::move(load));
  if (vram_.device().plugin().table().abi_minor >= 1) keep_hottest_passing(layer, waves);

  for (uint32_t i = 0; i < waves.size(); ++i) {
    for (const Ring::Entry& entry : waves[i].experts) {
      strata_expert_place place = catalog_.place_in_slot(entry.expert, entry.address);
      if (cache_.directory.is_in(Tier::vram, entry.expert) && vram_.place(entry.expert).gate != place.gate) {
        const void* in_ring = place.gate;
        place = vram_.place(entry.expert);
        place.source = in_ring;
      }
      place.wave = i + 1;
      exchange_.places()[entry.expert % per_layer] = place;
    }
  }
  queue.launch(program, experts_segment(n), 0);
  for (uint32_t i = 0; i < waves.size(); ++i) {
    if (i >= already_filled) ring_.fill(waves[i]);
    queue.wait(ring_.filled(waves[i]));
    queue.launch(program, experts_segment(n), i + 1);
    queue.record(ring_.emptied(waves[i]));
  }
}

}  // namespace strata::experts
