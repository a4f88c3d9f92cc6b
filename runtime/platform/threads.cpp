#include "runtime/platform/threads.hpp"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

namespace strata {

struct ThreadPool::Shared {
  std::mutex mutex;
  std::condition_variable has_work;
  std::condition_variable is_idle;
  std::deque<std::function<void()>> jobs;
  size_t unfinished = 0;
  bool stopping = false;
  std::exception_ptr failure;
  std::vector<std::thread> threads;

  void work() {
    std::unique_lock lock(mutex);
    while (true) {
      has_work.wait(lock, [&] { return stopping || !jobs.empty(); });
      if (jobs.empty()) return;
      const auto job = std::move(jobs.front());
      jobs.pop_front();
      lock.unlock();
      std::exception_ptr thrown;
      try {
        job();
      } catch (...) {
        thrown = std::current_exception();
      }
      lock.lock();
      if (!failure) failure = thrown;
      if (--unfinished == 0) is_idle.notify_all();
    }
  }

  ~Shared() {
    {
      const std::lock_guard lock(mutex);
      stopping = true;
    }
    has_work.notify_all();
    for (std::thread& thread : threads) thread.join();
  }
};

ThreadPool::ThreadPool(uint32_t threads) : shared_(std::make_unique<Shared>()) {
  for (uint32_t i = 0; i < threads; ++i) shared_->threads.emplace_back(&Shared::work, shared_.get());
}

ThreadPool::~ThreadPool() = default;

void ThreadPool::post(std::function<void()> job) {
  {
    const std::lock_guard lock(shared_->mutex);
    shared_->jobs.push_back(std::move(job));
    ++shared_->unfinished;
  }
  shared_->has_work.notify_one();
}

void ThreadPool::wait() {
  std::unique_lock lock(shared_->mutex);
  shared_->is_idle.wait(lock, [&] { return shared_->unfinished == 0; });
  if (shared_->failure) std::rethrow_exception(std::exchange(shared_->failure, nullptr));
}

void parallel_for(size_t count, uint32_t threads, const std::function<void(size_t)>& body) {
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    try {
      for (size_t index = next++; index < count; index = next++) body(index);
    } catch (...) {
      next = count;
      throw;
    }
  };
  const auto helpers = static_cast<uint32_t>(std::max<size_t>(std::min<size_t>(count, threads), 1) - 1);
  ThreadPool pool(helpers);
  for (uint32_t i = 0; i < helpers; ++i) pool.post(work);
  work();
  pool.wait();
}

}  // namespace strata
