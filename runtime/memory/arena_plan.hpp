// The part of a memory plan that shapes a device's arena:
//
//   | KV pages ->      expert cache      <- loan |
//
// The KV cache and a prefill chunk's loan take room from either end, and the expert cache has what they leave.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace strata::memory {

inline constexpr uint64_t arena_alignment = 256;

// With fewer rows, a chunk reads less of the KV pages in RAM than a mirror of them would.
inline constexpr uint32_t least_mirroring_rows = 512;

// Offsets in the arena.
struct ByteRange {
  uint64_t begin = 0;
  uint64_t end = 0;
};

// Up to `context` tokens, prefill goes in chunks of `prompt_chunk` rows. At it, decode has this much cache.
struct ContextStep {
  uint32_t context = 0;
  uint32_t prompt_chunk = 0;
  uint64_t expert_cache_bytes = 0;
};

struct ArenaPlan {
  uint64_t arena_bytes = 0;
  // The arena is allocated in segments of this size, a multiple of page_bytes, so that a part can be given back without
  // virtual-memory mapping. The last segment takes the rest, and holds the largest loan.
  uint64_t segment_bytes = UINT64_MAX;

  uint64_t page_bytes = 0;
  uint32_t page_tokens = 1;
  uint32_t max_kv_pages = 0;   // in the arena
  uint32_t host_kv_pages = 0;  // the rest, in pinned RAM
  bool kv_grows = true;
  uint64_t max_loan_bytes = 0;
  std::vector<ContextStep> steps;         // by ascending context, the last at the longest context
  std::vector<ContextStep> shared_steps;  // further ones, for the tokens of several sequences, up to max_kv_pages

  [[nodiscard]] std::vector<ByteRange> segments() const;
  // The arena pages that `length` tokens take.
  [[nodiscard]] uint32_t kv_pages(uint32_t length) const;
  // What so many pages and such a loan leave.
  [[nodiscard]] ByteRange spare(uint32_t pages, uint64_t loan_bytes) const {
    return {pages * page_bytes, arena_bytes - std::min(loan_bytes, arena_bytes)};
  }
  [[nodiscard]] uint32_t largest_chunk_rows() const { return steps.front().prompt_chunk; }
  // How many of a prompt's `rows_left` the next chunk takes, when the KV cache holds `length` before it.
  [[nodiscard]] uint32_t next_chunk_rows(uint32_t length, uint32_t rows_left) const;
};

}  // namespace strata::memory
