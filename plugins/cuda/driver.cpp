// The driver's calls, as cuda.h declares them.
#include "plugins/cuda/driver.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <mutex>
#include "plugins/cuda/library.hpp"

namespace strata::gpu::vendor {
namespace {

Status get_properties(Properties* properties, int index) {
  const Library& library = driver_library();
  CUdevice device{};
  if (const Status status = STRATA_CUDA(cuDeviceGet)(&device, index); status != CUDA_SUCCESS) return status;
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    STRATA_CUDA(cuDeviceGetAttribute)(&value, which, device);
    return static_cast<unsigned>(value);
  };
  std::array<char, 256> text{};
  STRATA_CUDA(cuDeviceGetName)(text.data(), text.size() - 1, device);
  *properties = {
      .name = text.data(),
      .multiProcessorCount = static_cast<int>(attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)),
      .pciDomainID = attribute(CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID),
      .pciBusID = attribute(CU_DEVICE_ATTRIBUTE_PCI_BUS_ID),
      .pciDeviceID = attribute(CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID),
      .architecture = "sm_" + std::to_string(10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                                             attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)),
      // No more than a gaming card has, so that every card runs the same kernels.
      .block_shared_bytes = std::min(attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN), 99U << 10),
      .is_integrated = attribute(CU_DEVICE_ATTRIBUTE_INTEGRATED) != 0,
      .has_watchdog = attribute(CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT) != 0};
  return STRATA_CUDA(cuDeviceTotalMem)(&properties->totalGlobalMem, device);
}

// A device's primary context takes some hundred MiB of it, so it lives only while the device is open.
class Contexts {
 public:
  explicit Contexts(const Library& library)
      : get_(STRATA_CUDA(cuDeviceGet)),
        retain_(STRATA_CUDA(cuDevicePrimaryCtxRetain)),
        release_(STRATA_CUDA(cuDevicePrimaryCtxRelease)),
        set_(STRATA_CUDA(cuCtxSetCurrent)) {}

  Status retain(int index) {
    const std::lock_guard lock(mutex_);
    Retained& retained = by_index_[index];
    CUresult status = get_(&retained.device, index);
    if (status == CUDA_SUCCESS) status = retain_(&retained.context, retained.device);
    if (status == CUDA_SUCCESS) ++retained.count;
    return status;
  }

  void release(int index) {
    const std::lock_guard lock(mutex_);
    Retained& retained = by_index_[index];
    if (--retained.count == 0) forget_kernels(retained.device);
    release_(retained.device);
  }

  Status make_current(int index) {
    const std::lock_guard lock(mutex_);
    return set_(by_index_[index].context);
  }

 private:
  struct Retained {
    CUdevice device{};
    CUcontext context = nullptr;
    uint32_t count = 0;
  };

  decltype(cuDeviceGet)* get_;
  decltype(cuDevicePrimaryCtxRetain)* retain_;
  decltype(cuDevicePrimaryCtxRelease)* release_;
  decltype(cuCtxSetCurrent)* set_;
  std::mutex mutex_;
  std::map<int, Retained> by_index_;
};

Driver load_driver() {
  const Library& library = driver_library();
  Driver api;
  library.bind(api.GetDeviceCount, "cuDeviceGetCount");
  library.bind(api.GetDevice, "cuCtxGetDevice");
  library.bind(api.MemGetInfo, "cuMemGetInfo_v2");
  library.bind(api.Malloc, "cuMemAlloc_v2");
  library.bind(api.Free, "cuMemFree_v2");
  library.bind(api.FreeHost, "cuMemFreeHost");
  library.bind(api.HostRegister, "cuMemHostRegister_v2");
  library.bind(api.HostUnregister, "cuMemHostUnregister");
  library.bind(api.HostGetDevicePointer, "cuMemHostGetDevicePointer_v2");
  library.bind(api.StreamCreateWithFlags, "cuStreamCreate");
  library.bind(api.StreamDestroy, "cuStreamDestroy_v2");
  library.bind(api.StreamQuery, "cuStreamQuery");
  library.bind(api.StreamSynchronize, "cuStreamSynchronize");
  library.bind(api.StreamWaitEvent, "cuStreamWaitEvent");
  library.bind(api.StreamBeginCapture, "cuStreamBeginCapture_v2");
  library.bind(api.StreamEndCapture, "cuStreamEndCapture");
  library.bind(api.EventCreateWithFlags, "cuEventCreate");
  library.bind(api.EventDestroy, "cuEventDestroy_v2");
  library.bind(api.EventSynchronize, "cuEventSynchronize");
  library.bind(api.EventRecord, "cuEventRecord");
  library.bind(api.GraphInstantiateWithFlags, "cuGraphInstantiateWithFlags");
  library.bind(api.GraphDestroy, "cuGraphDestroy");
  library.bind(api.GraphExecDestroy, "cuGraphExecDestroy");
  library.bind(api.GraphLaunch, "cuGraphLaunch");
  library.bind(api.ModuleLoadData, "cuModuleLoadData");
  library.bind(api.LaunchKernel, "cuLaunchKernel");
  api.GetDeviceProperties = get_properties;
  api.find_function = find_function;
  const auto contexts = std::make_shared<Contexts>(library);
  api.retain_context = [contexts](int index) { return contexts->retain(index); };
  api.release_context = [contexts](int index) { contexts->release(index); };
  api.SetDevice = [contexts](int index) { return contexts->make_current(index); };
  api.GetErrorString = [describe = STRATA_CUDA(cuGetErrorString)](Status status) {
    const char* text = nullptr;
    describe(static_cast<CUresult>(status), &text);
    return text != nullptr ? text : "error " + std::to_string(status);
  };
  api.MallocHost = [allocate = STRATA_CUDA(cuMemHostAlloc)](void** address, size_t bytes) {
    return allocate(address, bytes, CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_PORTABLE);
  };
  api.MemcpyAsync = [copy = STRATA_CUDA(cuMemcpyAsync)](void* to, const void* from, size_t bytes, unsigned /*kind*/,
                                                        Stream stream) {
    return copy(reinterpret_cast<CUdeviceptr>(to), reinterpret_cast<CUdeviceptr>(from), bytes,
                reinterpret_cast<CUstream>(stream));
  };
  api.allow_shared_bytes = [set = STRATA_CUDA(cuFuncSetAttribute)](Function function, size_t bytes) {
    return set(reinterpret_cast<CUfunction>(function), CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
               static_cast<int>(bytes));
  };
  // The driver sets aside a stack for every thread that could run, and heaps that our kernels never use. It grows the
  // stacks again for a kernel that needs them.
  api.trim_context = [set = STRATA_CUDA(cuCtxSetLimit)] {
    for (const CUlimit limit : {CU_LIMIT_STACK_SIZE, CU_LIMIT_MALLOC_HEAP_SIZE, CU_LIMIT_PRINTF_FIFO_SIZE})
      set(limit, 0);
  };

  int version = 0;
  STRATA_CUDA(cuDriverGetVersion)(&version);
  if (version / 1000 < CUDA_VERSION / 1000)
    throw library.unavailable("the driver is older than CUDA " + std::to_string(CUDA_VERSION / 1000));
  if (const Status status = STRATA_CUDA(cuInit)(0); status != CUDA_SUCCESS)
    throw library.unavailable("no GPU or no driver (" + api.GetErrorString(status) + ")");
  return api;
}

}  // namespace

const Library& driver_library() {
  static const Library library({"nvcuda.dll", "libcuda.so.1"}, driver_remedy);
  return library;
}

const Driver& driver() {
  static const Driver loaded = load_driver();
  return loaded;
}

void* driver_function(const std::string& function) {
  return reinterpret_cast<void*>(driver_library().find<void()>(function.c_str()));
}

}  // namespace strata::gpu::vendor
