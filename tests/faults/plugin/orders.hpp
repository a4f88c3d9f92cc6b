// What a test and the faulty plugin share, as a file that both map. tests/cli/faulty_plugin.py has the same fields.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>

namespace strata::test {

// Sets of the plugin's calls, as bits.
enum Calls : uint64_t {
  allocations = 1,
  pinnings = 2,
  creations = 4,  // of queues, events and executables
  launches = 8,
  copies_and_waits = 16,
  all_calls = 31,  // of an open device
  openings = 32
};

enum class Fault : uint64_t {
  fail,         // that call fails, as if for lack of memory
  lose_device,  // it and every later call fail
  stall,        // it returns once `countdown` is 0
  crash
};

struct Orders {
  std::atomic<uint64_t> counted_calls;
  std::atomic<Fault> fault;
  // Each counted call takes one off a positive countdown. The one that would leave 0 leaves -1, and meets the fault.
  std::atomic<int64_t> countdown;
  std::atomic<int64_t> live_objects;      // of every kind that the plugin has made and not been given back
  std::atomic<int64_t> missed_deadlines;  // launches that gave up waiting for the host

  // Unless 0, the most that can be pinned. As under WSL, nothing more can be once a call has been refused.
  std::atomic<uint64_t> pinned_limit_bytes;
  std::atomic<uint64_t> pinned_bytes;
  std::atomic<uint64_t> device_flags;
  std::atomic<uint64_t> device_free_bytes;    // unless 0, what other programs leave
  std::atomic<uint64_t> longest_deadline_ms;  // of the programs with a mailbox
  std::atomic<uint64_t> device_bytes;         // allocated there
  std::atomic<uint64_t> wants_self_test;
};

// Null if it cannot. A new file's orders are to do nothing wrong.
inline std::shared_ptr<Orders> map_orders(const std::string& plugin_path) {
  const int file = ::open((plugin_path + ".orders").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  void* address = ::ftruncate(file, sizeof(Orders)) == 0
                      ? ::mmap(nullptr, sizeof(Orders), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                      : MAP_FAILED;
  ::close(file);
  if (address == MAP_FAILED) return nullptr;
  return {static_cast<Orders*>(address), [](Orders* orders) { ::munmap(orders, sizeof(Orders)); }};
}

}  // namespace strata::test
