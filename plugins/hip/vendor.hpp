// HIP's side of plugins/gpu/vendor.hpp, for ROCm 5.2 to 7.
#pragma once

#include <hip/hip_runtime.h>

#include <cstddef>
#include <cstdint>
#include <string>

#define STRATA_GPU_API(name) hip##name
#define STRATA_INLINE __device__ __forceinline__
#define STRATA_UNROLL _Pragma("unroll")
#define STRATA_UNROLL_BY(count) STRATA_PRAGMA(unroll count)
#define STRATA_PRAGMA(text) _Pragma(#text)
// The portable tiles need more registers than the tensor cores', so the compiler may take them.
#define STRATA_KERNEL(threads, blocks) __global__ __launch_bounds__(threads) void

#include "plugins/hip/lanes.hpp"
#include "plugins/hip/start.hpp"

namespace strata::gpu {

// HIP's own take int alone when compiling for the host.
template <class Integer>
STRATA_INLINE Integer min(Integer a, Integer b) {
  return a < b ? a : b;
}
template <class Integer>
STRATA_INLINE Integer max(Integer a, Integer b) {
  return a > b ? a : b;
}

}  // namespace strata::gpu

namespace strata::gpu::vendor {

inline constexpr const char* name = "hip";
inline constexpr const char* driver_remedy = "install ROCm and add your user to the groups render and video";
inline constexpr const char* kernel_remedy =
    "run strata-build-plugin, or rebuild, with its architecture in -DSTRATA_HIP_ARCHITECTURES";
inline constexpr bool is_untried = false;  // `check_start` guards against the one known crash

using Status = hipError_t;
using Stream = hipStream_t;
using Event = hipEvent_t;
using Graph = hipGraph_t;
using GraphExec = hipGraphExec_t;
// On Radeons its multiProcessorCount counts pairs of compute units, each about the size of an NVIDIA multiprocessor.
using Properties = hipDeviceProp_t;

inline constexpr Status out_of_memory = hipErrorOutOfMemory;

inline bool is_device_lost(Status status) {
  return status == hipErrorIllegalAddress || status == hipErrorLaunchFailure || status == hipErrorLaunchTimeOut ||
         status == hipErrorECCNotCorrectable;
}

inline std::string architecture(const Properties& device) { return device.gcnArchName; }

inline bool is_integrated(const Properties& device) { return device.integrated != 0; }
inline bool has_watchdog(int index) {
  hipDeviceProp_t device{};
  return hipGetDeviceProperties(&device, index) == hipSuccess && device.kernelExecTimeoutEnabled != 0;
}

inline uint32_t block_shared_bytes(const Properties& /*device*/) { return 64U << 10; }
inline Status retain_context(int /*index*/) { return hipSuccess; }
inline void release_context(int /*index*/) {}
inline void trim_context() {}  // scratch memory is taken on demand

// Always coherent: HIP does not promise that events make writes to the other kind visible, which the ABI does.
inline Status allocate_host(void** address, size_t bytes, bool /*coherent*/) {
  return hipHostMalloc(address, bytes, hipHostMallocMapped | hipHostMallocPortable | hipHostMallocCoherent);
}
inline Status free_host(void* address) { return hipHostFree(address); }
inline Status instantiate(GraphExec* executable, Graph graph) {
  return hipGraphInstantiate(executable, graph, nullptr, nullptr, 0);
}

template <class Arguments>
Status launch(void (*kernel)(Arguments), dim3 blocks, uint32_t threads, size_t shared_bytes, Stream stream,
              Arguments arguments) {
  void* list[] = {&arguments};
  return hipLaunchKernel(reinterpret_cast<const void*>(kernel), blocks, dim3(threads), list, shared_bytes, stream);
}

STRATA_INLINE uint8_t* dynamic_shared() {
  extern __shared__ uint4 shared_words[];
  return reinterpret_cast<uint8_t*>(shared_words);
}

STRATA_INLINE float from_f16(uint32_t bits) { return __builtin_bit_cast(_Float16, static_cast<uint16_t>(bits)); }
STRATA_INLINE uint16_t to_f16(float value) { return __builtin_bit_cast(uint16_t, static_cast<_Float16>(value)); }

using HalfPair = _Float16 __attribute__((ext_vector_type(2)));
STRATA_INLINE HalfPair as_halves(uint32_t bits) { return __builtin_bit_cast(HalfPair, bits); }

// sum + the products of two pairs of F16 values.
STRATA_INLINE float dot2_f16(uint32_t a, uint32_t b, float sum) {
#if __has_builtin(__builtin_amdgcn_fdot2) && !defined(__gfx90a__)  // which takes small F16 values for zero
  return __builtin_amdgcn_fdot2(as_halves(a), as_halves(b), sum, false);
#else
  return sum + from_f16(a) * from_f16(b) + from_f16(a >> 16) * from_f16(b >> 16);
#endif
}

// (pair - offset) * scale on two F16 values; `offset` and `scale` hold their F16 twice.
STRATA_INLINE uint32_t shift_and_scale_f16(uint32_t pair, uint32_t offset, uint32_t scale) {
  return __builtin_bit_cast(uint32_t, (as_halves(pair) - as_halves(offset)) * as_halves(scale));
}

STRATA_INLINE float fast_exp(float x) { return __expf(x); }
STRATA_INLINE float fast_divide(float a, float b) { return a * __builtin_amdgcn_rcpf(b); }

STRATA_INLINE void prefetch(const void* /*address*/) {}  // no such instruction before gfx12

// Loads through a pointer that might be to shared memory are awaited with every read of that.
template <class Element>
STRATA_INLINE Element* in_global_memory(Element* address) {
  using GlobalAddress = __attribute__((address_space(1))) Element*;
  return (Element*)reinterpret_cast<GlobalAddress>(reinterpret_cast<uintptr_t>(address));  // no named cast does this
}

// A counter of 100 MHz, or on the older wave-64 cards of about 25.
STRATA_INLINE uint64_t clock_ns() {
#if __has_builtin(__builtin_amdgcn_s_sendmsg_rtnl)  // gfx11 and later
  constexpr uint32_t get_realtime = 0x83;
  return __builtin_amdgcn_s_sendmsg_rtnl(get_realtime) * 10;
#elif defined(__gfx900__) || defined(__gfx906__) || defined(__gfx908__) || defined(__gfx90a__)
  return __builtin_amdgcn_s_memrealtime() * 40;
#else
  return __builtin_amdgcn_s_memrealtime() * 10;
#endif
}

// Flags and data that the host writes or reads while the kernel runs. These builtins have system scope.
STRATA_INLINE void store_release(uint32_t* address, uint32_t value) {
  __atomic_store_n(address, value, __ATOMIC_RELEASE);
}
STRATA_INLINE uint32_t load_acquire(const uint32_t* address) { return __atomic_load_n(address, __ATOMIC_ACQUIRE); }
template <class Word>
STRATA_INLINE Word load_coherent(const Word* address) {
  return __atomic_load_n(address, __ATOMIC_RELAXED);
}

// A counter between the blocks of one kernel: what was written before counting up is there after the wait.
STRATA_INLINE void count_up(uint32_t* counter) {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "agent");
  atomicAdd(counter, 1U);
}
STRATA_INLINE void await_count(const uint32_t* counter, uint32_t count) {
  while (load_coherent(counter) != count) __builtin_amdgcn_s_sleep(2);
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "agent");
}

}  // namespace strata::gpu::vendor
