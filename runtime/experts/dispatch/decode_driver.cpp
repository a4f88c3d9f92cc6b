#include "runtime/experts/dispatch/decode_driver.hpp"

#include <algorithm>

namespace strata::experts {

DecodeDriver::DecodeDriver(const TierParts& parts, Exchange& exchange, Worker& worker, Mailbox* mailbox,
                           Lookahead* lookahead, const Settings& settings)
    : plan_(parts.catalog.plan()),
      catalog_(parts.catalog),
      cache_(parts.cache),
      host_(parts.host),
      vram_(parts.vram),
      counters_(parts.counters),
      exchange_(exchange),
      worker_(worker),
      mailbox_(mailbox),
      lookahead_(lookahead),
      in_files_(parts, lookahead),
      mover_(parts, parts.catalog.plan().reads_files && settings.ram_adapt > 0),
      posted_(parts.vram.device()),
      pcie_fraction_(settings.pcie_fraction),
      route_tail_skip_(settings.route_tail_skip),
      deadline_ms_(settings.deadline_ms) {
  if (settings.helper && !parts.catalog.plan().helper_slots.empty())
    helper_.emplace(parts, exchange, *settings.helper, settings.exact);
  if (!plan_.slots.empty() && !plan_.maps_experts && !helper_ && !pcie_fraction_) prefetcher_.emplace(parts, exchange);
  misses_.reserve(parts.catalog.plan().experts.experts_per_layer);
}

void DecodeDriver::finish_loading() {
  link_ = {counters_.link_bytes_per_second, static_cast<uint32_t>(plan_.experts.layers.size()), plan_.step_rows};
  if (helper_) helper_->fill();
}

void DecodeDriver::run(backend::Queue& queue, const backend::Executable& program, uint32_t rows, LayerRange layers) {
  rows_ = rows;
  layers_ = layers;
  try {
    worker_.prepare(rows);
    if (!std::exchange(surveyed_, false)) cache_.survey.restart();
    // Half of the idle time, since a move delays any fetch that it meets.
    mover_.choose(idle_link_seconds_ / 2, layers.count, fetched_lately_);
    if (helper_) helper_->begin_step(rows, layers.count);
    if (lookahead_ != nullptr) lookahead_->begin_step();
    if (prefetcher_) prefetcher_->begin_step();
    cache_.heat.begin_rows(rows);
    const uint64_t fetched_before = counters_.step_link_bytes();
    const Stopwatch whole;
    watch_.lap();
    if (mailbox_ != nullptr) {
      const auto launch = [&] {
        queue.launch(program);
        mover_.start();
      };
      mailbox_->run(queue, launch, *this, layers.count, deadline_ms_);
    } else {
      run_segments(queue, program);
    }
    const auto fetched = static_cast<double>(counters_.step_link_bytes() - fetched_before);
    fetched_lately_ = fetched / counters_.link_bytes_per_second > 0.1 * whole.seconds();
    idle_link_seconds_ = std::max(0.0, whole.seconds() - fetched / counters_.link_bytes_per_second);
    if (helper_) helper_->end_step();
    if (prefetcher_) prefetcher_->finish();
    mover_.finish();
    ++counters_.steps;
  } catch (...) {
    if (helper_) helper_->abandon();
    if (lookahead_ != nullptr) lookahead_->abandon();
    if (prefetcher_) prefetcher_->abandon();
    mover_.abandon();
    surveyed_ = false;
    throw;
  }
}

void DecodeDriver::run_segments(backend::Queue& queue, const backend::Executable& program) {
  const auto launch_up_to_experts = [&](uint32_t n) {
    queue.launch(program, post_segment(n));
    if (n == layers_.count) return;
    queue.record(posted_);
    queue.launch(program, shared_segment(n));
  };
  // A launch on the host's own processor returns only when it is done, so reads that are to run beside it start first.
  const bool launches_block = vram_.device().is_host();
  launch_up_to_experts(0);
  mover_.start();
  for (uint32_t n = 0; n < layers_.count; ++n) {
    posted_.wait();
    place(n);
    if (launches_block) in_files_.start();
    queue.launch(program, experts_segment(n));
    compute(n);
    if (launches_block) tidy(n);
    launch_up_to_experts(n + 1);
    if (!launches_block) tidy(n);
  }
  queue.synchronize();
}

void DecodeDriver::place(uint32_t n) {
  Directory& directory = cache_.directory;
  counters_.device_wait_seconds += watch_.lap();
  turn_.seconds = since_post_.lap();
  if (n > 0) link_.record(turn_);
  turn_ = {layers_.first + n, rows_};
  first_ = catalog_.first_of(layers_.first + n);
  size_class_ = plan_.class_of_layer[layers_.first + n];
  directory.next_tick();
  exchange_.read_choices(rows_);
  if (lookahead_ != nullptr) lookahead_->note_post();
  if (prefetcher_) {
    prefetcher_->receive();
    since_post_.lap();  // a wait there says nothing about the link or the CPU
  }
  misses_.clear();
  in_files_.clear();
  skipped_.clear();
  for (const uint32_t index : exchange_.chosen()) {
    const ExpertId expert = first_ + index;
    const uint32_t rows = exchange_.rows_of(index);
    directory.hold(expert);
    const bool on_helper = helper_ && !vram_.has(expert) && helper_->has(expert);
    const Tier found = prefetcher_ && prefetcher_->has_brought(expert) ? Tier::ram : directory.fastest_tier(expert);
    counters_.decode.of(on_helper ? Tier::vram : found) += rows;
    if (vram_.has(expert)) {
      exchange_.places()[index] = vram_.place(expert);
      continue;
    }
    exchange_.places()[index] = {.wave = STRATA_WAVE_HOST};
    if (on_helper) {
      helper_->add(expert);
      counters_.decode.on_helper += rows;
    } else if (route_tail_skip_ && exchange_.best_rank(index) >= *route_tail_skip_) {
      skipped_.push_back(index);
      counters_.decode.skipped += rows;
    } else if (directory.host_has(expert)) {
      misses_.push_back({cache_.heat.after_uses(expert, rows), expert});
    } else {
      in_files_.add(expert);
    }
  }

  // Only fetched experts enter the cache at once, so they are the hottest.
  std::sort(misses_.rbegin(), misses_.rend());
  size_t wanted = fetch_count();
  size_t left = 0;
  for (const Scored& miss : misses_) {
    if (wanted > 0 && fetch(miss.expert)) {
      --wanted;
    } else {
      misses_[left++] = miss;
    }
  }
  misses_.resize(left);
  counters_.placing_seconds += watch_.lap();
}

// How many of the misses, from the first on, should cross the link so that it and the CPU end together.
size_t DecodeDriver::fetch_count() {
  if (pcie_fraction_) {
    fetches_owed_ += *pcie_fraction_ * static_cast<double>(misses_.size());
    const auto count = static_cast<size_t>(fetches_owed_);
    fetches_owed_ -= static_cast<double>(count);
    return count;
  }
  const double fetch_seconds = link_.fetch_seconds(static_cast<double>(plan_.classes[size_class_].slot_bytes));
  size_t count = misses_.size();
  for (double cpu_seconds = 0; count > 0; --count) {
    cpu_seconds += worker_.expected_seconds(size_class_, exchange_.rows_of(misses_[count - 1].expert - first_));
    // The link gets the close calls, because what it fetches stays.
    if (cpu_seconds > (static_cast<double>(count) - 0.25) * fetch_seconds) break;
  }
  if (count > 0 && count == misses_.size()) worker_.note_idle(size_class_);
  return count;
}

bool DecodeDriver::fetch(ExpertId expert) {
  if (prefetcher_ && prefetcher_->is_bringing(expert)) return false;
  const uint32_t ram_slot = cache_.directory.slot(Tier::ram, expert);
  const std::byte* source = ram_slot == none ? nullptr : host_.slots().device_address(ram_slot);
  if (source == nullptr && prefetcher_) source = prefetcher_->bounced(expert);
  const uint32_t slot = source == nullptr ? none : cache_.policy.take_cache_slot(size_class_, any_heat);
  if (slot == none) return false;
  cache_.directory.put(Tier::vram, expert, slot);
  strata_expert_place place = vram_.place(expert);
  place.source = source + catalog_.offsets_in_slot(expert)[0];
  exchange_.places()[expert - first_] = place;
  counters_.fetched_bytes += plan_.classes[size_class_].slot_bytes;
  turn_.fetched_bytes += static_cast<double>(plan_.classes[size_class_].slot_bytes);
  return true;
}

void DecodeDriver::compute(uint32_t /*n*/) {
  if (helper_) helper_->start(size_class_);
  for (const uint32_t index : skipped_) exchange_.clear_results(index);
  for (const Scored& miss : misses_) give_to_cpu(miss.expert, host_.place(miss.expert));
  in_files_.start();
  counters_.cpu_seconds += worker_.compute(size_class_);
  for (; in_files_.any_left(); in_files_.start()) {
    for (const FileMisses::Read& read : in_files_.await()) {
      give_to_cpu(read.expert, catalog_.place_in_slot(read.expert, host_.slots().address(read.ram_slot)));
    }
    counters_.cpu_seconds += worker_.compute(size_class_);
  }
  if (helper_) helper_->finish();
  turn_.host_seconds = since_post_.seconds();
}

void DecodeDriver::give_to_cpu(ExpertId expert, const strata_expert_place& place) {
  worker_.add(expert - first_, place);
  counters_.decode.on_cpu += exchange_.rows_of(expert - first_);
  for (const uint64_t bytes : catalog_.matrix_bytes(expert)) counters_.cpu_bytes += bytes;
}

void DecodeDriver::tidy(uint32_t n) {
  const uint32_t layer = layers_.first + n;
  surveyed_ = n + 1 == layers_.count;
  if (uses_guesses()) follow_guesses(layer);
  cache_.heat.add_uses(first_, exchange_.posted(), exchange_.router_logits(layer));
  cache_.survey.scan(layer);
  if (surveyed_ || cache_.survey.runs_low(plan_.class_of_layer[layer + 1], exchange_.posted().size())) {
    cache_.survey.conclude();
  }
  if (prefetcher_)
    prefetcher_->bounce(first_ + plan_.experts.experts_per_layer, next_post_seconds() - since_post_.seconds());
  turn_.busy_seconds = since_post_.seconds();
  watch_.lap();
}

double DecodeDriver::next_post_seconds() const {
  return std::max(link_.fetch_seconds(turn_.fetched_bytes), turn_.host_seconds) +
         link_.dense_seconds(turn_.layer, rows_);
}

void DecodeDriver::follow_guesses(uint32_t layer) {
  const bool is_last = layer + 1 == layers_.first + layers_.count;
  const ExpertId first = first_ + plan_.experts.experts_per_layer;
  const auto guesses = is_last ? std::span<const Exchange::Guess>{} : exchange_.read_guesses(layer);
  for (const Exchange::Guess& guess : guesses) cache_.directory.hold(first + guess.index);  // so none evicts another
  if (prefetcher_ && !is_last) {
    const double now_seconds = since_post_.seconds();
    const double idle_from_seconds = std::max(link_.fetch_seconds(turn_.fetched_bytes), now_seconds);
    prefetcher_->send(first, guesses,
                      {idle_from_seconds - now_seconds, std::max(next_post_seconds() - idle_from_seconds, 0.0)});
  }
  if (lookahead_ != nullptr) lookahead_->read_ahead(first, guesses);
}

}  // namespace strata::experts
