// Warp-wide products of small tiles in shared memory: the vendor's matrix units, or their portable twin.
//
// TileA is 16 rows and TileB 8 rows of 32 bytes, at addresses and strides that are multiples of 16. Of their
// 16 x 8 dot products, a lane's sums[i] is that of A's row tile_row(i) and B's row tile_column(i).
#pragma once

#include <type_traits>
#include "plugins/gpu/device/math.hpp"
#include "plugins/gpu/device/warp.hpp"
#include "plugins/gpu/device/words.hpp"

namespace strata::gpu {

STRATA_INLINE uint32_t tile_row(uint32_t i) { return lane_index() / 4 + i / 2 * 8; }
STRATA_INLINE uint32_t tile_column(uint32_t i) { return lane_index() % 4 * 2 + i % 2; }

namespace portable {

// Each lane holds the two rows that its sums need, whole.
struct TileA {
  Words<8> rows[2];

  STRATA_INLINE static TileA filled(uint32_t word) {
    const Words<8> row{{word, word, word, word, word, word, word, word}};
    return {{row, row}};
  }

  STRATA_INLINE void load(const uint8_t* tile, uint32_t stride_bytes) {
    rows[0] = load_words<8, 16>(tile + tile_row(0) * stride_bytes);
    rows[1] = load_words<8, 16>(tile + tile_row(2) * stride_bytes);
  }
};

struct TileB {
  Words<8> rows[2];

  STRATA_INLINE void load(const uint8_t* tile, uint32_t stride_bytes) {
    rows[0] = load_words<8, 16>(tile + tile_column(0) * stride_bytes);
    rows[1] = load_words<8, 16>(tile + tile_column(1) * stride_bytes);
  }

  // From 16 rows of 8 16-bit values.
  STRATA_INLINE void load_transposed(const uint8_t* tile, uint32_t stride_bytes) {
    STRATA_UNROLL
    for (uint32_t i = 0; i < 8; ++i) {
      const auto even = gpu::load<uint32_t>(tile + 2 * i * stride_bytes + 2 * tile_column(0));
      const auto odd = gpu::load<uint32_t>(tile + (2 * i + 1) * stride_bytes + 2 * tile_column(0));
      rows[0].at[i] = vendor::pick_bytes(even, odd, 0x5410);
      rows[1].at[i] = vendor::pick_bytes(even, odd, 0x7632);
    }
  }
};

// sums[i] = add(a's word, b's word, sums[i]) over the words from `first` to `end`.
template <class Sum, class Add>
STRATA_INLINE void multiply_words(Sum (&sums)[4], const TileA& a, const TileB& b, int first, int end, Add add) {
  STRATA_UNROLL
  for (int i = 0; i < 4; ++i) {
    STRATA_UNROLL
    for (int word = first; word < end; ++word) sums[i] = add(a.rows[i / 2].at[word], b.rows[i % 2].at[word], sums[i]);
  }
}

// sums = start + the products of signed bytes, over one of `Parts` equal parts of the 32.
template <int Parts>
STRATA_INLINE void multiply_i8(int (&sums)[4], const TileA& a, const TileB& b, int part, int start) {
  sums[0] = sums[1] = sums[2] = sums[3] = start;
  multiply_words(sums, a, b, part * 8 / Parts, (part + 1) * 8 / Parts,
                 [](uint32_t x, uint32_t y, int sum) { return vendor::dot4(x, y, sum); });
}

// The float products add to `sums`.
STRATA_INLINE void multiply_f16(float (&sums)[4], const TileA& a, const TileB& b) {
  multiply_words(sums, a, b, 0, 8, [](uint32_t x, uint32_t y, float sum) { return vendor::dot2_f16(x, y, sum); });
}

STRATA_INLINE void multiply_bf16(float (&sums)[4], const TileA& a, const TileB& b) {
  multiply_words(sums, a, b, 0, 8, [](uint32_t x, uint32_t y, float sum) {
    return sum + from_bf16(x) * from_bf16(y) + from_bf16(x >> 16) * from_bf16(y >> 16);
  });
}

STRATA_INLINE void multiply_f32(float (&sums)[4], const TileA& a, const TileB& b) {
  multiply_words(sums, a, b, 0, 8,
                 [](uint32_t x, uint32_t y, float sum) { return sum + __uint_as_float(x) * __uint_as_float(y); });
}

// A copy to shared memory, aligned to its size, that is done for this thread after finish_copies().
template <int Bytes>
STRATA_INLINE void start_copy(void* to_shared, const void* from) {
  using Piece = std::conditional_t<Bytes == 16, uint4, std::conditional_t<Bytes == 8, uint2, uint32_t>>;
  store(to_shared, load<Piece>(from));
}

// Copies of 16 bytes, from offset `first` to before `end`.
STRATA_INLINE void start_copies(uint8_t* to_shared, const uint8_t* from, uint32_t first, uint32_t end,
                                uint32_t stride) {
  constexpr uint32_t in_flight = 6;
  STRATA_UNROLL_BY(1)
  for (; first < end; first += in_flight * stride) {
    uint4 pieces[in_flight] = {};
    STRATA_UNROLL
    for (uint32_t i = 0, at = first; i < in_flight; ++i, at += stride) {
      if (at < end) pieces[i] = load<uint4>(from + at);
    }
    STRATA_UNROLL
    for (uint32_t i = 0, at = first; i < in_flight; ++i, at += stride) {
      if (at < end) store(to_shared + at, pieces[i]);
    }
  }
}

STRATA_INLINE void finish_copies() {}

// Ends a batch of copies, which may be empty. A thread can wait for all but its latest batches.
STRATA_INLINE void end_batch() {}
template <int Left>
STRATA_INLINE void finish_batches_but() {}

}  // namespace portable

// Whether there is vendor::multiply_fragments. The host's side must ask its Capacity instead.
#ifdef STRATA_GPU_FRAGMENTS
inline constexpr bool has_fragments = true;
#else
inline constexpr bool has_fragments = false;
#endif

#ifdef STRATA_GPU_MATRIX_UNITS
namespace tiles = vendor;
#else
namespace tiles = portable;
#endif

}  // namespace strata::gpu
