#include "plugins/gpu/host/device.hpp"

#include <cstdio>
#include <strata/formats.hpp>

#include "plugins/gpu/device/tiles.hpp"
#include "plugins/gpu/host/status.hpp"

namespace strata::gpu {
namespace {

constexpr uint64_t mib = uint64_t{1} << 20;

// The driver tells only how much of the card is in use, other programs included. This much at most is ours.
constexpr uint64_t largest_context_bytes = 600 * mib;
// Kernels' code, which is loaded on first use, and the graphs of decode steps: the engine keeps up to 32.
constexpr uint64_t programs_bytes = 272 * mib;
// A page table entry of 8 bytes for each 4 KiB that is pinned.
constexpr uint64_t pinned_bytes_per_table_byte = 512;

struct Report {
  uint32_t* has_fragments;
};

// Loads only on a device that this build has code for. That may be code for an older architecture.
STRATA_KERNEL(32, 1) report_build(const Report report) { *report.has_fragments = has_fragments ? 1 : 0; }

vendor::Properties properties_of(uint32_t index) {
  vendor::Properties properties{};
  check(STRATA_GPU_API(GetDeviceProperties)(&properties, static_cast<int>(index)),
        "query GPU " + std::to_string(index));
  return properties;
}

struct MemoryUse {
  size_t free_bytes = 0;
  size_t total_bytes = 0;
};

MemoryUse memory_use() {
  MemoryUse use;
  check(STRATA_GPU_API(MemGetInfo)(&use.free_bytes, &use.total_bytes), "query the GPU's memory");
  return use;
}

}  // namespace

uint32_t count_devices() {
  vendor::check_start();
  int count = 0;
  const vendor::Status status = STRATA_GPU_API(GetDeviceCount)(&count);
  if (!succeeded(status)) {
    throw sdk::Error(STRATA_UNAVAILABLE, "no GPU or no driver (" + describe(status) + "); " + vendor::driver_remedy);
  }
  return static_cast<uint32_t>(count);
}

strata_device_info describe_device(uint32_t index) {
  const vendor::Properties properties = properties_of(index);
  strata_device_info info{.memory_bytes = properties.totalGlobalMem};
  sdk::copy_text(info.name, properties.name);
  if (vendor::is_integrated(properties)) info.flags |= STRATA_DEVICE_IS_INTEGRATED;
  if (vendor::has_watchdog(static_cast<int>(index))) info.flags |= STRATA_DEVICE_HAS_WATCHDOG;
  static_cast<void>(std::snprintf(
      info.pci_address, sizeof info.pci_address, "%04x:%02x:%02x.0", static_cast<uint16_t>(properties.pciDomainID),
      static_cast<uint8_t>(properties.pciBusID), static_cast<uint8_t>(properties.pciDeviceID)));
  return info;
}

Device::Context::Context(int index) : index_(index) { check(vendor::retain_context(index), "select the GPU"); }

Device::Device(uint32_t index, std::span<const strata_option> options)
    : index_(static_cast<int>(index)), options_(options) {
  const vendor::Properties properties = properties_of(index);
  multiprocessors_ = static_cast<uint32_t>(properties.multiProcessorCount);
  block_shared_bytes_ = vendor::block_shared_bytes(properties);
  make_current();
  vendor::trim_context();
  const DeviceMemory reported(*this, sizeof has_fragments_);
  const vendor::Status status = vendor::launch(report_build, dim3{1}, 32, 0, nullptr, Report{reported.as<uint32_t>()});
  if (!succeeded(status)) {
    throw sdk::Error(STRATA_UNAVAILABLE, std::string(properties.name) + " (" + vendor::architecture(properties) +
                                             ") cannot run this build's kernels: " + describe(status) + "; " +
                                             vendor::kernel_remedy);
  }
  check(STRATA_GPU_API(MemcpyAsync)(&has_fragments_, reported.as<void>(), sizeof has_fragments_,
                                    STRATA_GPU_API(MemcpyDefault), nullptr),
        "copy memory");
  check(STRATA_GPU_API(StreamSynchronize)(nullptr), "run a kernel");
  if (options_.multiprocessors.value_or(multiprocessors_) < multiprocessors_) {
    multiprocessors_ = partition_.emplace(index_, options_.multiprocessors.value_or(0)).multiprocessors();
  }
  const MemoryUse use = memory_use();
  context_bytes_ = std::min<uint64_t>(use.total_bytes - use.free_bytes, largest_context_bytes);
}

void Device::make_current() const { check(STRATA_GPU_API(SetDevice)(index_), "select the GPU"); }

vendor::Stream Device::create_stream() const {
  make_current();
  if (partition_) return partition_->create_stream();
  vendor::Stream stream = nullptr;
  check(STRATA_GPU_API(StreamCreateWithFlags)(&stream, STRATA_GPU_API(StreamNonBlocking)), "create a queue");
  return stream;
}

strata_memory_info Device::query_memory(uint64_t bytes_to_pin) const {
  make_current();
  return {.free_bytes = memory_use().free_bytes,
          .overhead_bytes = context_bytes_,
          .future_overhead_bytes = programs_bytes + bytes_to_pin / pinned_bytes_per_table_byte};
}

void* Device::allocate(strata_memory_kind kind, uint64_t bytes) const {
  make_current();
  if (bytes > uint64_t{1} << 62)
    throw sdk::Error(STRATA_OUT_OF_MEMORY, std::to_string(bytes) + " bytes cannot be allocated");
  const size_t rounded_bytes = sdk::round_up(std::max<uint64_t>(bytes, 1), 256);  // kernels read whole words
  const std::string size = std::to_string((bytes + mib - 1) / mib) + " MiB";
  void* address = nullptr;
  if (kind == STRATA_MEMORY_DEVICE) {
    check(STRATA_GPU_API(Malloc)(&address, rounded_bytes), "allocate " + size + " on the GPU");
  } else {
    check(vendor::allocate_host(&address, rounded_bytes, kind == STRATA_MEMORY_COHERENT),
          "allocate " + size + " of pinned RAM");
  }
  return address;
}

void Device::release(strata_memory_kind kind, void* address) const {
  if (!succeeded(STRATA_GPU_API(SetDevice)(index_))) return;
  succeeded(kind == STRATA_MEMORY_DEVICE ? STRATA_GPU_API(Free)(address) : vendor::free_host(address));
}

void* Device::pin(void* address, uint64_t bytes) const {
  {
    const std::lock_guard lock(pinning_);
    uint64_t all_bytes = bytes;
    for (const auto& entry : pinned_) all_bytes += entry.second;
    if (options_.pinned_mib && all_bytes > *options_.pinned_mib * mib)
      throw sdk::Error(STRATA_OUT_OF_MEMORY, "the option pinned-mib allows no more");
    if (options_.pinned_mib) pinned_[address] = bytes;
  }
  make_current();
  check(STRATA_GPU_API(HostRegister)(address, bytes,
                                     STRATA_GPU_API(HostRegisterMapped) | STRATA_GPU_API(HostRegisterPortable)),
        "pin " + std::to_string(bytes / mib) + " MiB of RAM");
  void* device_address = nullptr;
  const vendor::Status status = STRATA_GPU_API(HostGetDevicePointer)(&device_address, address, 0);
  if (!succeeded(status)) unpin(address);
  check(status, "map pinned RAM for the GPU");
  return device_address;
}

void Device::unpin(void* address) const {
  if (succeeded(STRATA_GPU_API(SetDevice)(index_))) succeeded(STRATA_GPU_API(HostUnregister)(address));
  const std::lock_guard lock(pinning_);
  pinned_.erase(address);
}

}  // namespace strata::gpu
