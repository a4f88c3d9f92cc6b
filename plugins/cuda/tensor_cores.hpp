// The warp-wide matrix products of plugins/gpu/device/tiles.hpp, and asynchronous copies, on sm_80 and later.
#pragma once

#include <cstdint>

namespace strata::gpu::vendor {

STRATA_INLINE uint32_t shared_address(const void* at) { return static_cast<uint32_t>(__cvta_generic_to_shared(at)); }

struct TileA {
  uint32_t words[4];

  STRATA_INLINE static TileA filled(uint32_t word) { return {{word, word, word, word}}; }

  STRATA_INLINE void load(const uint8_t* tile, uint32_t stride_bytes) {
    const uint32_t lane = threadIdx.x % 32;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(shared_address(tile + lane % 16 * stride_bytes + lane / 16 * 16))
                 : "memory");
  }
};

struct TileB {
  uint32_t words[2];

  STRATA_INLINE void load(const uint8_t* tile, uint32_t stride_bytes) {
    const uint32_t lane = threadIdx.x % 16;
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
                 : "=r"(words[0]), "=r"(words[1])
                 : "r"(shared_address(tile + lane % 8 * stride_bytes + lane / 8 * 16))
                 : "memory");
  }

  STRATA_INLINE void load_transposed(const uint8_t* tile, uint32_t stride_bytes) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];"
                 : "=r"(words[0]), "=r"(words[1])
                 : "r"(shared_address(tile + threadIdx.x % 16 * stride_bytes))
                 : "memory");
  }
};

template <int Parts>
STRATA_INLINE void multiply_i8(int (&sums)[4], const TileA& a, const TileB& b, int part, int start) {
  if constexpr (Parts == 1) {
    asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
        "{%10, %10, %10, %10};"
        : "=r"(sums[0]), "=r"(sums[1]), "=r"(sums[2]), "=r"(sums[3])
        : "r"(a.words[0]), "r"(a.words[1]), "r"(a.words[2]), "r"(a.words[3]), "r"(b.words[0]), "r"(b.words[1]),
          "r"(start));
  } else {
    asm("mma.sync.aligned.m16n8k16.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%7, %7, %7, %7};"
        : "=r"(sums[0]), "=r"(sums[1]), "=r"(sums[2]), "=r"(sums[3])
        : "r"(a.words[2 * part]), "r"(a.words[2 * part + 1]), "r"(b.words[part]), "r"(start));
  }
}

#define STRATA_FLOAT_MMA(type)                                               \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])           \
      : "r"(a.words[0]), "r"(a.words[1]), "r"(a.words[2]), "r"(a.words[3]), "r"(b.words[0]), "r"(b.words[1]))

STRATA_INLINE void multiply_f16(float (&sums)[4], const TileA& a, const TileB& b) { STRATA_FLOAT_MMA("f16"); }
STRATA_INLINE void multiply_bf16(float (&sums)[4], const TileA& a, const TileB& b) { STRATA_FLOAT_MMA("bf16"); }

#undef STRATA_FLOAT_MMA

// multiply_f16 on operands that a kernel has put together itself. Lane 4 r + p has columns 2 p and 2 p + 1 in one word,
// and those 8 further in another: of B's row r, and of A's rows r and r + 8, which alternate.
STRATA_INLINE void multiply_fragments(float (&sums)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]) {
  multiply_f16(sums, {{a[0], a[1], a[2], a[3]}}, {{b[0], b[1]}});
}

template <int Bytes>
STRATA_INLINE void start_copy(void* to_shared, const void* from) {
  if constexpr (Bytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(to_shared)), "l"(from) : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(shared_address(to_shared)), "l"(from), "n"(Bytes)
                 : "memory");
  }
}

STRATA_INLINE void start_copies(uint8_t* to_shared, const uint8_t* from, uint32_t first, uint32_t end,
                                uint32_t stride) {
  STRATA_UNROLL_BY(1)
  for (uint32_t at = first; at < end; at += stride) start_copy<16>(to_shared + at, from + at);
}

STRATA_INLINE void finish_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }
STRATA_INLINE void end_batch() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int Left>
STRATA_INLINE void finish_batches_but() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Left) : "memory");
}

STRATA_INLINE uint32_t pair_of_bf16(float low, float high) {
  uint32_t pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

STRATA_INLINE uint32_t warp_max(uint32_t value) { return __reduce_max_sync(~0U, value); }

}  // namespace strata::gpu::vendor
