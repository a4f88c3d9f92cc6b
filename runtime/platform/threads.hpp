// Threads for loading and for waiting.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

namespace strata {

// Calls body(0) to body(count - 1), started in that order, on up to `threads` threads including the caller. After
// a throw no more are started, and the first exception is rethrown. It starts threads, so use it for milliseconds.
void parallel_for(size_t count, uint32_t threads, const std::function<void(size_t)>& body);

// Threads that sleep until there is a job.
class ThreadPool {
 public:
  explicit ThreadPool(uint32_t threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  // Finishes the jobs first.
  ~ThreadPool();

  void post(std::function<void()> job);
  // Sleeps until every job is done, then rethrows the first exception among them.
  void wait();

 private:
  struct Shared;
  std::unique_ptr<Shared> shared_;
};

// One turn of a spin loop.
inline void relax_processor() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace strata
