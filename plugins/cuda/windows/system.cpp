// Kernels that nvcc compiled, for a host's side that Clang did.
#include <vector>

#include "plugins/cuda/library.hpp"

namespace strata::gpu::vendor {
namespace {

// nvcc gives an anonymous namespace a name with a hash in it, and Clang does not.
std::string without_hashes(std::string mangled) {
  constexpr std::string_view mark = "_GLOBAL__N__";
  for (size_t at = mangled.find(mark); at != std::string::npos; at = mangled.find(mark)) {
    const size_t length_start = mangled.find_last_not_of("0123456789", at - 1) + 1;
    mangled.replace(length_start, at - length_start + std::stoul(mangled.substr(length_start)), "12_GLOBAL__N_1");
  }
  return mangled;
}

}  // namespace

const char* const kernel_remedy = "update the driver; the oldest cards that work are the GTX 16 and RTX 20";

Status find_function(Function* found, Module code, const std::string& wanted, size_t argument_bytes) {
  const Library& library = driver_library();
  unsigned count = 0;
  STRATA_CUDA(cuModuleGetFunctionCount)(&count, reinterpret_cast<CUmodule>(code));
  std::vector<CUfunction> functions(count);
  STRATA_CUDA(cuModuleEnumerateFunctions)(functions.data(), count, reinterpret_cast<CUmodule>(code));
  for (CUfunction listed : functions) {
    const char* spelling = "";
    STRATA_CUDA(cuFuncGetName)(&spelling, listed);
    if (without_hashes(spelling) != without_hashes(wanted)) continue;
    CUfunction function = nullptr;
    size_t offset = 0;
    size_t bytes = 0;
    Status status =
        STRATA_CUDA(cuModuleGetFunction)(&function, reinterpret_cast<CUmodule>(code), spelling);  // which loads it
    if (status == CUDA_SUCCESS) status = STRATA_CUDA(cuFuncGetParamInfo)(function, 0, &offset, &bytes);
    if (status == CUDA_SUCCESS && bytes != argument_bytes) status = CUDA_ERROR_INVALID_IMAGE;  // the compilers disagree
    if (status == CUDA_SUCCESS) *found = reinterpret_cast<Function>(function);
    return status;
  }
  return function_not_found;
}

}  // namespace strata::gpu::vendor
