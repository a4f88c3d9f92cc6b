// What cannot be arranged from outside the process: exact orders of events, and an engine that fails. The rest of the
// server is tested through the binary, in tests/cli.
#include <future>

#include "runtime/gguf/model_file.hpp"
#include "runtime/serve/generation_queue.hpp"
#include "runtime/serve/openai.hpp"
#include "runtime/serve/relay.hpp"
#include "runtime/serve/service.hpp"
#include "runtime/text/tokenizer.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/paths.hpp"

namespace strata::serve {
namespace {

using namespace std::chrono_literals;

class RecordedExchange final : public http::Exchange {
 public:
  [[nodiscard]] const http::Request& request() const override { return asked; }
  void respond(const http::Response& response) override {
    sent = response.body;
    ended = true;
  }
  void begin(std::string_view type) override { content_type = type; }
  void write(std::string_view piece) override {
    sent += piece;
    if (after_write && !piece.empty()) std::exchange(after_write, {})();
  }
  void end() override { ended = true; }
  [[nodiscard]] bool begun() const override { return !content_type.empty(); }
  void throw_if_disconnected() const override {}

  http::Request asked;
  std::function<void()> after_write;  // the first one
  std::string content_type;
  std::string sent;
  bool ended = false;
};

std::unique_ptr<ReplyWriter> completion_writer(bool streams) {
  const text::Tokenizer tokenizer(gguf::ModelFile(test::fixture("models/tiny-qwen3.gguf")).metadata());
  const std::string body = streams ? R"({"prompt":[1],"stream":true})" : R"({"prompt":[1]})";
  return openai::completions.read(body, {.name = "tiny", .tokenizer = tokenizer}).writer;
}

Event outcome(Generation& generation) {
  while (true) {
    const std::vector<Event> events = generation.take_events(1s);
    if (!events.empty() && !std::holds_alternative<TextEvent>(events.back())) return events.back();
  }
}

}  // namespace

TEST_CASE("the queue is bounded, keeps its order, and frees the place of a request that is dropped") {
  std::promise<void> started;
  std::promise<void> proceed;
  std::vector<engine::Token> order;
  GenerationQueue queue(
      [&](const engine::Request& request) {
        order.push_back(request.prompt.front());
        if (order.size() == 1) {
          started.set_value();
          proceed.get_future().wait();
        }
        return engine::Result{};
      },
      2);
  const auto first = queue.submit({.prompt = {1}});
  started.get_future().wait();
  auto dropped = queue.submit({.prompt = {2}});
  const auto third = queue.submit({.prompt = {3}});
  CHECK_THROWS_WITH(queue.submit({.prompt = {4}}), ContainsSubstring("limit of 2 waiting requests"));
  dropped.reset();
  const auto last = queue.submit({.prompt = {5}});
  proceed.set_value();
  outcome(*last);
  CHECK(order == std::vector<engine::Token>{1, 3, 5});
}

TEST_CASE("a request that fails does so alone") {
  GenerationQueue queue(
      [](const engine::Request& request) {
        if (request.prompt.empty()) throw std::runtime_error("the disk is on fire");
        return engine::Result{.text = "fine"};
      },
      2);
  const auto failing = queue.submit({});
  const auto next = queue.submit({.prompt = {1}});
  CHECK(std::get<FailureEvent>(outcome(*failing)).message == "the disk is on fire");
  CHECK(std::get<engine::Result>(outcome(*next)).text == "fine");
}

TEST_CASE("a failure never passes for an answer") {
  Generation generation;
  RecordedExchange exchange;
  const auto fail = [&] { generation.publish(FailureEvent{"broken"}); };

  SECTION("a stream ends in an error event, after the text so far") {
    generation.publish(TextEvent{"so far"});
    fail();
    relay(generation, *completion_writer(true), exchange, 1h);
    CHECK(exchange.sent.find("so far") < exchange.sent.find(R"(data: {"error":{"type":"server_error")"));
    CHECK_THAT(exchange.sent, ContainsSubstring("broken") && !ContainsSubstring("[DONE]"));
    CHECK(exchange.ended);
  }
  SECTION("a whole reply gets an error status") {
    fail();
    CHECK_THROWS_AS(relay(generation, *completion_writer(false), exchange, 1h), http::Refusal);
    CHECK(exchange.sent.empty());
  }
  SECTION("a whole reply that has sent its status is left unfinished") {
    exchange.after_write = fail;
    relay(generation, *completion_writer(false), exchange, 1ms);
    CHECK_THAT(exchange.sent, ContainsSubstring("broken"));
    CHECK_FALSE(exchange.ended);
  }
}

TEST_CASE("silence is filled with what the client ignores") {
  const bool streams = GENERATE(true, false);
  Generation generation;
  RecordedExchange exchange;
  exchange.after_write = [&] { generation.publish(engine::Result{}); };
  relay(generation, *completion_writer(streams), exchange, 1ms);
  CHECK(exchange.content_type == (streams ? "text/event-stream" : "application/json"));
  CHECK(exchange.sent.starts_with(streams ? ": keep-alive\n\ndata: {" : "\n{"));
  CHECK(exchange.ended);
}

TEST_CASE("the service answers 503 until its model is loaded") {
  Service service({});
  RecordedExchange exchange;
  exchange.asked = GENERATE(http::Request{"GET", "/health"}, http::Request{"POST", "/v1/completions"});
  try {
    service.handle(exchange);
    FAIL("it answered");
  } catch (const http::Refusal& refusal) {
    const http::Response response = service.explain(exchange.asked, refusal);
    CHECK(response.status == 503);
    CHECK_THAT(response.body, ContainsSubstring("model_loading"));
  }
}

}  // namespace strata::serve
