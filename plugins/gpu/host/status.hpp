// Turns the vendor's statuses into the SDK's errors.
#pragma once

#include <strata/error.hpp>
#include <string>

#include "plugins/gpu/vendor.hpp"

namespace strata::gpu {

inline bool succeeded(vendor::Status status) {
  if (status == STRATA_GPU_API(Success)) return true;
  static_cast<void>(STRATA_GPU_API(GetLastError)());  // or a later call would report it again
  return false;
}

inline std::string describe(vendor::Status status) { return STRATA_GPU_API(GetErrorString)(status); }

// `action` completes "could not ...".
inline void check(vendor::Status status, std::string_view action) {
  if (succeeded(status)) return;
  const std::string cause = "could not " + std::string(action) + ": " + describe(status);
  if (status == vendor::out_of_memory) {
    throw sdk::Error(STRATA_OUT_OF_MEMORY, cause + "; close other programs or lower --device-memory-mib");
  }
  if (vendor::is_device_lost(status)) throw sdk::Error(STRATA_DEVICE_LOST, cause + "; the GPU was lost, so restart");
  throw sdk::Error(STRATA_FAILED, cause);
}

}  // namespace strata::gpu
