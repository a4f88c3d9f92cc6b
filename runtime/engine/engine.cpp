#include "runtime/engine/engine.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <future>
#include <list>
#include <mutex>
#include <thread>

#include "runtime/engine/sampling/default_sampling.hpp"
#include "runtime/engine/scheduling/scheduler.hpp"
#include "runtime/engine/sharing/vram_keeper.hpp"

namespace strata::engine {
namespace {

const LoadPlan& with_warnings_told(const LoadPlan& load_plan, const Observer& observer) {
  if (!observer.notice) return load_plan;
  if (load_plan.draft_file && load_plan.draft_file->path() != load_plan.file.path() &&
      load_plan.options.drafts.head.empty()) {
    observer.notice("drafting with " + load_plan.draft_file->path().string());
  }
  if (load_plan.vision && load_plan.options.vision.tower.empty())
    observer.notice("seeing images with " + load_plan.vision->file.path().string());
  return load_plan;
}

Description describe(const LoadPlan& load_plan, const Runner& runner) {
  std::string backends;
  std::string device_names;
  bool uses_mailbox = false;
  for (const auto& stage : runner.stages()) {
    const char* separator = backends.empty() ? "" : " + ";
    backends += separator + stage->device().plugin().name();
    device_names.append(separator).append(stage->device().info().name);
    uses_mailbox = uses_mailbox || stage->tiers().uses_mailbox();
  }
  return {.architecture = load_plan.model.config.architecture,
          .backend = backends,
          .device_name = device_names,
          .vocabulary_size = load_plan.model.config.vocabulary_size,
          .max_context = load_plan.max_context,
          .parallel = load_plan.slot_count,
          .uses_mailbox = uses_mailbox,
          .draft_head = load_plan.draft_file ? load_plan.draft_file->path() : "",
          .blindness = load_plan.blindness,
          .default_sampling = default_sampling(load_plan.file.metadata())};
}

void check_token(Token token, const Description& model) {
  if (token >= 0 && static_cast<uint32_t>(token) < model.vocabulary_size) return;
  throw InvalidRequest(fmt::format("the token {} is not in the model's vocabulary, which runs from 0 to {}", token,
                                   model.vocabulary_size - 1));
}

// `room` tokens must stay free behind the tokens.
void check_tokens(std::span<const Token> tokens, size_t room, const Description& model) {
  if (tokens.empty()) throw InvalidRequest("the prompt is empty; give at least one token");
  if (tokens.size() + room > model.max_context) throw ContextOverflow(tokens.size(), model.max_context);
  for (const Token token : tokens) check_token(token, model);
}

// Each row of logits is about the token after its own.
void score_prompt(Sequence& sequence, size_t vocabulary_size) {
  sequence.scoring.first_position = 0;
  sequence.scoring.on_logits = [&sequence, vocabulary_size](std::span<const float> rows) {
    const std::vector<Token>& prompt = sequence.request.prompt.tokens;
    for (; !rows.empty(); rows = rows.subspan(vocabulary_size)) {
      const size_t next = ++sequence.scoring.first_position;
      if (next >= prompt.size()) continue;
      sequence.channel->publish(
          logprobs_of(rows.first(vocabulary_size), prompt[next], sequence.request.logprobs.value_or(0)));
    }
  };
}

void count(const Sequence& sequence, Statistics& totals) {
  const Result& result = sequence.result;
  totals.prompt_tokens += sequence.prefilled_tokens;
  totals.cached_tokens += result.cached_tokens;
  totals.generated_tokens += result.tokens.size();
  totals.drafted_tokens += result.drafted_tokens;
  totals.accepted_drafts += result.accepted_drafts;
  totals.prompt_seconds += std::max(result.prompt_seconds, sequence.prefill_seconds);
  totals.decode_seconds += result.decode_seconds;
}

}  // namespace

// The engine's own thread drives the scheduler. It owns each sequence from its arrival to its last event.
class Engine::Implementation {
  using Errand = std::packaged_task<int64_t()>;

 public:
  Implementation(const Options& options, const Observer& observer)
      : load(fit_model(options, observer)),
        load_plan(with_warnings_told(*load.load_plan, observer)),
        tokenizer(load_plan.file.metadata()),
        runner(load, observer),
        description(describe(load_plan, runner)),
        notice_(observer.notice),
        scheduler_(load_plan, tokenizer, runner, observer,
                   {[this](std::vector<Sequence*>& ended) { exchange_sequences(ended); }, [this] { ++progress_; },
                    [this] { return has_errands(); }}),
        keeper_(
            load, runner, [this] { scheduler_.vacate(); }, observer) {
    publish_occupancy();
    thread_ = std::thread([this] { serve(); });
  }

  Implementation(const Implementation&) = delete;
  Implementation& operator=(const Implementation&) = delete;

  ~Implementation() {
    hand_over([&] { is_closing_ = true; });
    thread_.join();
    try {
      scheduler_.prefiller().save_all();
    } catch (const std::exception& error) {
      if (notice_) notice_(fmt::format("conversations were not saved: {}", error.what()));
    }
  }

  Stream submit(std::unique_ptr<Sequence> sequence) {
    Stream stream(sequence->channel);
    hand_over([&] {
      require_room_to_wait();
      arrivals_.reserve(arrivals_.size() + 1);
      arrivals_.push_back(sequences_.emplace_back(std::move(sequence)).get());
    });
    return stream;
  }

  // Has the engine's thread make the change, and returns the bytes that it freed.
  int64_t change_vram(const std::function<void(VramKeeper&)>& change) {
    Errand errand([&] {
      const auto before = static_cast<int64_t>(keeper_.held_bytes());
      change(keeper_);
      publish_occupancy();
      return before - static_cast<int64_t>(keeper_.held_bytes());
    });
    std::future<int64_t> done = errand.get_future();
    hand_over([&] { errands_.push_back(std::move(errand)); });
    return done.get();
  }

  [[nodiscard]] Statistics statistics() const {
    const std::lock_guard lock(mutex_);
    Statistics snapshot = statistics_;
    snapshot.waiting_requests += static_cast<uint32_t>(arrivals_.size());
    snapshot.tiers = runner.counters();
    if (const ImageEncoder* encoder = runner.image_encoder()) snapshot.encoded_images = encoder->encoded_count();
    snapshot.expert_uses = runner.expert_uses();
    snapshot.occupancy = runner.occupancy();
    return snapshot;
  }

  [[nodiscard]] uint64_t progress() const { return is_busy_ ? progress_.load() : 0; }

  const FittedModel load;
  const LoadPlan& load_plan;
  const tokenizer::Tokenizer tokenizer;
  Runner runner;
  const Description description;

 private:
  template <class Change>
  void hand_over(const Change& change) {
    const std::lock_guard lock(mutex_);
    change();
    has_news_.notify_one();
  }

  void require_room_to_wait() const {
    const std::optional<uint32_t> limit = load_plan.options.max_waiting;
    const auto wanted =
        std::ranges::count_if(sequences_, [](const auto& sequence) { return !sequence->channel->is_cancelled(); });
    if (!limit || wanted < int64_t{load_plan.slot_count} + *limit) return;
    throw QueueFull(fmt::format(
        "the queue is at its limit of {} waiting requests; try again shortly, or raise --max-queue", *limit));
  }

  void serve() {
    for (std::vector<Sequence*> ended; wait_for_work();) {
      run_errands();
      keeper_.watch();
      exchange_sequences(ended);
      load_for_requests();
      ++progress_;
      is_busy_ = has_sequences();
      ended = scheduler_.advance();
      is_busy_ = false;
      publish_occupancy();
      exchange_sequences(ended);
      keeper_.pin_some();
    }
  }

  [[nodiscard]] bool has_sequences() const { return !scheduler_.waiting().empty() || !scheduler_.running().empty(); }

  // False when the engine closes.
  bool wait_for_work() {
    std::unique_lock lock(mutex_);
    const auto has_work = [&] { return !arrivals_.empty() || !errands_.empty() || has_sequences(); };
    const auto is_woken = [&] { return has_work() || keeper_.is_pinning() || is_closing_; };
    if (keeper_.is_watching()) {
      has_news_.wait_for(lock, VramKeeper::watch_interval, is_woken);
    } else {
      has_news_.wait(lock, is_woken);
    }
    return has_work() || !is_closing_;
  }

  [[nodiscard]] bool has_errands() const {
    const std::lock_guard lock(mutex_);
    return !errands_.empty();
  }

  void run_errands() {
    std::unique_lock lock(mutex_);
    std::vector<Errand> due = std::exchange(errands_, {});
    lock.unlock();
    for (Errand& errand : due) errand();
  }

  void load_for_requests() {
    try {
      if (has_sequences()) keeper_.load();
    } catch (...) {
      scheduler_.fail_waiting(std::current_exception());
    }
  }

  // Takes the arrivals in, and sends off the sequences that have ended. Stages may be at work meanwhile.
  void exchange_sequences(std::vector<Sequence*>& ended) {
    for (const Sequence* sequence : ended) {
      count(*sequence, of_ended_);
      if (sequence->has_started && !sequence->failure) ++of_ended_.requests;
    }
    std::list<std::unique_ptr<Sequence>> leaving;
    {
      const std::lock_guard lock(mutex_);
      for (Sequence* sequence : arrivals_) scheduler_.add(*sequence);
      arrivals_.clear();
      publish_requests();
      for (const Sequence* sequence : ended)
        leaving.splice(leaving.end(), sequences_,
                       std::ranges::find(sequences_, sequence, &std::unique_ptr<Sequence>::get));
    }
    ended.clear();
    // Only now, so that a client who has its answer finds its place free and the statistics up to date.
    for (const auto& sequence : leaving)
      sequence->channel->publish(sequence->failure ? Event(sequence->failure) : Event(std::move(sequence->result)));
  }

  void publish_requests() {
    Statistics totals = of_ended_;
    for (const Sequence* sequence : scheduler_.waiting()) count(*sequence, totals);
    for (const Sequence* sequence : scheduler_.running()) count(*sequence, totals);
    totals.preemptions = scheduler_.preemptions();
    totals.running_requests = static_cast<uint32_t>(scheduler_.running().size());
    totals.waiting_requests = static_cast<uint32_t>(scheduler_.waiting().size());
    totals.swapped_conversations = static_cast<uint32_t>(scheduler_.prefiller().swapped_count());
    totals.kv_tokens = statistics_.kv_tokens;
    totals.prompt_chunk_tokens = statistics_.prompt_chunk_tokens;
    totals.expert_cache_bytes = statistics_.expert_cache_bytes;
    totals.device_bytes = statistics_.device_bytes;
    totals.is_loaded = statistics_.is_loaded;
    statistics_ = std::move(totals);
  }

  // Only between steps.
  void publish_occupancy() {
    const std::lock_guard lock(mutex_);
    statistics_.kv_tokens = 0;
    for (kv_cache::Slot slot = 0; slot < load_plan.slot_count; ++slot) {
      statistics_.kv_tokens += static_cast<uint32_t>(runner.tokens(slot).size());
    }
    statistics_.device_bytes = keeper_.held_bytes();
    statistics_.is_loaded = keeper_.is_loaded();
    statistics_.expert_cache_bytes = 0;
    statistics_.prompt_chunk_tokens = UINT32_MAX;
    for (const auto& stage : runner.stages()) {
      const memory::ArenaPlan& plan = stage->arena().plan();
      const memory::MemoryPlan& layout = stage->tiers().plan();
      const uint32_t pages = plan.kv_grows ? stage->sequences().arena_pages() : plan.max_kv_pages;
      statistics_.prompt_chunk_tokens = std::min(
          statistics_.prompt_chunk_tokens, plan.next_chunk_rows(pages * model::page_tokens, plan.largest_chunk_rows()));
      if (keeper_.is_loaded())
        statistics_.expert_cache_bytes += layout.bytes_of(layout.slots_within(plan.spare(pages, 0)));
    }
  }

  std::function<void(const std::string&)> notice_;
  std::atomic<uint64_t> progress_ = 0;
  std::atomic<bool> is_busy_ = false;
  Scheduler scheduler_;
  VramKeeper keeper_;
  Statistics of_ended_;

  mutable std::mutex mutex_;  // for the next five
  std::list<std::unique_ptr<Sequence>> sequences_;
  std::vector<Sequence*> arrivals_;
  std::vector<Errand> errands_;
  bool is_closing_ = false;
  Statistics statistics_;
  std::condition_variable has_news_;
  std::thread thread_;
};

Engine::Engine(const Options& options, const Observer& observer)
    : implementation_(std::make_unique<Implementation>(options, observer)) {}

Engine::~Engine() = default;

const Description& Engine::description() const { return implementation_->description; }
const gguf::ModelFile& Engine::file() const { return implementation_->load_plan.file; }
const tokenizer::Tokenizer& Engine::tokenizer() const { return implementation_->tokenizer; }
Statistics Engine::statistics() const { return implementation_->statistics(); }
uint64_t Engine::progress() const { return implementation_->progress(); }

std::vector<const memory::MemoryPlan*> Engine::plans() const {
  std::vector<const memory::MemoryPlan*> plans;
  for (const auto& stage : implementation_->runner.stages()) plans.push_back(&stage->tiers().plan());
  return plans;
}

int64_t Engine::set_reserve(std::optional<uint64_t> bytes) {
  return implementation_->change_vram([bytes](VramKeeper& keeper) { keeper.set_reserve(bytes); });
}

int64_t Engine::unload() { return implementation_->change_vram(&VramKeeper::unload); }
int64_t Engine::load() { return implementation_->change_vram(&VramKeeper::load); }

std::vector<TimedStage> Engine::start_timing() {
  std::vector<TimedStage> stages;
  for (const auto& stage : implementation_->runner.stages()) {
    stages.push_back({stage->device(), stage->tiers().worker(), stage->start_timing()});
  }
  return stages;
}

const image::Reader& Engine::images() const {
  if (const ImageEncoder* encoder = implementation_->runner.image_encoder()) return encoder->reader();
  throw InvalidRequest("no image can be shown, because " + description().blindness);
}

Prompt Engine::with_images(std::vector<Token> tokens, std::span<const image::SharedImage> images) const {
  if (images.empty()) return tokens;
  static_cast<void>(this->images());
  const VisionPlan& vision = *implementation_->load_plan.vision;
  if (const auto count = std::ranges::count(tokens, vision.placeholder); count != std::ssize(images)) {
    throw InvalidRequest(fmt::format("there are {} images, but {} tokens {} ({}); give one for each", images.size(),
                                     count, image_placeholder, vision.placeholder));
  }
  Prompt prompt;
  for (const Token token : tokens) {
    if (token != vision.placeholder) {
      prompt.tokens.push_back(token);
      continue;
    }
    prompt.media.push_back({static_cast<uint32_t>(prompt.tokens.size()), images[prompt.media.size()]});
    prompt.tokens.resize(prompt.media.back().end_index(), vision.row_token);
  }
  return prompt;
}

void Engine::check(const Request& request) const {
  check_tokens(request.prompt.tokens, request.max_tokens == 0U ? 0 : 1, description());
  if (!request.prompt.media.empty()) static_cast<void>(images());
  check_sampling(request.sampling);
  for (const auto& [token, bias] : request.sampling.logit_bias) check_token(token, description());
  if (request.logprobs > max_top_logprobs) {
    throw InvalidRequest(fmt::format("logprobs can list at most {} tokens", max_top_logprobs));
  }
}

Stream Engine::submit(Request request) {
  check(request);
  auto sequence = std::make_unique<Sequence>(std::move(request), tokenizer(), implementation_->load_plan);
  if (sequence->request.scores_prompt) score_prompt(*sequence, description().vocabulary_size);
  return implementation_->submit(std::move(sequence));
}

void Engine::logits(const Prompt& prompt, size_t last_count, const LogitsSink& sink) {
  Request request{.prompt = prompt, .max_tokens = 0};
  check(request);
  auto sequence = std::make_unique<Sequence>(std::move(request), tokenizer(), implementation_->load_plan);
  Scoring& scoring = sequence->scoring;
  scoring.first_position = prompt.tokens.size() - std::min(last_count, prompt.tokens.size());
  scoring.on_logits = [&](std::span<const float> rows) {
    scoring.first_position += rows.size() / description().vocabulary_size;
    sink(rows);
  };
  implementation_->submit(std::move(sequence)).await_result();
}

}  // namespace strata::engine
