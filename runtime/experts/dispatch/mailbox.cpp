#include "runtime/experts/dispatch/mailbox.hpp"

#include <fmt/core.h>

#include <thread>

#include "runtime/experts/settings.hpp"
#include "runtime/platform/stopwatch.hpp"

namespace strata::experts {
namespace {

constexpr uint32_t first_ticket_value = 1;

uint32_t load_flag(uint32_t& flag) { return std::atomic_ref(flag).load(std::memory_order_acquire); }
void store_flag(uint32_t& flag, uint32_t ticket) { std::atomic_ref(flag).store(ticket, std::memory_order_release); }

// Runs steps until the first one throws, and keeps that exception.
class FirstFailure {
 public:
  template <class Step>
  bool attempt(const Step& step) {
    try {
      step();
      return true;
    } catch (...) {
      if (!failure_) failure_ = std::current_exception();
      return false;
    }
  }
  void rethrow() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  std::exception_ptr failure_;
};

}  // namespace

Mailbox::Mailbox(const backend::Device& device, uint32_t* ticket, std::span<strata_expert_place> places)
    : device_(device),
      flags_(device, STRATA_MEMORY_COHERENT, sizeof(strata_mailbox)),
      ticket_(ticket),
      places_(places) {
  backend::Queue queue(device);
  queue.copy(ticket, &first_ticket_value, sizeof first_ticket_value);
  queue.synchronize();
}

void Mailbox::run(backend::Queue& queue, const std::function<void()>& launch, LayerServer& server, uint32_t layers,
                  uint32_t deadline_ms) {
  *flags() = {};
  launch_ = Launch::under_way;
  thread_.post([&] { serve(server, layers, deadline_ms); });
  FirstFailure failure;
  launch_ = failure.attempt(launch) ? Launch::done : Launch::failed;
  FirstFailure serving;
  serving.attempt([&] { thread_.wait(); });
  failure.attempt([&] { queue.synchronize(); });  // a lost device explains a missed deadline, so it is reported first
  failure.rethrow();
  serving.rethrow();
  if (load_flag(flags()->fault) != 0) {
    throw std::runtime_error(fmt::format(
        "the device waited over {} ms for the CPU's experts; check that the machine is not overloaded or swapping",
        kernel_deadline_ms(device_, deadline_ms)));
  }
}

// After a failure the remaining layers are waved through, with no expert for the device and no results.
void Mailbox::serve(LayerServer& server, uint32_t layers, uint32_t deadline_ms) {
  FirstFailure failure;
  bool healthy = true;
  for (uint32_t n = 0; n < layers && await_post(first_ticket_value + n, deadline_ms); ++n) {
    healthy = healthy && failure.attempt([&] { server.place(n); });
    if (!healthy) std::fill(places_.begin(), places_.end(), strata_expert_place{.wave = STRATA_WAVE_HOST});
    store_flag(flags()->placed, first_ticket_value + n);
    healthy = healthy && failure.attempt([&] { server.compute(n); });
    store_flag(flags()->finished, first_ticket_value + n);
    healthy = healthy && failure.attempt([&] { server.tidy(n); });
  }
  failure.rethrow();
}

bool Mailbox::await_post(uint32_t ticket, uint32_t deadline_ms) const {
  const Stopwatch watch;
  while (true) {
    for (int spin = 0; spin < 64; ++spin) {
      if (load_flag(flags()->posted) == ticket) return load_flag(flags()->fault) == 0;
      relax_processor();
    }
    const double seconds = watch.seconds();
    // A launch may fail after its work is under way, so the device gets a moment to show that.
    if (load_flag(flags()->fault) != 0 || (launch_ == Launch::failed && seconds > 0.1)) return false;
    if (seconds * 1000 > deadline_ms) {
      throw std::runtime_error(fmt::format("the device did not reach expert layer {} within {} ms; it may have hung",
                                           ticket - first_ticket_value, deadline_ms));
    }
    // With every core taken by the CPU's threads, the launching thread or the courier may be waiting for this one.
    std::this_thread::yield();
  }
}

}  // namespace strata::experts
