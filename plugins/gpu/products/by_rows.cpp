// Products with few tokens: a block takes a few weight rows. Several products of one input share a launch.
#include "plugins/gpu/products/products.hpp"
#include "plugins/gpu/products/row_pairs.hpp"

namespace strata::gpu {
namespace {

constexpr uint32_t products_per_launch = 6;
constexpr uint32_t float_rows = 4;  // of a block
constexpr uint32_t float_tokens = 4;

struct RowProducts {
  Product products[products_per_launch];
  uint32_t first_blocks[products_per_launch];  // ~0 where there is no product
  Rows x;
  uint32_t lane_shift;  // log2 of the lanes that share a pair of quantised rows
  uint32_t tokens;
  uint32_t batch_tokens;
  uint32_t batches;

  [[nodiscard]] __host__ __device__ uint32_t rows_per_block(const Matrix& weight) const {
    return is_float_type(weight.type) ? float_rows : 2 * pair_threads >> lane_shift;
  }
};

// A block's part of a product.
struct RowBlock {
  Matrix weight;  // the rows from its first on
  float* out;     // at its first token and row
  uint32_t out_width;
  uint32_t tokens;

  [[nodiscard]] STRATA_INLINE const uint8_t* row_at(uint32_t row) const {
    return weight.data + min(row, weight.rows - 1) * weight.row_bytes;
  }
  STRATA_INLINE void put(uint32_t token, uint32_t row, float sum) const {
    if (row < weight.rows && token < tokens) out[token * out_width + row] = sum;
  }
};

// All threads share the width of float_rows rows. x is the block's first token.
template <class Format>
STRATA_INLINE void multiply_floats(const RowBlock& block, const float* x) {
  constexpr uint32_t sum_count = float_rows * float_tokens;
  __shared__ float of_warp[pair_tokens / float_tokens][pair_threads / warp_size][sum_count];
  const uint32_t width = block.weight.width;
  STRATA_UNROLL_BY(1)
  for (uint32_t first = 0; first < block.tokens; first += float_tokens) {
    float sums[sum_count] = {};
    STRATA_UNROLL_BY(1)
    for (uint32_t quad = threadIdx.x; quad < width / 4; quad += pair_threads) {
      FloatColumns<Format, float_rows> columns;
      columns.fetch([&](uint32_t row) { return block.row_at(row); }, quad);
      float4 inputs[float_tokens];
      STRATA_UNROLL
      for (uint32_t t = 0; t < float_tokens; ++t)
        inputs[t] = load<float4>(x + (min(first + t, block.tokens - 1) * width + 4 * quad));
      columns.add_dots(inputs, sums);
    }
    auto& batch = of_warp[first / float_tokens];
    scatter_sums<warp_size>(sums, [&](uint32_t i, float sum) { batch[warp_index()][i] = sum; });
    __syncthreads();
    if (threadIdx.x >= sum_count) continue;
    float sum = 0;
    for (const auto& own : batch) sum += own[threadIdx.x];
    block.put(first + threadIdx.x % float_tokens, threadIdx.x / float_tokens, sum);
  }
}

// A block for each run of rows and batch of tokens. A run's batches are adjacent, so its weights are still cached.
STRATA_KERNEL(pair_threads, 4) multiply_rows(const RowProducts with) {
  const uint32_t run = blockIdx.x / with.batches;
  uint32_t index = 0;
  STRATA_UNROLL
  for (uint32_t i = 1; i < products_per_launch; ++i) index += run >= with.first_blocks[i] ? 1 : 0;
  const Product product = with.products[index];
  const Matrix& weight = product.weight;
  const uint32_t first_row = (run - with.first_blocks[index]) * with.rows_per_block(weight);
  const uint32_t first_token = blockIdx.x % with.batches * with.batch_tokens;
  const RowBlock block{{weight.data + size_t{first_row} * weight.row_bytes, weight.type, weight.rows - first_row,
                        weight.width, weight.row_bytes},
                       product.out + size_t{first_token} * weight.rows + first_row,
                       weight.rows,
                       min(with.tokens - first_token, with.batch_tokens)};
  if (is_float_type(weight.type)) {
    prefetch_bytes(block.weight.data, min(block.weight.rows, float_rows) * weight.row_bytes, threadIdx.x, pair_threads);
    return visit_float_format(weight.type, [&](auto format) {
      multiply_floats<decltype(format)>(block, with.x.f32 + size_t{first_token} * weight.width);
    });
  }
  const uint32_t row = 2 * (threadIdx.x >> with.lane_shift);
  multiply_pair(
      weight, {block.row_at(row), block.row_at(row + 1)}, 1U << with.lane_shift, with.x,
      [&](uint32_t t) { return first_token + t; }, block.tokens,
      [&](uint32_t t, float first, float second) {
        block.put(t, row, first);
        block.put(t, row + 1, second);
      });
}

// About five groups for each lane spread the cost of the sums. Few rows get more lanes, for a shorter wait.
uint32_t lane_shift_for(const Lowering& to, std::span<const Product> products, uint32_t groups) {
  size_t rows = 0;
  for (const Product& product : products) rows += is_float_type(product.weight.type) ? 0 : product.weight.rows;
  const auto leaves_device_idle = [&](uint32_t shift) {
    return rows << shift < size_t{2} * pair_threads * to.multiprocessors();
  };
  uint32_t shift = 0;
  while (shift < 5 && (groups > 5U << shift || (groups > 1U << shift && leaves_device_idle(shift)))) ++shift;
  return shift;
}

}  // namespace

bool goes_by_rows(const Lowering& to, const Matrix& weight, uint32_t tokens) {
  const bool is_narrow = weight.rows <= 16;  // would leave a tile mostly empty
  if (is_float_type(weight.type)) return weight.width % 4 == 0 && (tokens <= window_rows_limit || is_narrow);
  return !to.is_exact() && StagedTokens{weight.width / group_size}.room() != 0 &&
         (tokens <= 2 * window_rows_limit || is_narrow);
}

void multiply_by_rows(Lowering& to, std::span<const Product> products, const Rows& x, uint32_t tokens) {
  const auto is_float = [](const Product& product) { return is_float_type(product.weight.type); };
  const StagedTokens staged{ceil_div(x.width, group_size)};
  for (size_t first = 0; first < products.size(); first += products_per_launch) {
    const auto part = products.subspan(first, std::min<size_t>(products.size() - first, products_per_launch));
    const bool stages = !std::all_of(part.begin(), part.end(), is_float);
    RowProducts with{.x = x, .lane_shift = lane_shift_for(to, part, staged.groups), .tokens = tokens};
    with.batches = ceil_div(tokens, stages ? staged.room() : pair_tokens);
    with.batch_tokens = ceil_div(tokens, with.batches);
    // Float products come first: they are small and slow, and would otherwise be the launch's tail.
    std::stable_partition(with.products, std::copy(part.begin(), part.end(), with.products), is_float);
    std::fill_n(with.first_blocks, products_per_launch, ~0U);
    uint32_t blocks = 0;
    for (size_t i = 0; i < part.size(); ++i) {
      with.first_blocks[i] = blocks;
      blocks += ceil_div(with.products[i].weight.rows, with.rows_per_block(with.products[i].weight));
    }
    to.launch(multiply_rows, {blocks * with.batches}, pair_threads, with,
              stages ? with.batch_tokens * staged.token_bytes() : 0);
  }
}

}  // namespace strata::gpu
