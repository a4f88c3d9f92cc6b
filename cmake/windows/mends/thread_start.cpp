// libgcc starts a thread and only then reads its handle, from a record that the thread frees as it ends. So a short
// thread leaves std::thread with another's handle, or none. Here it does not end until its start has returned.
#include <atomic>
#include <memory>
#include <thread>

namespace {

struct Start {
  void* (*run)(void*);
  void* argument;
  std::atomic<bool> has_returned = false;
};

void* run_and_linger(void* owned_start) {
  const std::unique_ptr<Start> start(static_cast<Start*>(owned_start));
  void* result = start->run(start->argument);
  while (!start->has_returned) std::this_thread::yield();
  return result;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,bugprone-reserved-identifier): the linker's names.
extern "C" int __real___gthr_win32_create(void* thread, void* (*run)(void*), void* argument);

extern "C" int __wrap___gthr_win32_create(void* thread, void* (*run)(void*), void* argument) {
  auto start = std::make_unique<Start>(run, argument);
  const int error = __real___gthr_win32_create(thread, run_and_linger, start.get());
  if (error == 0) start.release()->has_returned = true;
  return error;
}
// NOLINTEND(readability-identifier-naming,bugprone-reserved-identifier)
