// Requests wait here for a place on the engine, and are taken up in the order they came.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <thread>

#include "runtime/serve/generation.hpp"

namespace strata::serve {

class GenerationQueue {
 public:
  using Generate = std::function<chat::Outcome(chat::Turn, const chat::PieceSink&)>;

  // Starts a thread that calls `generate` for each place. Whatever that throws fails its own request alone.
  GenerationQueue(Generate generate, size_t places, size_t waiting_limit);
  GenerationQueue(const GenerationQueue&) = delete;
  GenerationQueue& operator=(const GenerationQueue&) = delete;
  // Finishes the requests that have not been cancelled.
  ~GenerationQueue() = default;

  // Sets the request's callbacks. Dropping the result cancels it. Throws http::Refusal when the queue is full.
  std::shared_ptr<Generation> submit(chat::Turn turn);

  struct Load {
    size_t running = 0;
    size_t waiting = 0;
  };
  [[nodiscard]] Load load();

 private:
  struct Job {
    chat::Turn turn;
    std::shared_ptr<Generation> generation;
  };

  void work(const std::stop_token& closing);
  Event outcome_of(Job& job);
  void drop_cancelled();

  Generate generate_;
  size_t places_;
  size_t waiting_limit_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<Job> waiting_;
  size_t running_ = 0;
  std::vector<std::jthread> threads_;
};

}  // namespace strata::serve
