#include "runtime/engine/scheduling/scheduler.hpp"

#include <algorithm>

namespace strata::engine {
namespace {

// A chunk that is this near its end is not given up for a new request.
constexpr double nearly_done_seconds = 0.5;

// A sequence that wants no tokens is over from the start, but is prefilled all the same.
bool has_ended(const Sequence& sequence) {
  return sequence.failure || sequence.result.finish == Finish::cancelled ||
         (sequence.is_decoding && sequence.reply.is_over());
}

void poll_cancellation(Sequence& sequence) {
  if (!has_ended(sequence)) sequence.reply.poll_cancellation();
}

void report_progress(Sequence& sequence, size_t length) {
  if (!sequence.result.tokens.empty() || length < sequence.prefilled_tokens)
    return;  // it is catching up after giving way
  sequence.prefilled_tokens = static_cast<uint32_t>(length);
  sequence.result.prompt_seconds = sequence.clock.seconds();
  sequence.guard([&] {
    sequence.channel->publish(PrefillEvent{sequence.prefilled_tokens, sequence.result.prompt_tokens});
  });
}

TimeShare time_share_for(const LoadPlan& load_plan, const Runner& runner) {
  const auto stages = runner.stages();
  const model::Config& config = load_plan.model.config;
  const auto is_on_cpu = [](const auto& stage) { return stage->device().is_host(); };
  return {load_plan.options.reply_share,
          {.layers = config.layer_count / static_cast<uint32_t>(stages.size()),
           .least_rows = config.experts.expert_count > 0 ? 256U : 64U,  // each expert gets only a part of them
           .may_be_slow = std::any_of(stages.begin(), stages.end(), is_on_cpu)}};
}

// What prompts have waited for experts to arrive, by the mean of the stages.
double expert_wait_seconds(const Runner& runner) {
  const experts::Counters all = runner.counters();
  return (all.prompt_link_wait_seconds + all.prompt_file_wait_seconds) / static_cast<double>(runner.stages().size());
}

}  // namespace

Scheduler::Scheduler(const LoadPlan& load_plan, const tokenizer::Tokenizer& tokenizer, Runner& runner,
                     const Observer& observer, SchedulerHooks hooks)
    : load_plan_(load_plan),
      runner_(runner),
      hooks_(std::move(hooks)),
      prefiller_(load_plan, tokenizer, runner, observer, {[this] { return decode_meanwhile(); }, hooks_.on_progress}),
      decoder_(runner, load_plan),
      time_share_(time_share_for(load_plan, runner)) {
  prefiller_.prepare_next(0);
}

std::vector<Sequence*> Scheduler::advance() {
  prefiller_.set_busy(true);
  retire();
  admit();
  make_room();

  const bool others_decode = find_decoding();
  Sequence* prefilling = time_share_.owes_oldest() ? oldest_prefilling() : shortest_prefilling();
  if (prefilling != nullptr && (!others_decode || !time_share_.owes_replies())) {
    prefill(*prefilling, others_decode);
  } else if (others_decode) {
    decode();
  }
  retire();
  prefiller_.set_busy(!running_.empty() || !waiting_.empty());
  return std::exchange(ended_, {});
}

void Scheduler::vacate() {
  while (!running_.empty() || idle_ || !vacated_.empty()) {  // sequences may end during a wait for the disk
    retire();
    if (idle_) release(*std::exchange(idle_, std::nullopt));
    if (!running_.empty()) give_way(*running_.back());
  }
}

// Runs `work`, and fails each of the sequences if it throws.
template <class Work>
void Scheduler::run_for(Decoder::Sequences sequences, const Work& work) {
  try {
    try {
      work();
    } catch (...) {
      runner_.check_files();  // a change there explains any other failure
      throw;
    }
  } catch (...) {
    for (Sequence* sequence : sequences) sequence->failure = std::current_exception();
  }
}

// The same, and counts its expert uses for each of them.
template <class Work>
void Scheduler::run_for(Decoder::Sequences sequences, ExpertUses Result::*uses, const Work& work) {
  const ExpertUses before = runner_.expert_uses();
  run_for(sequences, work);
  const ExpertUses after = runner_.expert_uses();
  for (Sequence* sequence : sequences) {
    ExpertUses& total = sequence->result.*uses;
    for (const auto count : {&ExpertUses::vram, &ExpertUses::ram, &ExpertUses::file, &ExpertUses::on_cpu}) {
      total.*count += after.*count - before.*count;
    }
  }
}

uint32_t Scheduler::pages_needed(const Sequence& sequence, size_t length) const {
  const size_t after_next_step = std::max(length, sequence.context.size()) + model::max_step_rows;
  return model::pages_for(static_cast<uint32_t>(std::min<size_t>(after_next_step, load_plan_.max_context)));
}

bool Scheduler::has_room(const Sequence* newcomer, bool with_idle) const {
  size_t states = running_.size();
  size_t pages = 0;
  for (const Sequence* sequence : running_) pages += pages_needed(*sequence, runner_.tokens(sequence->slot).size());
  if (newcomer != nullptr) {
    ++states;
    pages += pages_needed(*newcomer, 0);
  }
  if (with_idle && idle_) {
    ++states;
    pages += model::pages_for(static_cast<uint32_t>(runner_.tokens(*idle_).size()));
  }
  return runner_.has_room(states, pages);
}

bool Scheduler::can_admit() const {
  return !waiting_.empty() && running_.size() < load_plan_.slot_count && has_room(waiting_.front(), false);
}

void Scheduler::admit() {
  while (can_admit()) {
    Sequence* sequence = waiting_.front();
    waiting_.pop_front();
    const auto is_in_slot = [&](const Sequence* other) { return other->slot == sequence->slot; };
    sequence->slot = std::exchange(idle_, std::nullopt).value_or(0);
    while (std::any_of(running_.begin(), running_.end(), is_in_slot)) ++sequence->slot;
    running_.push_back(sequence);

    const bool is_new = !std::exchange(sequence->has_started, true);
    if (is_new) sequence->clock.lap();
    in_hand_ = sequence;
    run_for({&sequence, 1}, [&] {
      const Prompt& prompt = sequence->request.prompt;
      const uint32_t length = sequence->scoring.on_logits  // logits are computed afresh, whatever is remembered
                                  ? prefiller_.resume(sequence->slot, {}, Prompt({}, prompt.media))
                                  : prefiller_.resume(sequence->slot, sequence->context, prompt);
      if (is_new) sequence->result.cached_tokens = length;
      report_progress(*sequence, length);
    });
    in_hand_ = nullptr;
    retire();
  }
}

// The oldest sequence alone always fits, so it is never the one that gives way.
void Scheduler::make_room() {
  if (idle_ && !has_room(nullptr, true)) release(*std::exchange(idle_, std::nullopt));
  while (!has_room(nullptr, false)) give_way(*running_.back());
  requeue_lost();
  if (!vacated_.empty()) {  // sequences have ended during a wait for the disk
    retire();
    make_room();
  }
}

// It waits at the head of the queue, and then resumes like a prompt: from its swapped-out state, or else from what is
// known.
void Scheduler::give_way(Sequence& sequence) {
  const std::span<const Token> absorbed = runner_.tokens(sequence.slot);
  if (sequence.is_decoding) sequence.context.assign(absorbed.begin(), absorbed.end());
  sequence.is_decoding = false;
  std::erase(running_, &sequence);
  waiting_.push_front(&sequence);
  ++preemptions_;
  release(sequence.slot);
}

void Scheduler::release(kv_cache::Slot slot) {
  if (!runner_.is_intact(slot)) prefiller_.forget(slot);
  try {
    prefiller_.swap_out(slot);
  } catch (const std::exception&) {
    prefiller_.forget(slot);  // swapping out only saves time, and a lasting fault will end a sequence soon enough
  }
}

// A failure while memory is rearranged loses every sequence, also those that had no part in it.
void Scheduler::requeue_lost() {
  if (idle_ && !runner_.is_intact(*idle_)) release(*std::exchange(idle_, std::nullopt));
  const auto youngest_lost = [&] {
    return std::find_if(running_.rbegin(), running_.rend(),
                        [&](Sequence* sequence) { return !runner_.is_intact(sequence->slot); });
  };
  for (auto lost = youngest_lost(); lost != running_.rend(); lost = youngest_lost()) give_way(**lost);
}

Sequence* Scheduler::oldest_prefilling() const {
  const auto oldest =
      std::find_if(running_.begin(), running_.end(), [](Sequence* sequence) { return !sequence->is_decoding; });
  return oldest != running_.end() ? *oldest : nullptr;
}

Sequence* Scheduler::shortest_prefilling() const {
  const auto left = [&](const Sequence* sequence) {
    return sequence->context.size() - runner_.tokens(sequence->slot).size();
  };
  Sequence* shortest = nullptr;
  for (Sequence* sequence : running_) {
    if (!sequence->is_decoding && (shortest == nullptr || left(sequence) < left(shortest))) shortest = sequence;
  }
  return shortest;
}

void Scheduler::prefill(Sequence& sequence, bool others_decode) {
  const auto is_prefilled = [&] { return runner_.tokens(sequence.slot).size() == sequence.context.size(); };
  in_hand_ = &sequence;
  if (prefiller_.awaits_image(sequence.slot)) {
    run_for({&in_hand_, 1}, [&] { encode_images(sequence, others_decode); });
  } else if (!is_prefilled()) {
    run_for({&in_hand_, 1}, &Result::prompt_experts, [&] { compute_chunk(sequence, others_decode); });
  }
  run_for({&in_hand_, 1}, [&] {
    if (!sequence.failure) prefiller_.end_chunk(sequence.slot, sequence.context);
    if (!is_prefilled() || has_ended(sequence)) return;
    sequence.is_decoding = true;
    if (!sequence.result.tokens.empty()) return;  // it had only given way
    if (!sequence.reply.is_over()) decoder_.begin(sequence);
    sequence.result.prompt_seconds = sequence.clock.lap();
    prefiller_.begin_reply(sequence.slot);
    if (running_.size() == 1) prefiller_.prepare_next(sequence.slot);  // an agent's next request comes at once
  });
  in_hand_ = nullptr;
}

// A pause loses nothing, so a turn is never longer than a short chunk and one part of the tower.
void Scheduler::encode_images(Sequence& sequence, bool others_decode) {
  const bool is_oldest = &sequence == oldest_prefilling();
  const Stopwatch watch;
  prefiller_.encode_images(sequence.slot, [&] {
    hooks_.on_progress();
    return watch.seconds() > TimeShare::chunk_seconds || hooks_.must_pause();
  });
  sequence.prefill_seconds += watch.seconds();
  time_share_.record_wait(watch.seconds(), others_decode);
  time_share_.record_prefill(watch.seconds(), is_oldest);
}

// A chunk is short if somebody is known to wait for it. Otherwise it is as long as it can be, and can be interrupted.
// The chunk after an interruption is too short for another, so a prompt advances however often requests arrive.
void Scheduler::compute_chunk(Sequence& sequence, bool others_decode) {
  const bool is_oldest = &sequence == oldest_prefilling();
  double most_seconds = sequence.chunk_limit_seconds;
  if (const Sequence* shortest = shortest_prefilling();
      shortest != &sequence) {  // a new request waits for no debt to be paid
    most_seconds = std::min(most_seconds, shortest->prefill_seconds > 0 ? time_share_.owed_to_oldest_seconds() : 0);
  }
  if (others_decode) most_seconds = TimeShare::chunk_seconds;

  const Stopwatch watch;
  const auto is_interrupted = [&](double done_share) {
    keep_in_touch();
    const bool is_nearly_done = watch.seconds() * (1 - done_share) < nearly_done_seconds * done_share;
    return has_ended(sequence) || hooks_.must_pause() || (can_admit() && !is_nearly_done);
  };
  // Logits are asked for to be compared, so their chunks do not follow the clock.
  const uint32_t chunk_rows = sequence.scoring.on_logits ? UINT32_MAX : time_share_.chunk_rows();
  const size_t length_before = runner_.tokens(sequence.slot).size();
  const double waited_before = expert_wait_seconds(runner_);
  prefiller_.prefill(sequence.slot, sequence.context, time_share_.rows_within(most_seconds), sequence.scoring,
                     {chunk_rows, time_share_.rows_within(), is_interrupted, hooks_.on_progress});

  const double seconds = watch.seconds();
  const size_t length = runner_.tokens(sequence.slot).size();
  const auto rows = static_cast<uint32_t>(length - length_before);
  sequence.prefill_seconds += seconds;
  if (rows == 0) {
    sequence.chunk_limit_seconds = TimeShare::chunk_seconds;
    return;
  }
  if (!others_decode && most_seconds == sequence.chunk_limit_seconds) sequence.chunk_limit_seconds *= 2;
  time_share_.record_chunk(rows, seconds, others_decode);
  time_share_.record_computing(rows, seconds - (expert_wait_seconds(runner_) - waited_before));
  time_share_.record_prefill(seconds, is_oldest);
  report_progress(sequence, length);
}

bool Scheduler::find_decoding() {
  decoding_.clear();
  for (Sequence* sequence : running_) {
    if (sequence->is_decoding && sequence != in_hand_) decoding_.push_back(sequence);
  }
  return !decoding_.empty();
}

void Scheduler::decode() {
  const Stopwatch watch;
  run_for(decoding_, &Result::decode_experts, [&] { decoder_.step(decoding_); });
  time_share_.record_step(watch.seconds());
  for (Sequence* sequence : decoding_) sequence->result.decode_seconds = sequence->clock.seconds();
}

// For when the prefix cache waits for the disk. Nothing can give way then, so replies go on while they have room.
bool Scheduler::decode_meanwhile() {
  keep_in_touch();
  if (!find_decoding()) return false;
  size_t states = 0;
  size_t pages = 0;
  for (kv_cache::Slot slot = 0; slot < load_plan_.slot_count; ++slot) {
    size_t own_pages = runner_.pages_of(slot);
    for (const Sequence* sequence : running_) {
      if (sequence->slot != slot) continue;
      if (sequence != in_hand_ && !runner_.is_intact(slot)) return false;
      const size_t length = sequence == in_hand_ && !sequence->is_decoding ? 0 : runner_.tokens(slot).size();
      own_pages = std::max<size_t>(own_pages, pages_needed(*sequence, length));
    }
    states += own_pages > 0 ? 1 : 0;
    pages += own_pages;
  }
  if (!runner_.has_room(states, pages)) return false;
  decode();
  hooks_.on_progress();
  return true;
}

void Scheduler::keep_in_touch() {
  collect_ended();
  hooks_.exchange_sequences(ended_);
}

// It touches no sequence, so it may be called at any point of a step.
void Scheduler::collect_ended() {
  std::erase_if(waiting_, [&](Sequence* sequence) {
    poll_cancellation(*sequence);
    if (has_ended(*sequence)) ended_.push_back(sequence);
    return has_ended(*sequence);
  });
  std::erase_if(running_, [&](Sequence* sequence) {
    poll_cancellation(*sequence);
    if (sequence == in_hand_ || !has_ended(*sequence)) return false;
    ended_.push_back(sequence);
    vacated_.push_back({sequence->slot, static_cast<bool>(sequence->failure)});
    return true;
  });
}

// Afterwards every slot is free, idle or a running sequence's.
void Scheduler::retire() {
  collect_ended();
  if (vacated_.empty()) return;
  while (!vacated_.empty()) {
    const Vacated vacated = vacated_.front();
    vacated_.pop_front();
    if (vacated.has_failed) {
      prefiller_.forget(vacated.slot);
    } else if (const auto earlier = std::exchange(idle_, vacated.slot)) {
      release(*earlier);
    }
    if (vacated_.empty()) requeue_lost();
  }
  if (idle_ && running_.empty()) prefiller_.prepare_next(*idle_);
}

}  // namespace strata::engine
