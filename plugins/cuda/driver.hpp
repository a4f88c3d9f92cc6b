// The host's side of the vendor header. It calls the driver itself, since CUDA's runtime library cannot be linked for
// Windows.
#pragma once

#include "plugins/gpu/driver/api.hpp"

namespace strata::gpu::vendor {

inline constexpr const char* name = "cuda";
inline constexpr const char* driver_remedy = "install an NVIDIA driver that supports the CUDA version of this build";
extern const char* const kernel_remedy;
inline constexpr bool is_untried = false;

// Throws if the driver lacks it.
void* driver_function(const std::string& function);

}  // namespace strata::gpu::vendor

#include "plugins/cuda/partition.hpp"
