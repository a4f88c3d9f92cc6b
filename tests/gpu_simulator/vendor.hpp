// A vendor header (see plugins/gpu/vendor.hpp) with which the GPU plugin compiles as plain C++ and runs on the
// simulator. It has no matrix units, so it runs the portable kernels.
#pragma once

#include <algorithm>
#include <atomic>
#include <bit>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <strata/reference/half.hpp>
#include <string>
#include <thread>
#include <utility>

#include "tests/gpu_simulator/driver.hpp"
#include "tests/gpu_simulator/grid.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the kernel language's own names.
#define STRATA_GPU_API(name) simulator::name
#define STRATA_INLINE inline
#define STRATA_UNROLL
#define STRATA_UNROLL_BY(count)
#define STRATA_KERNEL(threads, blocks) void
#define __host__
#define __device__
#define __shared__ static  // one block runs at a time

#define threadIdx (simulator::running.thread)
#define blockIdx (simulator::running.block)
#define blockDim (simulator::running.threads)
#define gridDim (simulator::running.blocks)

using simulator::dim3;
using std::max;
using std::min;

struct alignas(8) uint2 {
  uint32_t x, y;
};
struct alignas(16) uint4 {
  uint32_t x, y, z, w;
};
struct alignas(8) float2 {
  float x, y;
};
struct alignas(16) float4 {
  float x, y, z, w;
};

inline void __syncthreads() { simulator::synchronize_block(); }
inline uint32_t __float_as_uint(float value) { return std::bit_cast<uint32_t>(value); }
inline float __uint_as_float(uint32_t bits) { return std::bit_cast<float>(bits); }
inline float __int_as_float(int bits) { return std::bit_cast<float>(bits); }
inline uint32_t __popc(uint32_t bits) { return std::popcount(bits); }
inline uint32_t atomicAdd(uint32_t* to, uint32_t amount) { return std::exchange(*to, *to + amount); }
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace strata::gpu {

// In this namespace, because newer C libraries have functions of these names.
inline float rsqrtf(float x) { return 1.0F / std::sqrt(x); }
inline float sinpif(float x) { return static_cast<float>(std::sin(x * std::numbers::pi)); }
inline float cospif(float x) { return static_cast<float>(std::cos(x * std::numbers::pi)); }

namespace vendor {

inline constexpr const char* name = "simulator";
inline constexpr const char* driver_remedy = "";
inline constexpr const char* kernel_remedy = "";

using simulator::dynamic_shared;
using simulator::Event;
using simulator::Graph;
using simulator::GraphExec;
using simulator::Properties;
using simulator::Status;
using simulator::Stream;

inline constexpr Status out_of_memory = simulator::OutOfMemory;

inline bool is_device_lost(Status /*status*/) { return false; }
inline std::string architecture(const Properties& /*device*/) { return "simulated"; }
inline void trim_context() {}
inline Status allocate_host(void** address, size_t bytes, bool /*coherent*/) {
  return simulator::Malloc(address, bytes);
}
inline Status free_host(void* address) { return simulator::Free(address); }
inline Status instantiate(GraphExec* executable, Graph graph) { return simulator::GraphInstantiate(executable, graph); }

template <class Arguments>
Status launch(void (*kernel)(Arguments), dim3 blocks, uint32_t threads, size_t shared_bytes, Stream stream,
              const Arguments& arguments) {
  return simulator::Launch(stream, {[=] { kernel(arguments); }, blocks, threads, shared_bytes});
}

inline uint32_t shuffle_xor(uint32_t value, uint32_t mask) {
  return simulator::exchange(value)[threadIdx.x % 32 ^ mask];
}

inline uint32_t ballot(bool vote) {
  const auto& votes = simulator::exchange(vote ? 1 : 0);
  uint32_t bits = 0;
  for (uint32_t lane = 0; lane < 32; ++lane) bits |= votes[lane] << lane;
  return bits;
}

inline void sync_warp() { simulator::exchange(0); }

inline int dot4(uint32_t a, uint32_t b, int sum) {
  for (int bit = 0; bit < 32; bit += 8) sum += static_cast<int8_t>(a >> bit) * static_cast<int8_t>(b >> bit);
  return sum;
}

inline uint32_t pick_bytes(uint32_t low, uint32_t high, uint32_t selector) {
  const uint64_t bytes = uint64_t{high} << 32 | low;
  uint32_t picked = 0;
  for (int i = 0; i < 4; ++i) picked |= uint32_t{static_cast<uint8_t>(bytes >> 8 * (selector >> 4 * i & 15))} << 8 * i;
  return picked;
}

inline uint32_t shift_pair(uint32_t low, uint32_t high, uint32_t bits) {
  return static_cast<uint32_t>((uint64_t{high} << 32 | low) >> bits);
}

inline float from_f16(uint32_t bits) { return reference::half_to_float(static_cast<uint16_t>(bits)); }
inline uint16_t to_f16(float value) { return reference::float_to_half(value); }

inline uint32_t shift_and_scale_f16(uint32_t pair, uint32_t offset, uint32_t scale) {
  const auto one = [&](uint32_t bits) -> uint32_t {
    return to_f16((from_f16(bits) - from_f16(offset)) * from_f16(scale));
  };
  return one(pair) | one(pair >> 16) << 16;
}

inline float fast_exp(float x) { return std::exp(x); }
inline float fast_divide(float a, float b) { return a / b; }
inline void prefetch(const void* /*address*/) {}

template <class Element>
Element* in_global_memory(Element* address) {
  return address;
}

// Only a polling loop asks for the time, so this is also where the host gets the core.
inline uint64_t clock_ns() {
  std::this_thread::yield();
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

inline void store_release(uint32_t* address, uint32_t value) { std::atomic_ref(*address).store(value); }
inline uint32_t load_acquire(const uint32_t* address) { return __atomic_load_n(address, __ATOMIC_ACQUIRE); }
template <class Word>
Word load_coherent(const Word* address) {
  return __atomic_load_n(address, __ATOMIC_SEQ_CST);
}

}  // namespace vendor
}  // namespace strata::gpu
