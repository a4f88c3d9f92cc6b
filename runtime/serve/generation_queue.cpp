#include "runtime/serve/generation_queue.hpp"

#include <fmt/format.h>

#include "runtime/serve/http/exchange.hpp"

namespace strata::serve {

GenerationQueue::GenerationQueue(Generate generate, size_t places, size_t waiting_limit)
    : generate_(std::move(generate)), places_(places), waiting_limit_(waiting_limit) {
  while (threads_.size() < places) threads_.emplace_back([this](const std::stop_token& closing) { work(closing); });
}

std::shared_ptr<Generation> GenerationQueue::submit(chat::Turn turn) {
  auto generation = std::make_shared<Generation>();
  engine::Request& request = turn.request;
  request.is_cancelled = [generation] { return generation->cancelled(); };
  request.on_logprobs = [generation](const engine::TokenLogprobs& logprobs) { generation->publish(logprobs); };
  request.on_prompt_progress = [generation](uint32_t done, uint32_t total) { generation->start({total, done}); };

  const std::lock_guard lock(mutex_);
  drop_cancelled();
  if (running_ + waiting_.size() >= places_ + waiting_limit_) {
    throw http::Refusal(
        429, "queue_full",
        fmt::format("the queue is at its limit of {} waiting requests; try again shortly, or raise --max-queue",
                    waiting_limit_));
  }
  waiting_.push_back({std::move(turn), generation});
  changed_.notify_one();
  return {generation.get(), [generation](Generation*) { generation->cancel(); }};
}

GenerationQueue::Load GenerationQueue::load() {
  const std::lock_guard lock(mutex_);
  drop_cancelled();
  return {.running = running_, .waiting = waiting_.size()};
}

void GenerationQueue::work(const std::stop_token& closing) {
  std::unique_lock lock(mutex_);
  const auto has_work = [this] {
    drop_cancelled();
    return !waiting_.empty();
  };
  while (changed_.wait(lock, closing, has_work)) {
    Job job = std::move(waiting_.front());
    waiting_.pop_front();
    ++running_;
    lock.unlock();
    Event outcome = outcome_of(job);
    lock.lock();
    --running_;  // first, so that a client who has its answer finds its place free
    job.generation->publish(std::move(outcome));
  }
}

Event GenerationQueue::outcome_of(Job& job) {
  try {
    return generate_(std::move(job.turn), [&](const chat::Piece& piece) { job.generation->publish(piece); });
  } catch (const std::exception& failure) {
    return FailureEvent{failure.what()};
  }
}

void GenerationQueue::drop_cancelled() {
  std::erase_if(waiting_, [](const Job& job) { return job.generation->cancelled(); });
}

}  // namespace strata::serve
