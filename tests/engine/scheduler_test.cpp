// Requests that share the device answer as they would alone.
#include "runtime/engine/scheduler.hpp"

#include <list>

#include "runtime/engine/engine.hpp"
#include "tests/engine/harness.hpp"

namespace strata::engine {
namespace {

// A scheduler without a thread, so that every interleaving can be repeated.
struct Clients {
  explicit Clients(const Options& options)
      : model(options),
        tokenizer(model.blueprint.file.metadata()),
        scheduler(model.blueprint, tokenizer, model.runner, {}) {}

  Turn& add(Request request) {
    Turn& turn = turns.emplace_back(requests.emplace_back(std::move(request)), tokenizer, model.blueprint);
    scheduler.add(turn);
    return turn;
  }

  void advance(size_t steps = SIZE_MAX) {
    for (; steps > 0 && scheduler.running().size() + scheduler.waiting().size() > 0; --steps) {
      for (Turn* turn : scheduler.advance()) ended.push_back(turn);
      most_running = std::max(most_running, scheduler.running().size());
    }
  }

  // Each turn that did not fail has the reply that it gets from an engine with no other request and no memory.
  void check_against_lone_runs() {
    Options options = model.blueprint.options;
    options.plugin_options.clear();
    options.drafts.rows = 0;
    options.reuse.cache_bytes = 0;
    Engine alone(options);
    for (const Turn& turn : turns) {
      if (!turn.failure) CHECK(turn.result.tokens == alone.generate(turn.request).tokens);
    }
    CHECK(ended.size() == turns.size());
  }

  Loaded model;
  text::Tokenizer tokenizer;
  std::list<Request> requests;
  std::list<Turn> turns;
  Scheduler scheduler;
  std::vector<Turn*> ended;
  size_t most_running = 0;
};

size_t failures(const Clients& clients) {
  return std::count_if(clients.turns.begin(), clients.turns.end(), [](const Turn& turn) { return bool(turn.failure); });
}

TEST_CASE("requests that join and leave between windows get their lone replies", "[waits]") {
  Options options = options_for(fused_fixture());
  options.memory.expert_cache_slots = 100;
  options.parallel = 3;
  Clients clients(GENERATE(false, true) ? in_stages(options, 2) : options);
  const Tokens system_turn = Tokens{turn_start} + clients.tokenizer.encode("system") + words(70, 1);
  for (uint32_t client = 0; client < 6; ++client) {
    Request request = greedy(system_turn + turn(5 + 20 * (client % 3), client) + turn(2, 0), 30 - 4 * client);
    if (client % 2 == 1) request.sampling = {.top_k = 10, .seed = client};
    clients.add(request);
    clients.advance(3);
  }
  clients.advance();
  CHECK(failures(clients) == 0);
  CHECK(clients.most_running == 3);
  for (const Turn& turn : clients.turns) {
    CHECK(turn.result.cached_tokens == (&turn == &clients.turns.front() ? 0 : system_turn.size()));
  }
  clients.check_against_lone_runs();

  INFO("once they are gone, only one conversation is left on the device");
  CHECK(clients.model.runner.last_stage().sequences().arena_pages() == 1);
}

TEST_CASE("when K/V runs short a request gives way and is resumed, and each reaches the full context", "[waits]") {
  Options options = options_for(ModelFixture("tiny-qwen35"));
  options.max_context = 768;
  options.memory.kv_grow = false;  // so there is no more than one full context
  options.reuse.parked_slots = GENERATE(4, 0);
  CAPTURE(options.reuse.parked_slots);
  Clients clients(options);
  REQUIRE(clients.model.runner.has_room(2, 2));
  clients.add(greedy(words(220, 1), 60));
  clients.add(greedy(words(200, 2), 90));
  const Turn& longest = clients.add(greedy(words(740, 3), 100));
  clients.advance();
  CHECK(failures(clients) == 0);
  CHECK(clients.scheduler.preemptions() > 0);
  CHECK(longest.result.finish == Finish::context_full);
  clients.check_against_lone_runs();
}

TEST_CASE("a short prompt does not wait for a long one, and a reply goes on while that is read") {
  Options options = options_for(ModelFixture("tiny-llama"));
  options.memory.chunk_rows = 50;
  Clients clients(options);
  Turn& long_one = clients.add(greedy(words(1000, 1), 1));
  clients.advance(2);
  Turn& short_one = clients.add(greedy(words(10, 2), 8));
  clients.advance();
  CHECK(clients.ended == std::vector{&short_one, &long_one});
}

TEST_CASE("replies get their share of the time, in pauses of under a second, on any machine") {
  const double rows_per_second = GENERATE(30.0, 10000.0);
  const double window_seconds = 0.01;
  TimeShare share(0.25);
  double reading = 0;
  double replying = 0;
  double last_piece = 0;
  for (int piece = 0; piece < 50; ++piece) {
    last_piece = 0.2 + share.piece_rows() / rows_per_second;
    CHECK(last_piece < 1);
    share.record_piece(share.piece_rows(), last_piece, true);
    for (reading += last_piece; share.owes_replies(); replying += window_seconds) share.record_window(window_seconds);
  }
  CHECK(replying / (reading + replying) == Approx(0.25).margin(0.02));
  CHECK(last_piece > 0.6);
}

TEST_CASE("a request that is cancelled or fails takes no other with it") {
  Options options = options_for(ModelFixture("tiny-qwen35"));
  options.parallel = 3;
  Clients clients(options);
  Request failing = greedy(words(20, 1), 20);
  failing.on_token = [count = 0](Token /*token*/, std::string_view /*text*/) mutable {
    if (++count == 5) throw std::runtime_error("gone");
  };
  const Turn& failed = clients.add(failing);
  clients.add(greedy(words(30, 2), 20));
  clients.add(greedy(words(40, 3), 20));
  Request withdrawn = greedy(words(10, 4), 20);
  withdrawn.is_cancelled = [] { return true; };
  const Turn& cancelled = clients.add(withdrawn);
  clients.advance();
  CHECK(clients.ended.front() == &cancelled);
  CHECK(cancelled.result.finish == Finish::cancelled);
  CHECK(failed.failure);
  CHECK(failures(clients) == 1);
  clients.check_against_lone_runs();
}

TEST_CASE("whichever call of the device fails, the requests that it spares are answered rightly") {
  Options options = options_for(ModelFixture("tiny-qwen35"));
  options.backend = "deferring";
  options.plugin_dirs = {test::build_dir() / "tests/plugins/deferring"};
  options.plugin_options["deferring"]["fail_every"] = GENERATE("61", "97", "131");
  Clients clients(options);
  for (uint32_t client = 0; client < 16; ++client) {
    clients.add(greedy(words(20, client % 3) + words(client, 1), 4));
    clients.advance(2);
  }
  clients.advance();
  CHECK(failures(clients) > 0);
  CHECK(failures(clients) < 16);
  clients.check_against_lone_runs();
}

TEST_CASE("more threads than slots can call an engine at once") {
  Options options = options_for(ModelFixture("tiny-qwen35"));
  options.parallel = 2;
  Engine engine(options);
  std::vector<std::future<Result>> replies;
  replies.reserve(5);
  for (uint32_t client = 0; client < 5; ++client) {
    replies.push_back(std::async([&engine, client] { return engine.generate(greedy(words(30, client), 20)); }));
  }
  for (uint32_t client = 0; client < 5; ++client) {
    CHECK(replies[client].get().tokens == engine.generate(greedy(words(30, client), 20)).tokens);
  }
  CHECK(engine.statistics().requests == 10);
}

}  // namespace
}  // namespace strata::engine
