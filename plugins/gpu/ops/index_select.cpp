// `index_select`: scores every block for a batch of rows, then picks each row's best by radix selections.
#include "plugins/gpu/device/cache.hpp"
#include "plugins/gpu/device/tiles.hpp"
#include "plugins/gpu/lowering/ops.hpp"

namespace strata::gpu {
namespace {

constexpr uint32_t score_threads = 128;
constexpr uint32_t score_rows = 16;    // of a tile
constexpr uint32_t score_blocks = 64;  // of a tile
constexpr size_t score_shared_limit_bytes = size_t{48} << 10;
constexpr size_t scores_limit = size_t{16} << 20;  // in the workspace at once
constexpr uint32_t run_blocks = 16;

// A row has its blocks' scores, then the best of each run, and room to list runs.
__host__ __device__ constexpr uint32_t row_floats_for(uint32_t block_limit) {
  return block_limit + 2 * block_limit / run_blocks;
}

struct Selection {
  const float* query;  // [rows, heads, width]
  Plane keys;
  Sequences sequences;
  float* scores;     // [end_row - first_row, row_floats_for(block_limit)]
  uint32_t* blocks;  // [rows, budget]
  uint32_t heads;
  uint32_t block_cells;
  uint32_t block_limit;  // whole pairs of runs, which keeps rows aligned
  uint32_t budget;
  uint32_t first_row;
  uint32_t end_row;

  [[nodiscard]] STRATA_INLINE uint32_t complete_blocks(const strata_sequence& sequence, uint32_t row) const {
    return (position_of(sequence, row) + 1) / block_cells;
  }
  [[nodiscard]] STRATA_INLINE float* scores_of(uint32_t row) const {
    return scores + size_t{row - first_row} * row_floats_for(block_limit);
  }
};

// In F32, for any shape. Grid: (shares of the blocks, rows).
STRATA_KERNEL(score_threads, 1) score_exactly(const Selection with) {
  const uint32_t row = with.first_row + blockIdx.y;
  const strata_sequence sequence = with.sequences.of_row(row);
  const uint32_t count = with.complete_blocks(sequence, row);
  const uint32_t width = with.keys.head_width;
  if (count <= with.budget) return;
  for (uint32_t block = blockIdx.x * score_threads + threadIdx.x; block < count; block += gridDim.x * score_threads) {
    const Cell key = with.keys.at(sequence, 0, block);
    float score = 0;
    for (uint32_t head = 0; head < with.heads; ++head) {
      const float* query = with.query + (size_t{row} * with.heads + head) * width;
      float product = 0;
      for (uint32_t i = 0; i < width; ++i) product += query[i] * with.keys.read(key, i);
      score += fmaxf(product, 0.0F);
    }
    with.scores_of(row)[block] = score;
  }
}

// In F16 tiles. Grid: (shares of the blocks, tiles of rows, sequences).
// Shared: keys [score_blocks, width], then queries [heads, score_rows, width], each row padded by 16 bytes.
STRATA_KERNEL(score_threads, 1) score_in_tiles(const Selection with) {
  const strata_sequence sequence = with.sequences.list[blockIdx.z];
  const uint32_t tile_start = with.first_row + blockIdx.y * score_rows;
  const uint32_t first_row = max(tile_start, sequence.first_row);
  const uint32_t end_row = min(min(tile_start + score_rows, with.end_row), sequence.first_row + sequence.row_count);
  if (first_row >= end_row) return;
  const uint32_t count = with.complete_blocks(sequence, end_row - 1);
  if (count <= with.budget || blockIdx.x * score_blocks >= count) return;

  const uint32_t width = with.keys.head_width;
  const uint32_t stride_bytes = 2 * width + 16;
  uint8_t* keys = vendor::dynamic_shared();
  uint8_t* queries = keys + score_blocks * stride_bytes;
  STRATA_UNROLL_BY(4)
  for (uint32_t i = threadIdx.x; i < (end_row - first_row) * with.heads * width; i += score_threads) {
    const uint32_t head = i / width % with.heads;
    store(queries + (head * score_rows + i / width / with.heads) * stride_bytes + 2 * (i % width),
          to_f16(with.query[size_t{first_row} * with.heads * width + i]));
  }
  for (uint32_t first = blockIdx.x * score_blocks; first < count; first += gridDim.x * score_blocks) {
    __syncthreads();
    const uint8_t* key = with.keys.at(sequence, 0, min(first + threadIdx.x / 2, count - 1)).codes;
    for (uint32_t at = threadIdx.x % 2 * 16; at < 2 * width; at += 32) {
      tiles::start_copy<16>(keys + threadIdx.x / 2 * stride_bytes + at, key + at);
    }
    tiles::finish_copies();
    __syncthreads();

    float scores[2][4] = {};  // each warp takes two runs of 8 blocks
    for (uint32_t head = 0; head < with.heads; ++head) {
      float products[2][4] = {};
      for (uint32_t at = 0; at < 2 * width; at += 32) {
        tiles::TileA a;
        a.load(queries + head * score_rows * stride_bytes + at, stride_bytes);
        STRATA_UNROLL
        for (uint32_t run = 0; run < 2; ++run) {
          tiles::TileB b;
          b.load(keys + (warp_index() * 16 + run * 8) * stride_bytes + at, stride_bytes);
          tiles::multiply_f16(products[run], a, b);
        }
      }
      STRATA_UNROLL
      for (uint32_t i = 0; i < 8; ++i) scores[i / 4][i % 4] += fmaxf(products[i / 4][i % 4], 0.0F);
    }
    STRATA_UNROLL
    for (uint32_t i = 0; i < 8; ++i) {
      const uint32_t row = first_row + tile_row(i % 4);
      const uint32_t block = first + warp_index() * 16 + i / 4 * 8 + tile_column(i % 4);
      if (row < end_row && block < count) with.scores_of(row)[block] = scores[i / 4][i % 4];
    }
  }
}

// What a selection picks among: the first `count` keys, or as many in some runs of them.
struct Candidates {
  const uint32_t* keys;
  const uint32_t* runs;  // ascending, or null
  uint32_t count;

  [[nodiscard]] STRATA_INLINE uint32_t index(uint32_t i) const {
    return runs != nullptr ? runs[i / run_blocks] * run_blocks + i % run_blocks : i;
  }
  [[nodiscard]] STRATA_INLINE uint32_t key(uint32_t i) const { return keys[index(i)]; }
};

// The lowest score that is taken, and how many of the candidates with exactly that score are.
struct Cut {
  uint32_t key;
  uint32_t ties;
};

// Scores are not negative, so their bits sort as they do. Finds the cut a byte at a time, from the top.
STRATA_INLINE Cut find_cut(const Candidates& from, uint32_t budget) {
  __shared__ uint32_t histogram[256];
  __shared__ Cut found;
  Cut cut{0, budget};
  for (int shift = 24; shift >= 0; shift -= 8) {
    if (threadIdx.x < 256) histogram[threadIdx.x] = 0;
    __syncthreads();
    STRATA_UNROLL_BY(8)
    for (uint32_t i = threadIdx.x; i < from.count; i += blockDim.x) {
      const uint32_t key = from.key(i);
      if ((key ^ cut.key) >> shift >> 8 == 0) atomicAdd(&histogram[key >> shift & 255], 1U);
    }
    __syncthreads();
    if (warp_index() == 0) {
      // Lane i has the eight bins from 255 - 8 i downwards.
      const uint32_t top_bin = 255 - 8 * lane_index();
      uint32_t own = 0;
      for (uint32_t i = 0; i < 8; ++i) own += histogram[top_bin - i];
      uint32_t above = warp_sum_before(own);
      for (uint32_t i = 0; i < 8 && above < cut.ties; ++i) {
        const uint32_t in_bin = histogram[top_bin - i];
        if (above + in_bin >= cut.ties) found = {cut.key | (top_bin - i) << shift, cut.ties - above};
        above += in_bin;
      }
    }
    __syncthreads();
    cut = found;
  }
  return cut;
}

// The whole block lists the indices of the `budget` best. Each warp has its own stretch, which keeps them in order.
STRATA_INLINE void list_best(const Candidates& from, uint32_t budget, uint32_t* taken) {
  const Cut cut = find_cut(from, budget);
  const uint32_t stretch = ceil_div(from.count, blockDim.x) * warp_size;
  const auto for_each_of_stretch = [&](auto use) {
    constexpr uint32_t in_flight = 4;
    const uint32_t end = min((warp_index() + 1) * stretch, from.count);
    for (uint32_t first = warp_index() * stretch; first < end; first += in_flight * warp_size) {
      uint32_t keys[in_flight];
      STRATA_UNROLL
      for (uint32_t k = 0; k < in_flight; ++k) keys[k] = from.key(min(first + k * warp_size + lane_index(), end - 1));
      STRATA_UNROLL
      for (uint32_t k = 0, i = first + lane_index(); k < in_flight; ++k, i += warp_size) {
        const uint32_t are_above = vendor::ballot(i < end && keys[k] > cut.key);
        use(i, are_above, vendor::ballot(i < end && keys[k] == cut.key));
      }
    }
  };
  __shared__ uint2 of_warp[warp_size];
  uint2 seen{0, 0};  // candidates above the cut, and on it
  for_each_of_stretch([&](uint32_t /*i*/, uint32_t are_above, uint32_t are_tied) {
    seen = {seen.x + __popc(are_above), seen.y + __popc(are_tied)};
  });
  if (lane_index() == 0) of_warp[warp_index()] = seen;
  __syncthreads();
  seen = {0, 0};
  for (uint32_t warp = 0; warp < warp_index(); ++warp) seen = {seen.x + of_warp[warp].x, seen.y + of_warp[warp].y};
  const uint32_t own_bit = 1U << lane_index();
  for_each_of_stretch([&](uint32_t i, uint32_t are_above, uint32_t are_tied) {
    const uint32_t ties_before = seen.y + __popc(are_tied & (own_bit - 1));
    if ((are_above & own_bit) != 0 || ((are_tied & own_bit) != 0 && ties_before < cut.ties))
      taken[seen.x + __popc(are_above & (own_bit - 1)) + min(ties_before, cut.ties)] = from.index(i);
    seen = {seen.x + __popc(are_above), seen.y + __popc(are_tied)};
  });
}

// The whole block writes the best key of each run.
STRATA_INLINE void find_run_bests(const Candidates& blocks, uint32_t* bests) {
  STRATA_UNROLL_BY(2)
  for (uint32_t first = threadIdx.x * run_blocks; first < blocks.count; first += blockDim.x * run_blocks) {
    const auto [keys] = load_words<run_blocks, 16>(reinterpret_cast<const uint8_t*>(blocks.keys + first));
    uint32_t best = 0;
    STRATA_UNROLL
    for (uint32_t i = 0; i < run_blocks; ++i) best = max(best, first + i < blocks.count ? keys[i] : 0);
    bests[first / run_blocks] = best;
  }
}

// A block of threads for each row. A selection passes six times over its candidates, so a long row is narrowed first:
// its `budget` best blocks lie in the `budget` runs with the best maxima.
STRATA_KERNEL(1024, 1) select_blocks(const Selection with) {
  const uint32_t row = with.first_row + blockIdx.x;
  const uint32_t count = with.complete_blocks(with.sequences.of_row(row), row);
  uint32_t* taken = with.blocks + size_t{row} * with.budget;
  if (count <= with.budget) {
    for (uint32_t i = threadIdx.x; i < with.budget; i += blockDim.x) taken[i] = i < count ? i : ~0U;
    return;
  }
  auto* keys = reinterpret_cast<uint32_t*>(with.scores_of(row));
  Candidates blocks{keys, nullptr, count};
  if (const uint32_t run_count = ceil_div(count, run_blocks); run_count > 2 * with.budget) {
    uint32_t* bests = keys + with.block_limit;
    uint32_t* runs = bests + run_count;
    find_run_bests(blocks, bests);
    __syncthreads();
    list_best({bests, nullptr, run_count}, with.budget, runs);
    __syncthreads();
    const uint32_t last = with.budget - 1;
    blocks = {keys, runs, last * run_blocks + min(count - runs[last] * run_blocks, run_blocks)};
  }
  list_best(blocks, with.budget, taken);
}

}  // namespace

void lower(Lowering& to, const strata_op_index_select& op) {
  const uint32_t rows = to.value(op.query).rows;
  const uint32_t width = op.block_keys.head_width;
  const uint32_t block_limit =
      sdk::round_up(std::max(to.settings().position_limit / op.block_cells, 1U), 2 * run_blocks);
  const uint32_t row_floats = row_floats_for(block_limit);
  const uint32_t batch_rows = std::min(
      rows, static_cast<uint32_t>(std::clamp<size_t>(scores_limit / row_floats / score_rows, 1, 1024)) * score_rows);
  Selection with{.query = to.data(op.query),
                 .keys = Plane::of(op.block_keys, to.settings().page_cells / op.block_cells),
                 .sequences = to.sequences(),
                 // Not by batch_rows, so that the workspace never shrinks as the context grows.
                 .scores = to.scratch<float>(
                     std::min(size_t{rows} * row_floats, std::max(scores_limit, size_t{score_rows} * row_floats))),
                 .blocks = to.data<uint32_t>(op.blocks),
                 .heads = to.value(op.query).columns / width,
                 .block_cells = op.block_cells,
                 .block_limit = block_limit,
                 .budget = to.value(op.blocks).columns};
  const size_t shared_bytes = size_t{score_blocks + with.heads * score_rows} * (2 * width + 16);
  const bool has_tiles = !to.is_exact() && op.block_keys.type == STRATA_CACHE_F16 && width % 16 == 0 &&
                         shared_bytes <= score_shared_limit_bytes;
  for (; with.first_row < rows; with.first_row = with.end_row) {
    with.end_row = std::min(with.first_row + batch_rows, rows);
    const uint32_t batch = with.end_row - with.first_row;
    const uint32_t row_tiles = ceil_div(batch, score_rows);
    const uint32_t shares =
        std::min(ceil_div(block_limit, score_blocks), ceil_div(6 * to.multiprocessors(), row_tiles));
    if (has_tiles) {
      to.launch(score_in_tiles, {shares, row_tiles, to.sequences().count}, score_threads, with, shared_bytes);
    } else {
      to.launch(score_exactly, {shares, batch}, score_threads, with);
    }
    to.launch(select_blocks, {batch}, batch <= 2 * to.multiprocessors() ? 1024 : 256, with);
  }
}

}  // namespace strata::gpu
