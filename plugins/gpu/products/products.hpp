// Weights times activations: a few rows at a time for decode steps, in tiles for prompts.
#pragma once

#include <span>

#include "plugins/gpu/device/streams.hpp"
#include "plugins/gpu/lowering/lowering.hpp"

namespace strata::gpu {

// out[t] = weight x[t], F32 [tokens, weight.rows].
struct Product {
  Matrix weight;
  float* out;
};

// The form in which `multiply` reads the activations for this weight.
Form input_form(const Lowering& to, const Matrix& weight, uint32_t tokens);

// Products of the same x, which has each one's input_form. Those that go row by row share a launch.
void multiply(Lowering& to, std::span<const Product> products, const Rows& x, uint32_t tokens);

// ---- Row by row ----

bool goes_by_rows(const Lowering& to, const Matrix& weight, uint32_t tokens);
void multiply_by_rows(Lowering& to, std::span<const Product> products, const Rows& x, uint32_t tokens);

// ---- Experts ----

inline constexpr uint32_t tile_tokens = 128;

// Some (row, choice) pairs of one expert: those in pair_of_slot[first_slot] and on.
struct ExpertTile {
  uint8_t* gate;
  uint8_t* up;
  uint8_t* down;
  const uint8_t* source;  // of an expert to fetch: in its first tile, and in a decode step in its rare further ones too
  uint32_t first_slot;
  uint32_t count;  // 0 in the tiles left over
  uint32_t wave;
  // In a decode step, these count the blocks that have multiplied gate and up, fetched those two, and fetched down.
  uint32_t finished_blocks;
  uint32_t fetched_blocks[2];
};

struct TileCounts {
  // A decode step's tiles: those that are on the device lead the list, and those to fetch end it.
  uint32_t cached;
  uint32_t fetched;
  uint32_t in_wave;  // of a prompt's
};

struct ExpertGroups {
  ExpertTile* tiles;  // [tile_limit]
  uint32_t* pair_of_slot;
  uint32_t tile_limit;
  uint32_t choices_per_row;
  TileCounts* counts;
  uint32_t* wave_tiles;  // [tile_limit]: the indices of those of the running wave. Null in a decode step

  // Blocks take turns with those, since a block for each possible tile would mostly start only to end.
  [[nodiscard]] uint32_t wave_shares() const { return std::min(tile_limit, 128U); }
};

// hidden and results have a row per pair. The matrices give shapes alone.
struct ExpertProducts {
  ExpertGroups groups;
  Matrix gate_up;
  Matrix own_up;  // without rows, unless up has a type of its own
  Matrix down;
  Rows x;
  Rows hidden;
  Rows results;
};

// For a decode step, with quantised weights and activations, in tiles of at most this many pairs (0: too wide).
uint32_t expert_batch_tokens(const ExpertProducts& experts);
// `shared` is an expert that every row has, in all of its tiles. It may have none.
void multiply_experts_by_rows(Lowering& to, const ExpertProducts& routed, const ExpertProducts& shared,
                              uint32_t tokens);

// ---- In tiles ----

enum class TileJob : uint8_t {
  dense,           // the rows of `weight`, then those of `appended`
  expert_gate_up,  // silu(gate x) * (up x)
  expert_gate,     // this and the next are for a gate and an up of different types
  expert_up,
  expert_down,
  stream_mix,  // `weight` gives the gates of four streams, and the result is their mix
};

__host__ __device__ constexpr bool is_of_experts(TileJob job) {
  return job != TileJob::dense && job != TileJob::stream_mix;
}

struct TiledProduct {
  TileJob job;
  Matrix weight;
  Matrix appended;  // of the same type and width; may have no rows
  Rows x;
  Rows out;  // with `splits` rows per token, each over an equal share of the width
  uint32_t tokens;
  uint32_t splits = 1;
  ExpertGroups groups;
  StreamMix mix;
  uint32_t interleaved_rows = 1;  // of `weight`, a power of two: so many share the address of the first
};

Form tiled_input_form(const Lowering& to, const Matrix& weight);
void multiply_in_tiles(Lowering& to, const TiledProduct& product);

}  // namespace strata::gpu
