// CUDA's side of plugins/gpu/vendor.hpp.
#pragma once

#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>

#include "plugins/cuda/driver.hpp"

#define STRATA_INLINE __device__ __forceinline__
#define STRATA_UNROLL _Pragma("unroll")
#define STRATA_UNROLL_BY(count) STRATA_PRAGMA(unroll count)
#define STRATA_PRAGMA(text) _Pragma(#text)
// Limits a kernel's registers so that `blocks` blocks of `threads` fit a multiprocessor.
#define STRATA_KERNEL(threads, blocks) __global__ __launch_bounds__(threads, blocks) void

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800 && !defined(STRATA_GPU_PORTABLE)
#define STRATA_GPU_MATRIX_UNITS 1
#define STRATA_GPU_FRAGMENTS 1
#include "plugins/cuda/tensor_cores.hpp"
#endif

namespace strata::gpu::vendor {

STRATA_INLINE uint8_t* dynamic_shared() {
  extern __shared__ uint4 shared_words[];
  return reinterpret_cast<uint8_t*>(shared_words);
}

STRATA_INLINE uint32_t shuffle_xor(uint32_t value, uint32_t mask) { return __shfl_xor_sync(~0U, value, mask); }
STRATA_INLINE uint32_t ballot(bool vote) { return __ballot_sync(~0U, vote); }
STRATA_INLINE void sync_warp() { __syncwarp(); }

STRATA_INLINE int dot4(uint32_t a, uint32_t b, int sum) {
  return __dp4a(static_cast<int>(a), static_cast<int>(b), sum);
}

// Byte i of the result is byte (nibble i of `selector`) of high:low. The four nibbles are below 8.
STRATA_INLINE uint32_t pick_bytes(uint32_t low, uint32_t high, uint32_t selector) {
  uint32_t picked;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(picked) : "r"(low), "r"(high), "r"(selector));
  return picked;
}

// The low word of high:low >> bits, for bits below 32.
STRATA_INLINE uint32_t shift_pair(uint32_t low, uint32_t high, uint32_t bits) {
  return __funnelshift_r(low, high, bits);
}

STRATA_INLINE float from_f16(uint32_t bits) { return __half2float(__ushort_as_half(static_cast<uint16_t>(bits))); }
STRATA_INLINE uint16_t to_f16(float value) { return __half_as_ushort(__float2half_rn(value)); }

// sum + the products of two pairs of F16 values.
STRATA_INLINE float dot2_f16(uint32_t a, uint32_t b, float sum) {
  return sum + from_f16(a) * from_f16(b) + from_f16(a >> 16) * from_f16(b >> 16);
}

// (pair - offset) * scale, each of which holds two F16 values.
STRATA_INLINE uint32_t shift_and_scale_f16(uint32_t pair, uint32_t offset, uint32_t scale) {
  uint32_t result;
  asm("{.reg .b32 t; sub.f16x2 t, %1, %2; mul.f16x2 %0, t, %3;}" : "=r"(result) : "r"(pair), "r"(offset), "r"(scale));
  return result;
}

STRATA_INLINE float fast_exp(float x) { return __expf(x); }
STRATA_INLINE float fast_divide(float a, float b) { return __fdividef(a, b); }

STRATA_INLINE void prefetch(const void* address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }

// Lets the compiler use the faster loads on a pointer that was itself read from memory.
template <class Element>
STRATA_INLINE Element* in_global_memory(Element* address) {
  __builtin_assume(__isGlobal(address));
  return address;
}

STRATA_INLINE uint64_t clock_ns() {
  uint64_t now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

// Flags and data that the host writes or reads while the kernel runs.
STRATA_INLINE void store_release(uint32_t* address, uint32_t value) {
  asm volatile("st.release.sys.u32 [%0], %1;" ::"l"(address), "r"(value) : "memory");
}
STRATA_INLINE uint32_t load_acquire(const uint32_t* address) {
  uint32_t value;
  asm volatile("ld.acquire.sys.u32 %0, [%1];" : "=r"(value) : "l"(address) : "memory");
  return value;
}
// A counter between the blocks of one kernel: what was written before counting up is there after the wait.
STRATA_INLINE void count_up(uint32_t* counter) {
  asm volatile("red.release.gpu.add.u32 [%0], 1;" ::"l"(counter) : "memory");
}
STRATA_INLINE void await_count(const uint32_t* counter, uint32_t count) {
  // Only the last load acquires, since that empties the cache that other blocks are using.
  while (*static_cast<const volatile uint32_t*>(counter) != count) continue;
  asm volatile("{.reg .u32 seen; ld.acquire.gpu.u32 seen, [%0];}" ::"l"(counter) : "memory");
}

template <class Word>
STRATA_INLINE Word load_coherent(const Word* address) {
  return *static_cast<const volatile Word*>(address);
}

}  // namespace strata::gpu::vendor
