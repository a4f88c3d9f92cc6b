#include "runtime/serve/generation.hpp"

#include <utility>

namespace strata::serve {

void Generation::start(const StartEvent& event) {
  if (!started_.exchange(true)) publish(event);
}

void Generation::publish(Event event) {
  {
    const std::lock_guard lock(mutex_);
    events_.push_back(std::move(event));
  }
  published_.notify_one();
}

std::vector<Event> Generation::take_events(std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex_);
  published_.wait_for(lock, patience, [this] { return !events_.empty(); });
  return std::exchange(events_, {});
}

}  // namespace strata::serve
