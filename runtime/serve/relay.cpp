#include "runtime/serve/relay.hpp"

#include <algorithm>

#include "runtime/serve/http/socket.hpp"

namespace strata::serve {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds disconnect_check_interval{100};
// A reply that is not streamed holds back its status for this many keep-alive intervals, so that a failure can still
// have one. After that it is more important that the client does not give up.
constexpr int intervals_before_status = 12;

std::string report(const std::exception_ptr& thrown, const RelayHooks& hooks) {
  try {
    std::rethrow_exception(thrown);
  } catch (const std::exception& failure) {
    hooks.on_failure(failure);
    return failure.what();
  }
}

}  // namespace

Relay::Relay(ReplyWriter& writer, http::Exchange& exchange, std::chrono::milliseconds keep_alive, RelayHooks hooks)
    : writer_(writer),
      exchange_(exchange),
      keep_alive_(keep_alive),
      hooks_(std::move(hooks)),
      keep_alive_due_(Clock::now() + keep_alive * (writer.streams() ? 1 : intervals_before_status)) {}

void Relay::send(chat::ReplyStream& reply) {
  try {
    if (writer_.streams() && !exchange_.begun()) exchange_.begin(writer_.stream_type());
    send_events(reply);
  } catch (const http::Disconnected&) {
    report_cancelled(reply);
    throw;
  }
}

void Relay::send_events(chat::ReplyStream& reply) {
  for (bool has_started = false;;) {
    std::string bytes;
    for (const chat::Event& event : reply.take(std::min(keep_alive_, disconnect_check_interval))) {
      if (const auto* outcome = std::get_if<chat::Outcome>(&event)) {
        hooks_.on_result(outcome->result);
        return finish_choice(bytes + writer_.finish(*outcome));
      }
      if (const auto* failure = std::get_if<std::exception_ptr>(&event)) {
        const std::string message = report(*failure, hooks_);
        exchange_.write(bytes);
        return fail(message);
      }
      if (const auto* logprobs = std::get_if<engine::TokenLogprobs>(&event)) writer_.note(*logprobs);
      if (const auto* prefill = std::get_if<engine::PrefillEvent>(&event);
          prefill && !std::exchange(has_started, true)) {
        bytes += writer_.start({prefill->prompt_tokens, prefill->done_tokens});
      }
      if (const auto* piece = std::get_if<chat::Piece>(&event)) bytes += writer_.piece(*piece);
    }
    send_or_keep_alive(std::move(bytes));
  }
}

void Relay::send_or_keep_alive(std::string bytes) {
  exchange_.throw_if_disconnected();
  if (bytes.empty() && Clock::now() >= keep_alive_due_) bytes = writer_.streams() ? writer_.keep_alive() : "\n";
  if (bytes.empty()) return;
  if (!exchange_.begun()) exchange_.begin("application/json");
  exchange_.write(bytes);
  keep_alive_due_ = Clock::now() + keep_alive_;
}

void Relay::finish_choice(const std::string& bytes) {
  has_ended_ = writer_.is_done();
  if (!has_ended_) return send_or_keep_alive(bytes);
  if (!exchange_.begun()) return exchange_.respond({.body = bytes});
  exchange_.write(bytes);
  exchange_.end();
}

void Relay::fail(const std::string& message) {
  has_ended_ = true;
  if (!exchange_.begun()) throw http::Refusal(500, "engine_failure", message);
  exchange_.write(writer_.fail({500, "engine_failure", message}));
  // Only a stream has an error event. Any other body is left unfinished, or it would pass for an answer.
  if (writer_.streams()) exchange_.end();
}

// The hooks learn how a reply ended even when its client does not.
void Relay::report_cancelled(chat::ReplyStream& reply) const {
  reply.cancel();
  while (!reply.has_ended()) {
    for (const chat::Event& event : reply.take(std::chrono::hours(1))) {
      if (const auto* outcome = std::get_if<chat::Outcome>(&event)) hooks_.on_result(outcome->result);
      if (const auto* failure = std::get_if<std::exception_ptr>(&event)) report(*failure, hooks_);
    }
  }
}

}  // namespace strata::serve
