#include "runtime/serve/relay.hpp"

#include <algorithm>

namespace strata::serve {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds disconnect_check_interval{100};
// A reply that is not streamed holds back its status for this many keep-alive intervals, so that a failure can still
// have one. After that it is more important that the client does not give up.
constexpr int intervals_before_status = 12;

void deliver_result(const std::string& bytes, http::Exchange& exchange) {
  if (!exchange.begun()) return exchange.respond({.body = bytes});
  exchange.write(bytes);
  exchange.end();
}

void deliver_failure(const FailureEvent& event, ReplyWriter& writer, http::Exchange& exchange) {
  if (!exchange.begun()) throw http::Refusal(500, "engine_failure", event.message);
  exchange.write(writer.fail({500, "engine_failure", event.message}));
  // Only a stream has an error event. Any other body is left unfinished, or it would pass for an answer.
  if (writer.streams()) exchange.end();
}

}  // namespace

void relay(Generation& generation, ReplyWriter& writer, http::Exchange& exchange,
           std::chrono::milliseconds keep_alive) {
  if (writer.streams()) exchange.begin("text/event-stream");
  Clock::time_point keep_alive_due = Clock::now() + keep_alive * (writer.streams() ? 1 : intervals_before_status);
  while (true) {
    std::string bytes;
    for (const Event& event : generation.take_events(std::min(keep_alive, disconnect_check_interval))) {
      if (const auto* outcome = std::get_if<chat::Outcome>(&event)) {
        return deliver_result(bytes + writer.finish(*outcome), exchange);
      }
      if (const auto* failure = std::get_if<FailureEvent>(&event)) {
        exchange.write(bytes);
        return deliver_failure(*failure, writer, exchange);
      }
      if (const auto* logprobs = std::get_if<engine::TokenLogprobs>(&event)) writer.note(*logprobs);
      if (const auto* start = std::get_if<StartEvent>(&event)) bytes += writer.start(*start);
      if (const auto* piece = std::get_if<chat::Piece>(&event)) bytes += writer.piece(*piece);
    }
    exchange.throw_if_disconnected();
    if (bytes.empty() && Clock::now() >= keep_alive_due) bytes = writer.streams() ? writer.keep_alive() : "\n";
    if (bytes.empty()) continue;
    if (!exchange.begun()) exchange.begin("application/json");
    exchange.write(bytes);
    keep_alive_due = Clock::now() + keep_alive;
  }
}

}  // namespace strata::serve
