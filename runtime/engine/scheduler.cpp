#include "runtime/engine/scheduler.hpp"

#include <algorithm>

namespace strata::engine {
namespace {

// A turn that wants no tokens is over from the start, but has its prompt read all the same.
bool has_ended(const Turn& turn) {
  return turn.failure || turn.result.finish == Finish::cancelled || (turn.is_decoding && turn.reply.is_over());
}

void poll_cancellation(Turn& turn) {
  if (!has_ended(turn)) turn.guard([&] { turn.reply.poll_cancellation(); });
}

void report_progress(Turn& turn, size_t cells) {
  if (!turn.result.tokens.empty() || cells < turn.prompt_tokens_read) return;  // it is catching up after giving way
  turn.prompt_tokens_read = static_cast<uint32_t>(cells);
  turn.result.prompt_seconds = turn.clock.seconds();
  if (!turn.request.on_prompt_progress) return;
  turn.guard([&] { turn.request.on_prompt_progress(turn.prompt_tokens_read, turn.result.prompt_tokens); });
}

}  // namespace

Scheduler::Scheduler(const Blueprint& blueprint, const text::Tokenizer& tokenizer, Runner& runner,
                     const Observer& observer)
    : blueprint_(blueprint),
      runner_(runner),
      prompts_(blueprint, tokenizer, runner, observer),
      decoder_(runner, blueprint),
      time_share_(blueprint.options.reply_share) {
  prompts_.prepare_next(0);
}

std::vector<Turn*> Scheduler::advance() {
  std::vector<Turn*> ended;
  for (Turn* turn : waiting_) poll_cancellation(*turn);
  retire(ended);
  admit();
  retire(ended);
  make_room();

  decoding_.clear();
  Turn* reader = nullptr;  // the one that has had the least time, so a short prompt never waits for a long one
  for (Turn* turn : running_) {
    if (turn->is_decoding) {
      decoding_.push_back(turn);
    } else if (reader == nullptr || turn->reading_seconds < reader->reading_seconds) {
      reader = turn;
    }
  }
  if (reader != nullptr && (decoding_.empty() || !time_share_.owes_replies())) {
    read_piece(*reader, !decoding_.empty());
  } else if (!decoding_.empty()) {
    decode();
  }
  for (Turn* turn : running_) poll_cancellation(*turn);
  retire(ended);
  return ended;
}

// Counts the expert uses of `work` for each of the turns, all of which fail if it throws.
template <class Work>
void Scheduler::run_for(Decoder::Turns turns, ExpertUses Result::*uses, const Work& work) {
  const ExpertUses before = runner_.expert_uses();
  try {
    work();
  } catch (...) {
    for (Turn* turn : turns) turn->failure = std::current_exception();
  }
  const ExpertUses after = runner_.expert_uses();
  for (Turn* turn : turns) {
    ExpertUses& total = turn->result.*uses;
    for (const auto count : {&ExpertUses::vram, &ExpertUses::ram, &ExpertUses::file, &ExpertUses::on_cpu}) {
      total.*count += after.*count - before.*count;
    }
  }
}

uint32_t Scheduler::pages_needed(const Turn& turn, size_t cells) const {
  const size_t after_next_window = std::max(cells, turn.context.size()) + model::max_window_rows;
  return model::pages_for(static_cast<uint32_t>(std::min<size_t>(after_next_window, blueprint_.max_context)));
}

bool Scheduler::has_room(const Turn* newcomer, bool with_idle) const {
  size_t sequences = running_.size();
  size_t pages = 0;
  for (const Turn* turn : running_) pages += pages_needed(*turn, runner_.tokens(turn->slot).size());
  if (newcomer != nullptr) {
    ++sequences;
    pages += pages_needed(*newcomer, 0);
  }
  if (with_idle && idle_) {
    ++sequences;
    pages += model::pages_for(static_cast<uint32_t>(runner_.tokens(*idle_).size()));
  }
  return runner_.has_room(sequences, pages);
}

void Scheduler::admit() {
  while (!waiting_.empty() && running_.size() < blueprint_.slot_count && has_room(waiting_.front(), false)) {
    Turn* turn = waiting_.front();
    waiting_.pop_front();
    const auto is_in_slot = [&](const Turn* other) { return other->slot == turn->slot; };
    turn->slot = std::exchange(idle_, std::nullopt).value_or(0);
    while (std::any_of(running_.begin(), running_.end(), is_in_slot)) ++turn->slot;
    running_.push_back(turn);

    const bool is_new = !std::exchange(turn->has_started, true);
    if (is_new) turn->clock.lap();
    run_for({&turn, 1}, &Result::prompt_experts, [&] {
      const uint32_t cells = turn->scoring.on_logits  // logits are computed afresh, whatever is remembered
                                 ? prompts_.resume(turn->slot, {}, 0)
                                 : prompts_.resume(turn->slot, turn->context, turn->result.prompt_tokens);
      if (is_new) turn->result.cached_tokens = cells;
      report_progress(*turn, cells);
    });
    if (turn->failure) return;  // what else was lost must be found out first
  }
}

// The oldest turn alone always fits, so it is never the one that gives way.
void Scheduler::make_room() {
  if (idle_ && !has_room(nullptr, true)) release(*std::exchange(idle_, std::nullopt));
  while (!has_room(nullptr, false)) give_way(*running_.back());
  requeue_lost();
}

// It waits at the head of the queue, and then resumes like a prompt: from its parked state, or else from what is known.
void Scheduler::give_way(Turn& turn) {
  const std::span<const Token> absorbed = runner_.tokens(turn.slot);
  if (turn.is_decoding) turn.context.assign(absorbed.begin(), absorbed.end());
  turn.is_decoding = false;
  std::erase(running_, &turn);
  waiting_.push_front(&turn);
  ++preemptions_;
  release(turn.slot);
}

void Scheduler::release(state::Slot slot) {
  if (!runner_.is_intact(slot)) prompts_.forget(slot);
  try {
    prompts_.park(slot);
  } catch (const std::exception&) {
    prompts_.forget(slot);  // parking only saves time, and a lasting fault will end a turn soon enough
  }
}

// A failure while memory is rearranged loses every sequence, also those that had no part in it.
void Scheduler::requeue_lost() {
  if (idle_ && !runner_.is_intact(*idle_)) release(*std::exchange(idle_, std::nullopt));
  for (size_t i = running_.size(); i-- > 0;) {
    if (!runner_.is_intact(running_[i]->slot)) give_way(*running_[i]);
  }
}

void Scheduler::read_piece(Turn& turn, bool others_decode) {
  const auto cells = [&] { return runner_.tokens(turn.slot).size(); };
  Turn* const reader = &turn;
  run_for({&reader, 1}, &Result::prompt_experts, [&] {
    if (const size_t before = cells(); before < turn.context.size()) {
      const experts::Stopwatch watch;
      prompts_.read_piece(turn.slot, turn.context, others_decode ? time_share_.piece_rows() : UINT32_MAX, turn.scoring);
      time_share_.record_piece(static_cast<uint32_t>(cells() - before), watch.seconds(), others_decode);
      turn.reading_seconds += watch.seconds();
      report_progress(turn, cells());
    }
    if (cells() < turn.context.size() || has_ended(turn)) return;
    turn.is_decoding = true;
    if (!turn.result.tokens.empty()) return;  // it had only given way
    if (!turn.reply.is_over()) decoder_.begin(turn);
    turn.result.prompt_seconds = turn.clock.lap();
    prompts_.begin_reply(turn.slot);
  });
}

void Scheduler::decode() {
  const experts::Stopwatch watch;
  run_for(decoding_, &Result::decode_experts, [&] { decoder_.step(decoding_); });
  time_share_.record_window(watch.seconds());
  for (Turn* turn : decoding_) turn->result.decode_seconds = turn->clock.seconds();
}

void Scheduler::retire(std::vector<Turn*>& ended) {
  const auto take_if_ended = [&](Turn* turn) {
    if (has_ended(*turn)) ended.push_back(turn);
    return has_ended(*turn);
  };
  std::erase_if(waiting_, take_if_ended);
  const size_t first_running = ended.size();
  std::erase_if(running_, take_if_ended);
  for (Turn* turn : std::span(ended).subspan(first_running)) {
    if (turn->failure) {
      prompts_.forget(turn->slot);
    } else if (const auto earlier = std::exchange(idle_, turn->slot)) {
      release(*earlier);
    }
  }
  if (ended.size() == first_running) return;
  requeue_lost();
  if (idle_ && running_.empty()) prompts_.prepare_next(*idle_);
}

}  // namespace strata::engine
