// A separate device whose queues do their work as late as the ABI allows, so that a missing wait gives wrong bytes.
//   eager=copies|launches   that kind of work is done at once instead, which exposes the opposite races
//   pins=N                  pinning fails after N times
//   fail_every=N            from the first launch on, every N-th copy or launch fails
//   sealed=0                the host may touch device memory; otherwise that crashes
#include <atomic>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <strata/plugin.hpp>
#include <strata/reference/interpreter.hpp>

#include "tests/experts/plugins/seal.hpp"

namespace {

using strata::sdk::Error;

// Device memory. It is open to just the thread that does a queue's work.
class SealedMemory {
 public:
  bool is_sealed = true;

  void* allocate(size_t bytes) {
    void* address = strata::test::allocate_pages(bytes + 1, is_sealed);
    const std::lock_guard guard(mutex_);
    sizes_[address] = bytes + 1;
    return address;
  }
  void release(void* address) {
    const std::lock_guard guard(mutex_);
    strata::test::release_pages(address, sizes_.extract(address).mapped());
  }
  // For the calling thread.
  static void lock() { strata::test::open_seal(true); }
  static void unlock() { strata::test::open_seal(false); }

 private:
  std::mutex mutex_;
  std::map<void*, size_t> sizes_;
};

struct Device {
  Device(uint32_t /*index*/, std::span<const strata_option> options) {
    for (const strata_option& option : options) {
      const std::string_view name = option.name;
      if (name == "eager") eager = option.value;
      if (name == "sealed") memory.is_sealed = std::stoi(option.value) != 0;
      if (name == "pins") pins_left = std::stoi(option.value);
      if (name == "fail_every") fail_every = std::stoi(option.value);
    }
  }

  static strata_memory_info query_memory(uint64_t /*bytes_to_pin*/) { return {.free_bytes = uint64_t{2} << 30}; }
  void* allocate(strata_memory_kind kind, uint64_t bytes) {
    if (kind == STRATA_MEMORY_DEVICE) return memory.allocate(bytes);
    return std::memset(::operator new (bytes, std::align_val_t{256}), 0xFF, bytes);
  }
  void release(strata_memory_kind kind, void* address) {
    if (kind == STRATA_MEMORY_DEVICE) return memory.release(address);
    ::operator delete (address, std::align_val_t{256});
  }
  void* pin(void* address, uint64_t /*bytes*/) {
    if (pins_left-- <= 0) throw Error(STRATA_OUT_OF_MEMORY, "no more pinning");
    return address;
  }
  static void unpin(void* /*address*/) {}

  SealedMemory memory;
  std::string eager;
  std::atomic<int> pins_left = INT32_MAX;
  int fail_every = 0;
  std::atomic<int> calls = 0;
};

struct Backlog {
  void run_up_to(size_t count) {
    for (; done < count; ++done) {
      work.front()();
      work.pop_front();
    }
  }
  [[nodiscard]] size_t enqueued() const { return done + work.size(); }

  std::deque<std::function<void()>> work;
  size_t done = 0;
};

struct Event {
  explicit Event(Device& /*device*/) {}
  void wait() const {
    if (backlog) backlog->run_up_to(count);
  }

  std::shared_ptr<Backlog> backlog;
  size_t count = 0;
};

struct Executable : strata::reference::Interpreter {
  Executable(Device& /*device*/, strata::sdk::Program program, std::span<std::byte> workspace)
      : Interpreter(std::move(program), workspace) {}
};

class Queue {
 public:
  explicit Queue(Device& device) : device_(device) {}
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  ~Queue() { synchronize(); }

  void copy(void* to, const void* from, uint64_t bytes) {
    enqueue("copies", [=] { std::memcpy(to, from, bytes); });
  }
  void launch(Executable& executable, uint32_t segment, uint32_t wave) {
    enqueue("launches", [&executable, segment, wave] { executable.run(segment, wave); });
  }
  void synchronize() { backlog_->run_up_to(backlog_->enqueued()); }
  void record(Event& event) {
    event.backlog = backlog_;
    event.count = backlog_->enqueued();
  }
  void wait(const Event& event) {
    backlog_->work.emplace_back([event] { event.wait(); });
  }

 private:
  void enqueue(std::string_view kind, std::function<void()> work) {
    if (device_.fail_every > 0 && (device_.calls > 0 || kind == "launches") &&
        ++device_.calls % device_.fail_every == 0) {
      throw Error(STRATA_FAILED, "a planned failure");
    }
    backlog_->work.emplace_back([&memory = device_.memory, work = std::move(work)] {
      const std::lock_guard access(memory);
      work();
    });
    if (device_.eager == kind) synchronize();
  }

  Device& device_;
  std::shared_ptr<Backlog> backlog_ = std::make_shared<Backlog>();
};

struct Backend {
  using Device = ::Device;
  using Queue = ::Queue;
  using Event = ::Event;
  using Executable = ::Executable;
  static constexpr const char* name = "deferring";

  static bool supports_op(uint32_t /*kind*/) { return true; }
  static bool supports_type(strata_type /*type*/) { return true; }
  static bool supports_cache_type(strata_cache_type /*type*/) { return true; }
  static const void* extension(std::string_view wanted) { return wanted == STRATA_EXTENSION_MAILBOX ? name : nullptr; }
  static uint64_t workspace_bytes(const strata::sdk::Program& program) { return Executable::workspace_bytes(program); }
  static uint32_t count_devices() { return 1; }
  static strata_device_info describe_device(uint32_t /*index*/) { return {.memory_bytes = uint64_t{1} << 30}; }
};

}  // namespace

const strata_plugin* strata_plugin_entry(uint16_t /*host_major*/, uint16_t /*host_minor*/) {
  return &strata::sdk::PluginTable<Backend>::table;
}
