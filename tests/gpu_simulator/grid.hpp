// Runs a kernel's grid on one core: a block at a time, with a fiber for each of its threads.
//
// A warp runs on alone until the block's next barrier, and each lane until the warp's next exchange. That is as
// far from lock-step as the hardware may get, so a missing barrier gives wrong results.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>

namespace simulator {

struct dim3 {  // NOLINT(readability-identifier-naming): the kernel language's name
  uint32_t x = 1, y = 1, z = 1;
};

struct Grid {
  std::function<void()> kernel;
  dim3 blocks;
  uint32_t threads;
  size_t shared_bytes;
};

// False if the lanes of a warp parted ways around an exchange. One grid runs at a time.
bool run(const Grid& grid);

// What the running thread sees as its built-in variables.
struct Running {
  dim3 thread, block, threads, blocks;
};
extern Running running;  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)

uint8_t* dynamic_shared();
void synchronize_block();
// Gives the warp this lane's value, and returns those of all its lanes.
const std::array<uint32_t, 32>& exchange(uint32_t value);

}  // namespace simulator
