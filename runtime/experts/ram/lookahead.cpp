#include "runtime/experts/ram/lookahead.hpp"

#include <algorithm>

#include "runtime/platform/cleanup.hpp"

namespace strata::experts {

Lookahead::Lookahead(const TierParts& parts, const Exchange& exchange)
    : plan_(parts.catalog.plan()),
      catalog_(parts.catalog),
      cache_(parts.cache),
      host_(parts.host),
      counters_(parts.counters),
      exchange_(exchange),
      record_(parts.catalog.plan().experts.experts_per_row),
      reader_(make_batch_reader()) {}

void Lookahead::note_post() {
  if (gap_) record_.add_gap(gap_->seconds());
  gap_.reset();
}

uint32_t Lookahead::claim(ExpertId expert) {
  const auto found =
      std::find_if(guesses_.begin(), guesses_.end(), [&](auto& guess) { return guess.expert == expert; });
  if (found == guesses_.end() || found->slot == none) return none;
  found->is_claimed = true;
  host_.keep_read(expert, found->slot);
  host_.start_read(host_.demand_reader(), expert, found->slot, found->matrices);
  ++counters_.right_guesses;
  return found->slot;
}

bool Lookahead::await_reads() noexcept {
  const Stopwatch watch;
  bool is_read = false;
  ignoring_failure([&] {
    reader_->wait();
    is_read = true;
  });
  record_.add_cost(watch.seconds());
  return is_read;
}

// A failure may be that of a wrong guess, which must not fail the decode step.
void Lookahead::await_claimed() {
  if (std::none_of(guesses_.begin(), guesses_.end(), [](const Guess& guess) { return guess.is_claimed; })) return;
  if (await_reads()) return;
  for (const Guess& guess : guesses_) {
    if (guess.is_claimed) host_.start_read(host_.demand_reader(), guess.expert, guess.slot, 0, guess.matrices);
  }
}

void Lookahead::read_ahead(ExpertId first, std::span<const Exchange::Guess> guesses) {
  if (!is_guessing_) return;
  await_reads();
  for (const Guess& guess : guesses_) {
    const bool is_right = exchange_.rows_of(guess.expert % plan_.experts.experts_per_layer) > 0;
    record_.add_guess(guess.rank, is_right, guess.is_claimed ? static_cast<double>(guess.read_bytes) : 0);
    if (!guess.is_claimed && guess.slot < host_.slots().slot_count()) cache_.directory.give_back(Tier::ram, guess.slot);
  }
  guesses_.clear();
  stage_slots_ = 0;
  if (guesses.empty()) return;
  const Stopwatch watch;
  for (const auto [index, rank] : guesses) {
    if (cache_.directory.fastest_tier(first + index) == Tier::file) guesses_.push_back({first + index, rank});
  }
  gap_.emplace();
  start_reads();
  record_.add_cost(watch.seconds());
}

void Lookahead::start_reads() {
  double spare_bytes = record_.spare_bytes();
  for (Guess& guess : guesses_) {
    if (!record_.trusts(guess.rank)) continue;
    for (const uint64_t bytes : catalog_.matrix_bytes(guess.expert)) {
      spare_bytes -= static_cast<double>(bytes);
      if (spare_bytes >= 0) ++guess.matrices;
    }
    if (guess.matrices == 0 || stage_slots_ == plan_.stage_slots / 2) return;
    guess.slot = host_.take_read_slot(guess.expert, stage_slots_);
    guess.read_bytes = host_.start_read(*reader_, guess.expert, guess.slot, 0, guess.matrices);
    ++counters_.guessed_reads;
  }
}

void Lookahead::abandon() noexcept {
  await_reads();
  guesses_.clear();
  stage_slots_ = 0;
  gap_.reset();
}

}  // namespace strata::experts
