// The driver's library, and what differs between the systems in using it.
#pragma once

#include "plugins/cuda/driver.hpp"
#include "plugins/gpu/driver/library.hpp"

// cuda.h turns a name into that of its current version, such as cuMemAlloc_v2.
#define STRATA_SPELLING(function) #function
#define STRATA_CUDA(function) library.find<decltype(function)>(STRATA_SPELLING(function))

namespace strata::gpu::vendor {

const Library& driver_library();

// See Driver::find_function.
Status find_function(Function* found, Module code, const std::string& wanted, size_t argument_bytes);

}  // namespace strata::gpu::vendor
