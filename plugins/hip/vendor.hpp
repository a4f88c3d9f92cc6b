// HIP's side of plugins/gpu/vendor.hpp.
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
inline constexpr const char* kernel_remedy = "rebuild with its architecture in -DSTRATA_HIP_ARCHITECTURES";

using Status = hipError_t;
using Stream = hipStream_t;
using Event = hipEvent_t;
using Graph = hipGraph_t;
using GraphExec = hipGraphExec_t;
using Properties = hipDeviceProp_t;

inline constexpr Status out_of_memory = hipErrorOutOfMemory;

inline bool is_device_lost(Status status) {
  return status == hipErrorIllegalAddress || status == hipErrorLaunchFailure || status == hipErrorLaunchTimeOut;
}

inline std::string architecture(const Properties& device) { return device.gcnArchName; }

inline void trim_context() {}  // scratch memory is taken on demand

inline Status allocate_host(void** address, size_t bytes, bool coherent) {
  return hipHostMalloc(
      address, bytes,
      hipHostMallocMapped | hipHostMallocPortable | (coherent ? hipHostMallocCoherent : hipHostMallocNonCoherent));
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

STRATA_INLINE uint32_t shuffle_xor(uint32_t value, uint32_t mask) {
  return __shfl_xor(value, static_cast<int>(mask), 32);
}
STRATA_INLINE uint32_t ballot(bool vote) { return static_cast<uint32_t>(__ballot(vote) >> (__lane_id() & 32)); }
STRATA_INLINE void sync_warp() {
  __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "wavefront");
  __builtin_amdgcn_wave_barrier();
}

STRATA_INLINE int dot4(uint32_t a, uint32_t b, int sum) {
#if defined(__gfx1030__) || defined(__gfx1031__) || defined(__gfx1032__) || defined(__gfx906__) || \
    defined(__gfx908__) || defined(__gfx90a__)
  return __builtin_amdgcn_sdot4(static_cast<int>(a), static_cast<int>(b), sum, false);
#else
  for (int bit = 0; bit < 32; bit += 8) sum += static_cast<int8_t>(a >> bit) * static_cast<int8_t>(b >> bit);
  return sum;
#endif
}

// Byte i of the result is byte (nibble i of `selector`) of high:low. The four nibbles are below 8.
STRATA_INLINE uint32_t pick_bytes(uint32_t low, uint32_t high, uint32_t selector) {
  const uint32_t byte_selector = __builtin_amdgcn_perm(selector >> 4, selector, 0x05010400) & 0x07070707;
  return __builtin_amdgcn_perm(high, low, byte_selector);
}

// The low word of high:low >> bits, for bits below 32.
STRATA_INLINE uint32_t shift_pair(uint32_t low, uint32_t high, uint32_t bits) {
  return __builtin_amdgcn_alignbit(high, low, bits);
}

STRATA_INLINE float from_f16(uint32_t bits) { return __builtin_bit_cast(_Float16, static_cast<uint16_t>(bits)); }
STRATA_INLINE uint16_t to_f16(float value) { return __builtin_bit_cast(uint16_t, static_cast<_Float16>(value)); }

// (pair - offset) * scale on two F16 values; `offset` and `scale` hold their F16 twice.
STRATA_INLINE uint32_t shift_and_scale_f16(uint32_t pair, uint32_t offset, uint32_t scale) {
  using Pair = _Float16 __attribute__((ext_vector_type(2)));
  return __builtin_bit_cast(
      uint32_t, (__builtin_bit_cast(Pair, pair) - __builtin_bit_cast(Pair, offset)) * __builtin_bit_cast(Pair, scale));
}

STRATA_INLINE float fast_exp(float x) { return __expf(x); }
STRATA_INLINE float fast_divide(float a, float b) { return a * __builtin_amdgcn_rcpf(b); }

STRATA_INLINE void prefetch(const void* /*address*/) {}  // no such instruction before gfx12

template <class Element>
STRATA_INLINE Element* in_global_memory(Element* address) {
  return address;
}

STRATA_INLINE uint64_t clock_ns() { return __builtin_amdgcn_s_memrealtime() * 10; }  // a 100 MHz counter

// Flags and data that the host writes or reads while the kernel runs.
STRATA_INLINE void store_release(uint32_t* address, uint32_t value) {
  __atomic_store_n(address, value, __ATOMIC_RELEASE);
}
STRATA_INLINE uint32_t load_acquire(const uint32_t* address) { return __atomic_load_n(address, __ATOMIC_ACQUIRE); }
template <class Word>
STRATA_INLINE Word load_coherent(const Word* address) {
  return __atomic_load_n(address, __ATOMIC_RELAXED);
}

}  // namespace strata::gpu::vendor
