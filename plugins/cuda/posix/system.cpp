// Kernels that were compiled together with the host's side, on this machine.
#include "plugins/cuda/library.hpp"

namespace strata::gpu::vendor {

const char* const kernel_remedy =
    "run strata-build-plugin, or rebuild, with its architecture in -DSTRATA_CUDA_ARCHITECTURES";

Status find_function(Function* found, Module code, const std::string& wanted, size_t /*argument_bytes*/) {
  const Library& library = driver_library();
  CUfunction function = nullptr;
  const Status status = STRATA_CUDA(cuModuleGetFunction)(&function, reinterpret_cast<CUmodule>(code), wanted.c_str());
  *found = reinterpret_cast<Function>(function);
  return status;
}

}  // namespace strata::gpu::vendor
