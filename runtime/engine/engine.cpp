#include "runtime/engine/engine.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <mutex>

#include "runtime/engine/decoder.hpp"
#include "runtime/engine/prompt_reader.hpp"
#include "runtime/experts/stopwatch.hpp"

namespace strata::engine {
namespace {

constexpr state::Slot live_slot = 0;

Sampling file_sampling(const gguf::Metadata& metadata) {
  Sampling sampling;
  sampling.temperature = metadata.get_or("general.sampling.temp", sampling.temperature);
  sampling.top_k = static_cast<uint32_t>(std::max(0, metadata.get_or<int32_t>("general.sampling.top_k", 0)));
  sampling.top_p = metadata.get_or("general.sampling.top_p", sampling.top_p);
  sampling.min_p = metadata.get_or("general.sampling.min_p", sampling.min_p);
  return sampling;
}

ExpertUses uses_between(const experts::Counters& before, const experts::Counters& after) {
  const auto total = [&](uint64_t experts::Uses::*tier) {
    return after.decode.*tier + after.prompt.*tier - before.decode.*tier - before.prompt.*tier;
  };
  const uint64_t host = total(&experts::Uses::on_cpu);
  return {total(&experts::Uses::vram), total(&experts::Uses::ram) + total(&experts::Uses::file) - host, host};
}

const Blueprint& with_warnings_told(const Blueprint& blueprint, const Observer& observer) {
  if (!observer.notice) return blueprint;
  for (const std::string& warning : blueprint.model.warnings) observer.notice(warning);
  if (blueprint.draft_file && blueprint.draft_file->path() != blueprint.file.path() &&
      blueprint.options.drafts.head.empty()) {
    observer.notice("drafting with " + blueprint.draft_file->path().string());
  }
  if (const uint32_t trained = blueprint.model.config.trained_context; blueprint.max_context > trained) {
    observer.notice(
        fmt::format("--max-context is {}, but the model was trained for {} tokens; past those its answers "
                    "may be poor",
                    blueprint.max_context, trained));
  }
  return blueprint;
}

}  // namespace

class Engine::Implementation {
 public:
  Implementation(const Options& options, const Observer& observer)
      : blueprint(options, 1),
        tokenizer(blueprint.file.metadata()),
        notice_(observer.notice),
        runner_(with_warnings_told(blueprint, observer), observer),
        prompts_(blueprint, tokenizer, runner_, live_slot, observer),
        decoder_(runner_, blueprint.options.drafts) {
    const backend::Device& device = runner_.last_stage().device();
    description = {.architecture = blueprint.model.config.architecture,
                   .backend = device.plugin().name(),
                   .device_name = device.info().name,
                   .vocabulary_size = blueprint.model.config.vocabulary_size,
                   .max_context = blueprint.max_context,
                   .uses_mailbox = tiers().uses_mailbox(),
                   .draft_head = blueprint.draft_file ? blueprint.draft_file->path() : "",
                   .default_sampling = file_sampling(blueprint.file.metadata())};
    prompts_.prepare_next();
    publish_context();
  }

  Implementation(const Implementation&) = delete;
  Implementation& operator=(const Implementation&) = delete;

  ~Implementation() {
    try {
      take_turn([&] { prompts_.save_all(); });
    } catch (const std::exception& error) {
      if (notice_ && !blueprint.options.reuse.folder.empty())
        notice_(fmt::format("conversations were not saved: {}", error.what()));
    }
  }

  [[nodiscard]] const experts::Tiers& tiers() const { return runner_.last_stage().tiers(); }

  [[nodiscard]] Statistics statistics() const {
    const std::lock_guard lock(statistics_mutex_);
    Statistics snapshot = statistics_;
    snapshot.tiers = tiers().counters();
    snapshot.expert_uses = uses_between({}, snapshot.tiers);
    return snapshot;
  }

  // `room` cells must stay free behind the tokens.
  void check_tokens(std::span<const Token> tokens, size_t room) const {
    if (tokens.empty()) throw InvalidRequest("the prompt is empty; give at least one token");
    if (tokens.size() + room > blueprint.max_context) throw ContextOverflow(tokens.size(), blueprint.max_context);
    for (const Token token : tokens) {
      if (token >= 0 && static_cast<uint32_t>(token) < description.vocabulary_size) continue;
      throw InvalidRequest(fmt::format("the token {} is not in the model's vocabulary, which runs from 0 to {}", token,
                                       description.vocabulary_size - 1));
    }
  }

  Result generate(const Request& request) {
    Result result{.prompt_tokens = static_cast<uint32_t>(request.prompt.size())};
    take_turn([&] {
      Reply reply(request, tokenizer, blueprint.max_context, result);
      Sampler sampler(request.sampling, request.prompt);
      const Turn turn{live_slot, request, result, reply, sampler};
      timed(result.prompt_seconds, result.prompt_experts, [&] {
        if (read_prompt(turn)) decoder_.begin(turn);
      });
      timed(result.decode_seconds, result.decode_experts, [&] {
        prompts_.begin_reply();
        decoder_.finish(turn, [&] { publish_context(); });
      });
      prompts_.prepare_next();
    });
    publish(result);
    return result;
  }

  void logits(std::span<const Token> tokens, size_t last_count, const LogitsSink& sink) {
    take_turn([&] {
      prompts_.resume({});
      runner_.read(live_slot, tokens, {.scored_rows = last_count, .on_logits = sink});
    });
  }

  const Blueprint blueprint;
  const text::Tokenizer tokenizer;
  Description description;

 private:
  template <class Work>
  void take_turn(const Work& work) {
    const std::lock_guard lock(turn_mutex_);
    if (std::exchange(is_damaged_, true)) prompts_.forget();
    work();
    is_damaged_ = false;
    publish_context();
  }

  template <class Work>
  void timed(double& seconds, ExpertUses& uses, const Work& work) {
    const experts::Stopwatch watch;
    const experts::Counters before = tiers().counters();
    work();
    uses = uses_between(before, tiers().counters());
    seconds = watch.seconds();
  }

  // False if no token is to follow.
  bool read_prompt(const Turn& turn) {
    const auto carry_on = [&] {
      publish_context();
      if (turn.request.on_prompt_progress) turn.request.on_prompt_progress(cells(), turn.result.prompt_tokens);
      turn.reply.poll_cancellation();
      return turn.result.finish != Finish::cancelled;
    };
    turn.result.cached_tokens = prompts_.resume(turn.request.prompt);
    return carry_on() && prompts_.read(turn.request.prompt, carry_on) && !turn.reply.is_over();
  }

  [[nodiscard]] uint32_t cells() const { return static_cast<uint32_t>(runner_.tokens(live_slot).size()); }

  void publish_context() {
    const plan::MemoryPlan& plan = tiers().plan();
    const uint32_t pages = plan.kv_grows ? plan.kv_pages(cells()) : plan.max_kv_pages;
    const std::lock_guard lock(statistics_mutex_);
    statistics_.parked_conversations = static_cast<uint32_t>(prompts_.parked_count());
    statistics_.kv_cells = cells();
    statistics_.prompt_chunk_tokens = plan.next_chunk_rows(cells(), plan.largest_chunk_rows());
    statistics_.expert_cache_bytes = plan.bytes_of(plan.free_slots(pages, 0));
  }

  void publish(const Result& result) {
    const std::lock_guard lock(statistics_mutex_);
    ++statistics_.requests;
    statistics_.prompt_tokens += result.prompt_tokens;
    statistics_.cached_tokens += result.cached_tokens;
    statistics_.generated_tokens += result.tokens.size();
    statistics_.drafted_tokens += result.drafted_tokens;
    statistics_.accepted_drafts += result.accepted_drafts;
    statistics_.prompt_seconds += result.prompt_seconds;
    statistics_.decode_seconds += result.decode_seconds;
  }

  std::function<void(const std::string&)> notice_;
  std::mutex turn_mutex_;
  Runner runner_;
  PromptReader prompts_;
  Decoder decoder_;
  bool is_damaged_ = false;  // a turn threw, and left the live sequence half updated

  mutable std::mutex statistics_mutex_;
  Statistics statistics_;
};

Engine::Engine(const Options& options, const Observer& observer)
    : implementation_(std::make_unique<Implementation>(options, observer)) {}

Engine::~Engine() = default;

const Description& Engine::description() const { return implementation_->description; }
const gguf::ModelFile& Engine::file() const { return implementation_->blueprint.file; }
const text::Tokenizer& Engine::tokenizer() const { return implementation_->tokenizer; }
const plan::MemoryPlan& Engine::plan() const { return implementation_->tiers().plan(); }
Statistics Engine::statistics() const { return implementation_->statistics(); }

void Engine::check(const Request& request) const {
  implementation_->check_tokens(request.prompt, 1);
  check_sampling(request.sampling);
  if (request.logprobs > max_top_logprobs) {
    throw InvalidRequest(fmt::format("logprobs can list at most {} tokens", max_top_logprobs));
  }
}

Result Engine::generate(const Request& request) {
  check(request);
  return implementation_->generate(request);
}

void Engine::logits(std::span<const Token> tokens, size_t last_count, const LogitsSink& sink) {
  implementation_->check_tokens(tokens, 0);
  implementation_->logits(tokens, last_count, sink);
}

}  // namespace strata::engine
