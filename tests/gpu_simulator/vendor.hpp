// A vendor header (see plugins/gpu/vendor.hpp) with which the GPU plugin compiles as plain C++ and runs on the
// simulator. It has no matrix units, so it runs the portable kernels, over the HIP plugin's own lane ops.
#pragma once

#include <atomic>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <strata/reference/half.hpp>
#include <string>
#include <thread>

#include "tests/gpu_simulator/driver.hpp"
#include "tests/gpu_simulator/language.hpp"
#include "tests/gpu_simulator/launch_log.hpp"

#define STRATA_GPU_API(name) simulator::name
#define STRATA_INLINE inline
#define STRATA_UNROLL
#define STRATA_UNROLL_BY(count)
#define STRATA_KERNEL(threads, blocks) void

#include "plugins/hip/lanes.hpp"

namespace strata::gpu {

// In this namespace, because newer C libraries have functions of these names.
inline float rsqrtf(float x) { return 1.0F / std::sqrt(x); }
inline float sinpif(float x) { return static_cast<float>(std::sin(x * std::numbers::pi)); }
inline float cospif(float x) { return static_cast<float>(std::cos(x * std::numbers::pi)); }

namespace vendor {

inline constexpr const char* name = "simulator";
inline constexpr const char* driver_remedy = "";
inline constexpr const char* kernel_remedy = "";
inline constexpr bool is_untried = false;

using simulator::dynamic_shared;
using simulator::Event;
using simulator::Graph;
using simulator::GraphExec;
using simulator::Properties;
using simulator::Status;
using simulator::Stream;

inline constexpr Status out_of_memory = simulator::OutOfMemory;

inline void check_start() {}
inline bool is_device_lost(Status /*status*/) { return false; }
inline std::string architecture(const Properties& /*device*/) { return "simulated"; }
inline bool is_integrated(const Properties& /*device*/) { return false; }
inline bool has_watchdog(int /*index*/) { return false; }
inline uint32_t block_shared_bytes(const Properties& /*device*/) { return 64U << 10; }
inline Status retain_context(int /*index*/) { return simulator::Success; }
inline void release_context(int /*index*/) {}
inline void trim_context() {}
inline Status allocate_host(void** address, size_t bytes, bool /*coherent*/) {
  return simulator::Malloc(address, bytes);
}
inline Status free_host(void* address) { return simulator::Free(address); }
inline Status instantiate(GraphExec* executable, Graph graph) { return simulator::GraphInstantiate(executable, graph); }

template <class Arguments>
Status launch(void (*kernel)(Arguments), dim3 blocks, uint32_t threads, size_t shared_bytes, Stream stream,
              const Arguments& arguments) {
  simulator::log_launch(reinterpret_cast<const void*>(kernel), shared_bytes);
  return simulator::Launch(stream,
                           {[=] { kernel(arguments); }, blocks, threads, shared_bytes, simulator::current_wave_lanes});
}

inline float from_f16(uint32_t bits) { return reference::half_to_float(static_cast<uint16_t>(bits)); }
inline uint16_t to_f16(float value) { return reference::float_to_half(value); }

inline float dot2_f16(uint32_t a, uint32_t b, float sum) {
  return sum + from_f16(a) * from_f16(b) + from_f16(a >> 16) * from_f16(b >> 16);
}

inline uint32_t shift_and_scale_f16(uint32_t pair, uint32_t offset, uint32_t scale) {
  const auto one = [&](uint32_t shift) -> uint32_t {
    return to_f16((from_f16(pair >> shift) - from_f16(offset >> shift)) * from_f16(scale >> shift));
  };
  return one(0) | one(16) << 16;
}

// As PTX lays out mma.m16n8k16.
inline void multiply_fragments(float (&sums)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]) {
  const uint32_t lane = __lane_id() % 32;
  const uint32_t first_lane = __lane_id() - lane;
  for (uint32_t half = 0; half < 2; ++half) {
    const auto b_words = simulator::exchange(b[half]);
    for (uint32_t row = 0; row < 2; ++row) {
      const auto a_words = simulator::exchange(a[2 * half + row]);
      for (uint32_t i = 0; i < 8; ++i) {
        const uint32_t part = first_lane + i / 2;
        float& sum = sums[2 * row + i % 2];
        sum = dot2_f16(a_words[lane / 4 * 4 + part], b_words[(lane % 4 * 2 + i % 2) * 4 + part], sum);
      }
    }
  }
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

// Blocks run one after the other, so a count that is not there yet never will be.
inline void count_up(uint32_t* counter) { ++*counter; }
inline void await_count(const uint32_t* counter, uint32_t count) {
  if (*counter != count) __builtin_trap();
}

}  // namespace vendor
}  // namespace strata::gpu
