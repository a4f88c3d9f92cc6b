// A GPU and its memory.
#pragma once

#include <strata/plugin.h>

#include <optional>
#include <span>

#include <map>
#include <mutex>
#include "plugins/gpu/host/options.hpp"
#include "plugins/gpu/host/partition.hpp"
#include "plugins/gpu/vendor.hpp"

namespace strata::gpu {

uint32_t count_devices();
strata_device_info describe_device(uint32_t index);

class Device {
 public:
  Device(uint32_t index, std::span<const strata_option> options);

  // The vendor's calls act on the calling thread's current device.
  void make_current() const;
  [[nodiscard]] uint32_t multiprocessors() const { return multiprocessors_; }
  [[nodiscard]] bool uses_graphs() const { return options_.graphs; }
  [[nodiscard]] uint32_t block_shared_bytes() const { return block_shared_bytes_; }
  [[nodiscard]] bool has_fragments() const { return has_fragments_ == 1; }
  // The caller owns it.
  [[nodiscard]] vendor::Stream create_stream() const;

  [[nodiscard]] strata_memory_info query_memory(uint64_t bytes_to_pin) const;
  [[nodiscard]] void* allocate(strata_memory_kind kind, uint64_t bytes) const;
  void release(strata_memory_kind kind, void* address) const;
  [[nodiscard]] void* pin(void* address, uint64_t bytes) const;
  void unpin(void* address) const;

 private:
  // Keeps the driver's own state for the device alive.
  class Context {
   public:
    explicit Context(int index);
    Context(const Context&) = delete;
    Context& operator=(const Context&) = delete;
    ~Context() { vendor::release_context(index_); }

   private:
    int index_;
  };

  int index_;
  DeviceOptions options_;
  Context context_{index_};
  std::optional<vendor::Partition> partition_;
  uint32_t multiprocessors_ = 0;
  uint32_t block_shared_bytes_ = 0;
  uint32_t has_fragments_ = 0;
  uint64_t context_bytes_ = 0;
  mutable std::mutex pinning_;
  mutable std::map<void*, uint64_t> pinned_;  // bytes, by address
};

// Device memory for the plugin's own use. The device must outlive it.
class DeviceMemory {
 public:
  DeviceMemory(const Device& device, uint64_t bytes)
      : device_(device), address_(device.allocate(STRATA_MEMORY_DEVICE, bytes)) {}
  DeviceMemory(const DeviceMemory&) = delete;
  DeviceMemory& operator=(const DeviceMemory&) = delete;
  ~DeviceMemory() { device_.release(STRATA_MEMORY_DEVICE, address_); }

  template <class Element>
  [[nodiscard]] Element* as() const {
    return static_cast<Element*>(address_);
  }

 private:
  const Device& device_;
  void* address_;
};

}  // namespace strata::gpu
