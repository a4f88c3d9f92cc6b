// A device and the things made from it, each of which keeps it open. plugin.h states what the calls promise
// and which threads may make them.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>

#include "runtime/backend/plugin.hpp"

namespace strata::backend {

using PluginOptions = std::map<std::string, std::string>;

template <class Object>
using Handle = std::unique_ptr<Object, std::function<void(Object*)>>;

// A shared handle, cheap to copy.
class Device {
 public:
  Device(Plugin plugin, uint32_t index, const PluginOptions& options = {});
  bool operator==(const Device&) const = default;

  [[nodiscard]] const Plugin& plugin() const { return identity_->plugin; }
  [[nodiscard]] uint32_t index() const { return identity_->index; }
  [[nodiscard]] const strata_device_info& info() const { return identity_->info; }
  [[nodiscard]] bool is_host() const { return (info().flags & STRATA_DEVICE_IS_HOST) != 0; }
  [[nodiscard]] bool is_integrated() const { return (info().flags & STRATA_DEVICE_IS_INTEGRATED) != 0; }
  // Then a desktop needs some of its memory, and a watchdog may reset it when a kernel runs for two seconds.
  [[nodiscard]] bool drives_display() const { return identity_->drives_display; }
  [[nodiscard]] strata_memory_info query_memory(uint64_t bytes_to_pin = 0) const;

  // The plugin's handle, which stays open while this is held.
  using Open = std::shared_ptr<const Handle<strata_device>>;
  [[nodiscard]] Open open() const;
  // Has the driver free all of its own, once the things made from the device have ended. Any later use opens it again.
  // Pinnings may stay, and are suspended. No work may be using their pages.
  void close() const;
  // Resumes the oldest suspended pinning of an open device. False if there is none, or the system allows no more.
  // No work may be using any pinning's pages.
  [[nodiscard]] bool resume_pinning() const;

 private:
  friend class Pinning;
  struct Identity {
    Plugin plugin;
    uint32_t index;
    PluginOptions options;
    strata_device_info info;
    bool drives_display;
  };
  struct Connection;
  std::shared_ptr<const Identity> identity_;
  std::shared_ptr<Connection> connection_;
};

// One allocation: 256-byte aligned, with arbitrary contents. The host may not touch STRATA_MEMORY_DEVICE.
class Buffer {
 public:
  Buffer() = default;
  Buffer(const Device& device, strata_memory_kind kind, size_t bytes);

  [[nodiscard]] std::byte* data() const { return memory_.get(); }
  [[nodiscard]] size_t size() const { return memory_ ? bytes_ : 0; }
  [[nodiscard]] std::span<std::byte> bytes() const { return {data(), size()}; }
  template <class Element>
  [[nodiscard]] Element* as() const {
    return reinterpret_cast<Element*>(data());
  }

 private:
  Handle<std::byte> memory_;
  size_t bytes_ = 0;
};

// At the system's limit on pinning, the driver still needs so much for itself: for graphs, and to copy from unpinned
// RAM.
inline constexpr uint64_t driver_pinning_room_bytes = uint64_t{256} << 20;

// Keeps whole pages of the caller's memory pinned, but while it is suspended, as it is from the start on a closed
// device. If the constructor throws, the device is still usable.
class Pinning {
 public:
  Pinning(const Device& device, std::span<std::byte> pages);

  // Where programs reach the pages; null while it is suspended. Copies use the host's address, and always work.
  [[nodiscard]] std::byte* device_address() const { return range_->on_device.get(); }

 private:
  friend class Device;
  struct Range {
    std::span<std::byte> pages;
    Handle<std::byte> on_device;
  };
  Handle<Range> range_;
};

class Event {
 public:
  explicit Event(const Device& device);

  // Blocks until the work before its latest record is done.
  void wait() const;
  [[nodiscard]] strata_event* handle() const { return handle_.get(); }

 private:
  Plugin plugin_;
  Handle<strata_event> handle_;
};

// A prepared program. `workspace`, and the memory that the program names, must outlive its launches.
class Executable {
 public:
  Executable(const Device& device, const sdk::Program& program, std::span<std::byte> workspace);
  // Takes over one that an extension has prepared.
  Executable(Handle<strata_executable> prepared, uint32_t segment_count)
      : handle_(std::move(prepared)), segment_count_(segment_count) {}

  [[nodiscard]] uint32_t segment_count() const { return segment_count_; }
  [[nodiscard]] strata_executable* handle() const { return handle_.get(); }

 private:
  Handle<strata_executable> handle_;
  uint32_t segment_count_;
};

// Works in order. One thread at a time may use it. Destruction waits for its work.
class Queue {
 public:
  explicit Queue(const Device& device);

  void copy(void* to, const void* from, size_t bytes);
  void launch(const Executable& executable, uint32_t segment = 0, uint32_t wave = 0);
  void record(const Event& event);
  // Makes later work wait for the event; does not block the caller.
  void wait(const Event& event);
  void synchronize();
  // `synchronize` for clean-up, where a failure leaves nothing more to do.
  void drain() noexcept;
  // Waits, and lets go of the device. From then on it takes no work, but may still be waited for.
  void close() { handle_ = Handle<strata_queue>(); }
  [[nodiscard]] strata_queue* handle() const { return handle_.get(); }

 private:
  Plugin plugin_;
  Handle<strata_queue> handle_;
};

}  // namespace strata::backend
