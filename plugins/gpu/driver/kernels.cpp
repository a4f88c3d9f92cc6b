// From a kernel's address on the host to its code on a device. The compiler has each source file register its kernels
// as the plugin loads, through the functions at the end.
#include <map>
#include <mutex>
#include <unordered_map>

#include "plugins/gpu/driver/api.hpp"

namespace strata::gpu::vendor {
namespace {

// As both nvcc and Clang lay it out.
struct WrappedImage {
  int32_t magic;
  int32_t version;
  const void* image;
};

class Kernels {
 public:
  // Those calls have no place for a context.
  static Kernels& all() {
    static Kernels only;
    return only;
  }

  void add(const void* on_host, const void* image, const char* name) { kernels_[on_host] = {image, name, {}}; }

  // A file's code is loaded when a device first needs it, and stays as long as its context.
  Status prepare(Function* function, const void* on_host, size_t shared_bytes, size_t argument_bytes) {
    int device = 0;
    if (const Status status = driver().GetDevice(&device); status != Driver::Success) return status;
    const std::lock_guard lock(mutex_);
    Kernel& kernel = kernels_.at(on_host);
    Loaded& loaded = kernel.by_device[device];
    Status status = Driver::Success;
    if (loaded.function == nullptr) {
      Module& code = modules_[{kernel.image, device}];
      if (code == nullptr) status = driver().ModuleLoadData(&code, kernel.image);
      if (status == Driver::Success)
        status = driver().find_function(&loaded.function, code, kernel.name, argument_bytes);
    }
    // Only ever raised: a graph may hold a larger launch of the same kernel.
    if (status == Driver::Success && shared_bytes > loaded.shared_bytes) {
      status = driver().allow_shared_bytes(loaded.function, shared_bytes);
      if (status == Driver::Success) loaded.shared_bytes = shared_bytes;
    }
    *function = loaded.function;
    return status;
  }

  void forget(int device) {
    const std::lock_guard lock(mutex_);
    for (auto& [on_host, kernel] : kernels_) kernel.by_device.erase(device);
    std::erase_if(modules_, [&](const auto& module) { return module.first.second == device; });
  }

 private:
  struct Loaded {
    Function function = nullptr;
    size_t shared_bytes = size_t{40} << 10;  // what any kernel may have, with room for its static share
  };
  struct Kernel {
    const void* image;
    const char* name;
    std::map<int, Loaded> by_device;
  };

  std::mutex mutex_;
  std::unordered_map<const void*, Kernel> kernels_;
  std::map<std::pair<const void*, int>, Module> modules_;
};

}  // namespace

Status launch_kernel(const void* kernel, const LaunchShape& shape, Stream stream, void* arguments,
                     size_t argument_bytes) {
  Function function = nullptr;
  const Status status = Kernels::all().prepare(&function, kernel, shape.shared_bytes, argument_bytes);
  if (status != Driver::Success) return status;
  return driver().LaunchKernel(function, shape.blocks_x, shape.blocks_y, shape.blocks_z, shape.threads, 1, 1,
                               static_cast<unsigned>(shape.shared_bytes), stream, &arguments, nullptr);
}

void forget_kernels(int device) { Kernels::all().forget(device); }

// NOLINTBEGIN(readability-identifier-naming): the compilers' names. Arguments that are not used are left out.
extern "C" {

const void* __cudaRegisterFatBinary(const WrappedImage* wrapped) { return wrapped->image; }
void __cudaRegisterFunction(const void* image, const void* on_host, char* /*unused*/, const char* name) {
  Kernels::all().add(on_host, image, name);
}
void __cudaRegisterFatBinaryEnd() {}
void __cudaRegisterVar() {}
void __cudaUnregisterFatBinary() {}
char __cudaInitModule() { return 0; }

// Only a launch with <<< >>> would come here.
[[noreturn]] void __cudaPopCallConfiguration() { __builtin_trap(); }
[[noreturn]] void __cudaGetKernel() { __builtin_trap(); }
[[noreturn]] void __cudaLaunchKernel() { __builtin_trap(); }
[[noreturn]] void cudaLaunchKernel() { __builtin_trap(); }
}
// NOLINTEND(readability-identifier-naming)

}  // namespace strata::gpu::vendor
