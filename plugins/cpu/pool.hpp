// Threads that share short loops with the thread that calls, within about a microsecond.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "plugins/cpu/kernels/kernels.hpp"

namespace strata::cpu {

// A thread's part of a loop, and its thread_scratch_bytes of memory.
struct Share {
  size_t first;
  size_t end;
  std::byte* scratch;
};

// Whichever threads are running take the shares, so a loop never waits for a thread that is asleep or has lost its
// processor before taking one. Idle threads spin for a while, since loops come in quick succession, and then sleep.
class Pool {
 public:
  // The count includes the caller. The others inherit its affinity mask.
  explicit Pool(unsigned thread_count);
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool();

  // Calls body(Share) until the items from 0 to `count` are done; it must not throw. `item_cycles` is a rough cost,
  // from which the number of shares follows. Calls from several threads take turns.
  template <class Body>
  void share(size_t count, size_t item_cycles, const Body& body) {
    run({[](const void* erased, Share part) { (*static_cast<const Body*>(erased))(part); }, &body, count,
         share_count(count, item_cycles)});
  }

  // The same, with body(item).
  template <class Body>
  void for_each(size_t count, size_t item_cycles, const Body& body) {
    share(count, item_cycles, [&](Share part) {
      for (size_t item = part.first; item < part.end; ++item) body(item);
    });
  }

 private:
  static constexpr size_t line_bytes = 128;  // processors fetch cache lines in pairs

  struct Loop {
    void (*call)(const void* body, Share share);
    const void* body;
    size_t count;
    size_t share_count;
  };
  struct alignas(line_bytes) Scratch {
    std::byte bytes[thread_scratch_bytes];
  };

  [[nodiscard]] size_t share_count(size_t count, size_t item_cycles) const;
  void run(const Loop& loop);
  void take_shares(Scratch& scratch);
  void serve(Scratch& scratch);
  void stop();

  // Taking a share counts `untaken_` down. Only then may a thread read `loop_`, which stays until all are finished.
  alignas(line_bytes) std::atomic<ptrdiff_t> untaken_{0};
  Loop loop_{};
  alignas(line_bytes) std::atomic<size_t> finished_{0};

  alignas(line_bytes) std::mutex turn_;
  alignas(line_bytes) std::atomic<unsigned> sleepers_{0};
  std::atomic<bool> is_stopping_{false};
  std::mutex sleep_mutex_;
  std::condition_variable alarm_;
  uint64_t alarm_count_ = 0;

  std::unique_ptr<Scratch[]> scratch_;  // the caller's, then each worker's
  std::vector<std::thread> workers_;
};

}  // namespace strata::cpu
