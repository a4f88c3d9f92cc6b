#include "runtime/experts/link/courier.hpp"

#include <algorithm>
#include <thread>
#include <utility>

namespace strata::experts {

Courier::Courier(const backend::Device& device) : queue_(device) {
  for (uint32_t i = 0; i < most_copies; ++i) done_.emplace_back(device);
  copies_.reserve(most_copies);
  thread_.post([this] { serve(); });
}

Courier::~Courier() {
  state_.wait(State::busy);
  state_ = State::stopping;
  state_.notify_all();
}

void Courier::send(std::span<const Copy> copies, Clock::time_point not_before) {
  copies_.assign(copies.begin(), copies.end());
  not_before_ = std::max(not_before, Clock::now());
  arrived_ = 0;
  state_ = State::busy;
  state_.notify_all();
}

void Courier::wait() {
  state_.wait(State::busy);
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void Courier::serve() {
  for (await_batch(); state_ != State::stopping; await_batch()) {
    try {
      copy_batch();
    } catch (...) {
      if (!failure_) failure_ = std::current_exception();
      queue_.drain();
    }
    batch_seconds_ = std::chrono::duration<double>(Clock::now() - not_before_).count();
    state_ = State::idle;
    state_.notify_all();
  }
}

// Waking takes milliseconds where all cores are busy, so it sleeps only once decoding has stopped.
void Courier::await_batch() const {
  constexpr std::chrono::milliseconds longest_spin{8};
  for (const auto until = Clock::now() + longest_spin; state_ == State::idle && Clock::now() < until;) {
    for (int spin = 0; spin < 16; ++spin) relax_processor();
    std::this_thread::yield();
  }
  state_.wait(State::idle);
}

void Courier::copy_batch() {
  while (Clock::now() < not_before_) relax_processor();
  for (size_t i = 0; i < copies_.size(); ++i) {
    queue_.copy(copies_[i].to, copies_[i].from.data(), copies_[i].from.size());
    queue_.record(done_[i]);
  }
  for (uint32_t i = 0; i < copies_.size(); ++i) {
    done_[i].wait();
    arrived_.store(i + 1, std::memory_order_release);
  }
}

}  // namespace strata::experts
