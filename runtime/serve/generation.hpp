// The stream of events that carries one reply from the engine's thread to a connection's.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <string>
#include <variant>
#include <vector>

#include "runtime/chat/turn.hpp"

namespace strata::serve {

// The engine has taken the request up.
struct StartEvent {
  uint32_t prompt_tokens = 0;
  uint32_t cached_tokens = 0;
};

struct FailureEvent {
  std::string message;
};

// The start, then pieces with the probabilities of their tokens ahead of them, then the outcome. A failure may end the
// stream at any point.
using Event = std::variant<StartEvent, engine::TokenLogprobs, chat::Piece, chat::Outcome, FailureEvent>;

// Events wait here for as long as the client needs, so a slow one never stalls the engine. The context bounds them.
class Generation {
 public:
  // Only its first call counts.
  void start(const StartEvent& event);
  void publish(Event event);
  // All that were published since the last call. Waits up to `patience` for the first.
  std::vector<Event> take_events(std::chrono::milliseconds patience);

  void cancel() { cancelled_ = true; }
  [[nodiscard]] bool cancelled() const { return cancelled_; }

 private:
  std::mutex mutex_;
  std::condition_variable published_;
  std::vector<Event> events_;
  std::atomic<bool> started_ = false;
  std::atomic<bool> cancelled_ = false;
};

}  // namespace strata::serve
