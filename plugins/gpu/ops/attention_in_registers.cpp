// `attention` over 8-bit cells. Each query has its own cells, so staging them in shared memory would only add to the
// traffic that bounds it. Here each warp takes its own runs of cells from memory straight into the operands of the
// matrix units. A product's sums may go in any order, so the columns take the one in which wide loads bring them.
#include "plugins/gpu/device/tiles.hpp"
#include "plugins/gpu/ops/attention.hpp"

namespace strata::gpu {
namespace {

#ifdef STRATA_GPU_FRAGMENTS

constexpr uint32_t attention_warps = attention_threads / warp_size;
constexpr uint32_t run_cells = 16;
constexpr uint32_t listed_cells = 1024;  // whose addresses are looked up together

// A lane's place in the operands: see vendor::multiply_fragments.
STRATA_INLINE uint32_t lane_row() { return lane_index() / 4; }
STRATA_INLINE uint32_t lane_part() { return lane_index() % 4; }

// Half of the signed bytes of a word, as F16 and times the two scales.
STRATA_INLINE uint32_t scaled_pair(uint32_t codes, uint32_t half, uint32_t scales) {
  return codes_as_f16(codes ^ 0x80808080, half, 128, scales);
}

template <uint32_t Width>
struct alignas(16) BlockMemory {
  // Of the step that has columns 64 j + 16 lane_part() + 4 w to 3 further: [4 j + w][lane].
  Words<4> queries[Width / 16][warp_size];
  union {
    Cell keys[listed_cells];
    float sums[tile_heads][Width + 4];
  };
  Softmax softmaxes[attention_warps][tile_heads];
};

// Of a run: a quarter of the keys of cells lane_row() and 8 further.
template <uint32_t Width>
struct KeyRun {
  Words<4> codes[2][Width / 64];
  Words<Width / 64> scales[2];

  STRATA_INLINE void fetch(const Cell* keys) {
    STRATA_UNROLL
    for (uint32_t half = 0; half < 2; ++half) {
      const Cell key = keys[8 * half + lane_row()];
      const uint8_t* first = vendor::in_global_memory(key.codes) + 16 * lane_part();
      scales[half] =
          load_words<Width / 64, Width / 16>(reinterpret_cast<uint8_t*>(vendor::in_global_memory(key.scales)));
      STRATA_UNROLL
      for (uint32_t j = 0; j < Width / 64; ++j) codes[half][j] = load_words<4, 16>(first + 64 * j);
    }
  }

  // scores[half] is the tile of all heads and that half of the cells.
  STRATA_INLINE void score(const BlockMemory<Width>& block, float (&scores)[2][4]) const {
    const uint32_t own_scale = lane_part() < 2 ? 0x1010 : 0x3232;
    STRATA_UNROLL
    for (uint32_t step = 0; step < Width / 16; ++step) {
      const auto queries = load_words<4, 16>(reinterpret_cast<const uint8_t*>(&block.queries[step][lane_index()]));
      STRATA_UNROLL
      for (uint32_t half = 0; half < 2; ++half) {
        const uint32_t scale = vendor::pick_bytes(scales[half].at[step / 4], 0, own_scale);
        const uint32_t word = codes[half][step / 4].at[step % 4];
        vendor::multiply_fragments(scores[half], queries.at,
                                   {scaled_pair(word, 0, scale), scaled_pair(word, 1, scale)});
      }
    }
  }
};

// Of a run: columns 128 j + 16 lane_row() to 15 further, of the four cells that this lane has the scores of.
template <uint32_t Width>
struct ValueRun {
  // [16 j + b] is the tile of all heads and the columns 128 j + 16 n + b, for n below 8.
  using Sums = float[Width / 8][4];

  Words<4> codes[4][Width / 128];
  uint32_t scales[4][Width / 128];

  // A cell's value lies `offset_bytes` behind its key.
  STRATA_INLINE void fetch(const Cell* keys, int64_t offset_bytes) {
    STRATA_UNROLL
    for (uint32_t i = 0; i < 4; ++i) {
      const Cell key = keys[i / 2 * 8 + tile_column(i)];
      const uint8_t* first = vendor::in_global_memory(key.codes) + offset_bytes + 16 * lane_row();
      const uint16_t* first_scale = vendor::in_global_memory(key.scales) + offset_bytes / 2 + lane_row() / 2;
      STRATA_UNROLL
      for (uint32_t j = 0; j < Width / 128; ++j) {
        codes[i][j] = load_words<4, 16>(first + 128 * j);
        scales[i][j] = first_scale[4 * j];
      }
    }
  }

  STRATA_INLINE void add(const Words<4>& weights, Sums& sums) const {
    STRATA_UNROLL
    for (uint32_t tile = 0; tile < Width / 8; ++tile) {
      const uint32_t j = tile / 16;
      const auto two_cells = [&](uint32_t i) {
        const uint32_t bytes = vendor::pick_bytes(codes[i][j].at[tile / 4 % 4], codes[i + 1][j].at[tile / 4 % 4],
                                                  tile % 4 < 2 ? 0x5140 : 0x7362);
        return scaled_pair(bytes, tile % 2, scales[i][j] | scales[i + 1][j] << 16);
      };
      vendor::multiply_fragments(sums[tile], weights.at, {two_cells(0), two_cells(2)});
    }
  }
};

// One warp's part of the attention. A lane has the heads tile_row(0) and tile_row(2).
template <uint32_t Width>
struct WarpSums {
  typename ValueRun<Width>::Sums sums = {};
  Softmax softmaxes[2] = {{lowest_score, 0}, {lowest_score, 0}};  // with the mass of this lane's cells alone

  STRATA_INLINE void fade(const float (&largest)[2]) {
    STRATA_UNROLL
    for (uint32_t h = 0; h < 2; ++h) {
      const float factor = vendor::fast_exp(softmaxes[h].largest - largest[h]);
      softmaxes[h] = {largest[h], softmaxes[h].mass * factor};
      STRATA_UNROLL
      for (uint32_t i = 0; i < Width / 4; ++i) sums[i / 2][2 * h + i % 2] *= factor;
    }
  }

  // Turns the scores of a run, of which `count` cells exist, into the first operand for its values.
  STRATA_INLINE Words<4> weigh(float (&scores)[2][4], uint32_t count) {
    // Most runs raise no head's largest score by so much that F16 could not hold their weights.
    constexpr float headroom = 4;
    float largest[2] = {softmaxes[0].largest, softmaxes[1].largest};
    STRATA_UNROLL
    for (uint32_t i = 0; i < 8; ++i) {
      float& score = scores[i / 4][i % 4];
      if (i / 4 * 8 + tile_column(i) >= count) score = lowest_score;
      largest[i / 2 % 2] = fmaxf(largest[i / 2 % 2], score);
    }
    if (vendor::ballot(largest[0] > softmaxes[0].largest + headroom || largest[1] > softmaxes[1].largest + headroom) !=
        0)
      fade({warp_max(largest[0], 4), warp_max(largest[1], 4)});
    Words<4> weights;
    STRATA_UNROLL
    for (uint32_t i = 0; i < 4; ++i) {
      Softmax& softmax = softmaxes[i % 2];
      const float* two = &scores[i / 2][i % 2 * 2];
      weights.at[i] =
          pair_of_f16(vendor::fast_exp(two[0] - softmax.largest), vendor::fast_exp(two[1] - softmax.largest));
      softmax.mass += from_f16(weights.at[i]) + from_f16(weights.at[i] >> 16);
    }
    return weights;
  }

  // Values are on their way while keys are multiplied, and the next keys while those are.
  STRATA_INLINE void add_cells(const BlockMemory<Width>& block, uint32_t count, int64_t value_offset_bytes) {
    constexpr uint32_t stride = attention_warps * run_cells;
    uint32_t first = warp_index() * run_cells;
    if (first >= count) return;
    KeyRun<Width> keys;
    keys.fetch(block.keys + first);
    STRATA_UNROLL_BY(1)
    for (; first < count; first += stride) {
      ValueRun<Width> values;
      values.fetch(block.keys + first, value_offset_bytes);
      float scores[2][4] = {};
      keys.score(block, scores);
      if (first + stride < count) keys.fetch(block.keys + first + stride);
      values.add(weigh(scores, count - first), sums);
    }
  }

  // The whole block calls this. It leaves the sums of all warps in `block`, and their softmaxes with one `largest`.
  STRATA_INLINE void join(BlockMemory<Width>& block) {
    STRATA_UNROLL
    for (uint32_t h = 0; h < 2; ++h) block.softmaxes[warp_index()][tile_row(2 * h)].largest = softmaxes[h].largest;
    __syncthreads();
    float largest[2] = {lowest_score, lowest_score};
    STRATA_UNROLL
    for (uint32_t i = 0; i < 2 * attention_warps; ++i)
      largest[i % 2] = fmaxf(largest[i % 2], block.softmaxes[i / 2][tile_row(i % 2 * 2)].largest);
    fade(largest);
    const float masses[2] = {warp_sum(softmaxes[0].mass, 4), warp_sum(softmaxes[1].mass, 4)};
    STRATA_UNROLL_BY(1)
    for (uint32_t warp = 0; warp < attention_warps; ++warp) {
      __syncthreads();
      if (warp != warp_index()) continue;
      STRATA_UNROLL
      for (uint32_t h = 0; h < 2; ++h) block.softmaxes[warp][tile_row(2 * h)] = {largest[h], masses[h]};
      STRATA_UNROLL
      for (uint32_t i = 0; i < Width / 8; ++i) {
        const uint32_t tile = i / 4 * 4;
        float* to = &block.sums[tile_row(i % 4)][tile / 16 * 128 + 16 * tile_column(i) + tile % 16];
        const float4 own{sums[tile][i % 4], sums[tile + 1][i % 4], sums[tile + 2][i % 4], sums[tile + 3][i % 4]};
        store(to, warp == 0 ? own : own + load<float4>(to));
      }
    }
    __syncthreads();
  }
};

template <uint32_t Width>
STRATA_INLINE void stage_queries(const Attention& with, HeadTile heads, BlockMemory<Width>& block) {
  STRATA_UNROLL
  for (uint32_t step = warp_index(); step < Width / 16; step += attention_warps) {
    const auto four = [&](uint32_t head) {
      const size_t index = size_t{blockIdx.x} * with.heads + heads.first + min(head, heads.count - 1);
      return load<float4>(with.query + index * Width + step / 4 * 64 + 16 * lane_part() + step % 4 * 4) * with.scale;
    };
    const float4 upper = four(lane_row());
    const float4 lower = four(lane_row() + 8);
    block.queries[step][lane_index()] = {{pair_of_f16(upper.x, upper.y), pair_of_f16(lower.x, lower.y),
                                          pair_of_f16(upper.z, upper.w), pair_of_f16(lower.z, lower.w)}};
  }
}

template <uint32_t Width>
STRATA_INLINE void store_heads(const Attention& with, HeadTile heads, const BlockMemory<Width>& block) {
  const uint32_t column = 4 * threadIdx.x % Width;
  STRATA_UNROLL_BY(2)
  for (uint32_t i = 4 * threadIdx.x / Width; i < heads.count; i += 4 * attention_threads / Width) {
    const uint32_t head = heads.first + i;
    const size_t index = with.split_index(blockIdx.x, head);
    Softmax softmax{block.softmaxes[0][i].largest, 0};
    for (const auto& of_warp : block.softmaxes) softmax.mass += of_warp[i].mass;
    float4 sums = load<float4>(&block.sums[i][column]);
    if (with.splits > 1) {
      store(with.partial + index * Width + column, sums);
      if (column == 0) with.softmaxes[index] = softmax;
      continue;
    }
    if (with.gate != nullptr) sums = sums * sigmoid(load<float4>(with.gate + (2 * index + 1) * Width + column));
    with.out.put(blockIdx.x, head * Width + column, sums * (1 / softmax.mass), 4);
  }
}

#endif

template <uint32_t Width>
STRATA_KERNEL(attention_threads, 2)
attend_to_runs([[maybe_unused]] const Attention with) {
#ifdef STRATA_GPU_FRAGMENTS
  __shared__ BlockMemory<Width> block;
  const HeadTile heads = with.own_heads();
  const strata_sequence sequence = with.sequences.of_row(blockIdx.x);
  const CellList cells = with.cells_of(sequence, blockIdx.x);
  const uint2 split = with.own_split(cells);
  stage_queries(with, heads, block);

  WarpSums<Width> own;
  for (uint32_t first = split.x; first < split.y; first += listed_cells) {
    const uint32_t count = min(split.y - first, listed_cells);
    __syncthreads();
    // Past the end, a run repeats the last cell: cells never written could hold NaN.
    STRATA_UNROLL_BY(4)
    for (uint32_t i = threadIdx.x; i < ceil_div(count, run_cells) * run_cells; i += attention_threads)
      block.keys[i] = with.keys.at(sequence, heads.kv_head, cells[first + min(i, count - 1)]);
    __syncthreads();
    own.add_cells(block, count, static_cast<int64_t>(with.values.offset_bytes - with.keys.offset_bytes));
  }
  own.join(block);
  store_heads(with, heads, block);
#endif
}

}  // namespace

bool attend_in_registers(Lowering& to, const Attention& with, dim3 blocks) {
  const uint32_t width = with.keys.head_width;
  if (!to.capacity().has_fragments || with.keys.type != STRATA_CACHE_INT8 || with.values.type != STRATA_CACHE_INT8 ||
      (width != 128 && width != 256)) {
    return false;
  }
  to.launch(width == 128 ? attend_to_runs<128> : attend_to_runs<256>, blocks, attention_threads, with);
  return true;
}

}  // namespace strata::gpu
