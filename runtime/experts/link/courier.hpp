// A thread that copies to the device for one that must not call the driver.
#pragma once

#include <atomic>
#include <chrono>
#include <exception>
#include <span>
#include <vector>

#include "runtime/backend/device.hpp"
#include "runtime/platform/threads.hpp"

namespace strata::experts {

// It takes one batch at a time. One thread at a time may use it, and only `wait` ever blocks.
class Courier {
 public:
  using Clock = std::chrono::steady_clock;
  static constexpr uint32_t most_copies = 16;  // in a batch

  struct Copy {
    std::byte* to;
    std::span<const std::byte> from;
  };

  explicit Courier(const backend::Device& device);
  Courier(const Courier&) = delete;
  Courier& operator=(const Courier&) = delete;
  ~Courier();

  // Only while it is idle.
  void send(std::span<const Copy> copies, Clock::time_point not_before);
  // How many of the latest batch, from its first on.
  [[nodiscard]] uint32_t arrived() const { return arrived_.load(std::memory_order_acquire); }
  [[nodiscard]] bool is_idle() const { return state_.load(std::memory_order_acquire) == State::idle; }
  // Once it is idle: from the time at which the latest batch could start until all of it had arrived.
  [[nodiscard]] double batch_seconds() const { return batch_seconds_; }
  // Until it is idle. Throws the first failure since the last call.
  void wait();

 private:
  enum class State : uint32_t { idle, busy, stopping };

  void serve();
  void await_batch() const;
  void copy_batch();

  backend::Queue queue_;
  std::vector<backend::Event> done_;  // for each copy
  std::vector<Copy> copies_;
  Clock::time_point not_before_;
  double batch_seconds_ = 0;
  std::exception_ptr failure_;
  std::atomic<uint32_t> arrived_ = 0;
  std::atomic<State> state_ = State::idle;
  ThreadPool thread_{1};
};

}  // namespace strata::experts
