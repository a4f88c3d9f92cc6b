// The host's side of plugins/gpu/vendor.hpp without a vendor's runtime library: the calls go straight to the driver,
// which is loaded when it is first needed. The vendors' drivers agree on these types and numbers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

#define STRATA_GPU_API(name) ::strata::gpu::vendor::driver().name

namespace strata::gpu::vendor {

using Status = int;
using Stream = struct OpaqueStream*;
using Event = struct OpaqueEvent*;
using Graph = struct OpaqueGraph*;
using GraphExec = struct OpaqueGraphExec*;
using Module = struct OpaqueModule*;
using Function = struct OpaqueFunction*;

inline constexpr Status out_of_memory = 2;
inline constexpr Status function_not_found = 500;

// NOLINTBEGIN(readability-identifier-naming): the runtime libraries' names, which the plugin is written in.
struct Properties {
  std::string name;
  size_t totalGlobalMem = 0;
  int multiProcessorCount = 0;
  unsigned pciDomainID = 0, pciBusID = 0, pciDeviceID = 0;
  std::string architecture;
  uint32_t block_shared_bytes = 0;
  bool is_integrated = false;
  bool has_watchdog = false;
};

struct Driver {
  static constexpr Status Success = 0;
  static constexpr unsigned EventDisableTiming = 2, HostRegisterMapped = 2, HostRegisterPortable = 1, MemcpyDefault = 4,
                            StreamCaptureModeThreadLocal = 1, StreamNonBlocking = 1;
  static Status GetLastError() { return Success; }

  std::function<Status(int*)> GetDeviceCount;
  std::function<Status(Properties*, int)> GetDeviceProperties;
  std::function<Status(int)> SetDevice;
  std::function<std::string(Status)> GetErrorString;
  std::function<Status(size_t*, size_t*)> MemGetInfo;
  std::function<Status(void**, size_t)> Malloc;
  std::function<Status(void*)> Free, FreeHost, HostUnregister;
  std::function<Status(void**, size_t)> MallocHost;  // mapped, portable and coherent
  std::function<Status(void*, size_t, unsigned)> HostRegister;
  std::function<Status(void**, void*, unsigned)> HostGetDevicePointer;
  std::function<Status(void*, const void*, size_t, unsigned, Stream)> MemcpyAsync;
  std::function<Status(Stream*, unsigned)> StreamCreateWithFlags;
  std::function<Status(Stream)> StreamDestroy, StreamQuery, StreamSynchronize;
  std::function<Status(Stream, Event, unsigned)> StreamWaitEvent;
  std::function<Status(Stream, unsigned)> StreamBeginCapture;
  std::function<Status(Stream, Graph*)> StreamEndCapture;
  std::function<Status(Event*, unsigned)> EventCreateWithFlags;
  std::function<Status(Event)> EventDestroy, EventSynchronize;
  std::function<Status(Event, Stream)> EventRecord;
  std::function<Status(GraphExec*, Graph, uint64_t)> GraphInstantiateWithFlags;
  std::function<Status(Graph)> GraphDestroy;
  std::function<Status(GraphExec)> GraphExecDestroy;
  std::function<Status(GraphExec, Stream)> GraphLaunch;
  std::function<Status(int*)> GetDevice;
  std::function<Status(Module*, const void*)> ModuleLoadData;
  std::function<Status(Function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Stream, void**,
                       void**)>
      LaunchKernel;
  // NOLINTEND(readability-identifier-naming)

  // By the host compiler's name for it. It must take that many bytes of arguments.
  std::function<Status(Function*, Module, const std::string& name, size_t argument_bytes)> find_function;
  std::function<Status(Function, size_t)> allow_shared_bytes;
  std::function<void()> trim_context;
  // Around all use of a device, where the driver has contexts to count.
  std::function<Status(int)> retain_context = [](int /*index*/) { return Success; };
  std::function<void(int)> release_context = [](int /*index*/) {};
};

// The vendor's folder defines it. Throws sdk::Error if there is no driver.
const Driver& driver();

inline void check_start() { driver(); }

// ECC, an illegal address, the watchdog, an illegal instruction, a misaligned address, any other fault of a kernel.
inline bool is_device_lost(Status status) {
  return status == 214 || status == 700 || status == 702 || status == 715 || status == 716 || status == 719;
}

inline std::string architecture(const Properties& device) { return device.architecture; }
inline bool is_integrated(const Properties& device) { return device.is_integrated; }
inline bool has_watchdog(int index) {
  Properties device;
  return driver().GetDeviceProperties(&device, index) == Driver::Success && device.has_watchdog;
}
inline uint32_t block_shared_bytes(const Properties& device) { return device.block_shared_bytes; }
inline Status retain_context(int index) { return driver().retain_context(index); }
inline void release_context(int index) { driver().release_context(index); }
inline void trim_context() { driver().trim_context(); }
inline Status allocate_host(void** address, size_t bytes, bool /*coherent*/) {
  return driver().MallocHost(address, bytes);
}
inline Status free_host(void* address) { return driver().FreeHost(address); }
inline Status instantiate(GraphExec* executable, Graph graph) {
  return driver().GraphInstantiateWithFlags(executable, graph, 0);
}

struct LaunchShape {
  uint32_t blocks_x, blocks_y, blocks_z, threads;
  size_t shared_bytes;
};

// On the current device. `kernel` is its address on the host.
Status launch_kernel(const void* kernel, const LaunchShape& shape, Stream stream, void* arguments,
                     size_t argument_bytes);

// Before its context ends, which unloads their code.
void forget_kernels(int device);

// `Blocks` is the language's dim3.
template <class Arguments, class Blocks>
Status launch(void (*kernel)(Arguments), Blocks blocks, uint32_t threads, size_t shared_bytes, Stream stream,
              Arguments arguments) {
  return launch_kernel(reinterpret_cast<const void*>(kernel), {blocks.x, blocks.y, blocks.z, threads, shared_bytes},
                       stream, &arguments, sizeof arguments);
}

}  // namespace strata::gpu::vendor
