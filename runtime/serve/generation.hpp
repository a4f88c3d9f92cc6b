// The stream of events that carries one reply from the engine's thread to a connection's.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <string>
#include <variant>
#include <vector>

#include "runtime/engine/request.hpp"

namespace strata::serve {

struct TextEvent {
  std::string text;  // whole UTF-8 characters, never empty
};

struct FailureEvent {
  std::string message;
};

// Any number of texts, then a result or a failure.
using Event = std::variant<TextEvent, engine::Result, FailureEvent>;

// Events wait here for as long as the client needs, so a slow one never stalls the engine. The context bounds them.
class Generation {
 public:
  void publish(Event event);
  // All that were published since the last call. Waits up to `patience` for the first.
  std::vector<Event> take_events(std::chrono::milliseconds patience);

  void cancel() { cancelled_ = true; }
  [[nodiscard]] bool cancelled() const { return cancelled_; }

 private:
  std::mutex mutex_;
  std::condition_variable published_;
  std::vector<Event> events_;
  std::atomic<bool> cancelled_ = false;
};

}  // namespace strata::serve
