// What grids and shared memory are sized by. The workspace is not: it must be known without a device.
#pragma once

#include <cstddef>
#include <cstdint>

namespace strata::gpu {

struct DeviceSize {
  uint32_t multiprocessors = 1;
  size_t block_shared_bytes = size_t{64} << 10;  // no supported card has less
};

}  // namespace strata::gpu
