// Products with few tokens. A block takes a few weight rows, and its warps share their width.
#include "plugins/gpu/products/products.hpp"
#include "plugins/gpu/products/strips.hpp"

namespace strata::gpu {
namespace {

constexpr uint32_t products_per_launch = 6;
constexpr uint32_t float_rows = 4;  // of a block
constexpr uint32_t float_tokens = 4;

struct RowProducts {
  struct Job {
    Product product;
    StripCuts cuts;
  };
  Job jobs[products_per_launch];
  uint32_t first_blocks[products_per_launch];  // ~0 where there is no job
  Rows x;
  uint32_t tokens;
  uint32_t batch_tokens;
  uint32_t batches;
};

__host__ __device__ constexpr uint32_t rows_per_block(strata_type type) {
  return is_float_type(type) ? float_rows : strip_rows;
}

// This warp's part of the products of float weights. x is the batch's first token.
template <class Format>
STRATA_INLINE void multiply_floats(const Matrix& weight, const Strip& strip, const float* x, uint32_t tokens,
                                   StripSums& out) {
  const auto row_at = [&](uint32_t r) { return strip.first_row + min(r, strip.row_count - 1) * weight.row_bytes; };
  prefetch_bytes(strip.first_row, strip.row_count * weight.row_bytes, threadIdx.x, blockDim.x);
  STRATA_UNROLL_BY(1)
  for (uint32_t first = 0; first < tokens; first += float_tokens) {
    float sums[float_rows * float_tokens] = {};
    STRATA_UNROLL_BY(1)
    for (uint32_t quad = threadIdx.x; quad < weight.width / 4; quad += blockDim.x) {
      FloatColumns<Format, float_rows> columns;
      columns.fetch(row_at, quad);
      float4 inputs[float_tokens];
      STRATA_UNROLL
      for (uint32_t t = 0; t < float_tokens; ++t)
        inputs[t] = load<float4>(x + (min(first + t, tokens - 1) * weight.width + 4 * quad));
      columns.add_dots(inputs, sums);
    }
    scatter_sums<warp_size>(sums,
                            [&](uint32_t i, float sum) { out[first + i % float_tokens][i / float_tokens] = sum; });
  }
}

// A block for each strip and batch of tokens. A strip's batches are adjacent, so its weights are still cached.
STRATA_KERNEL(strip_warps* warp_size, 4) multiply_rows(const RowProducts with) {
  __shared__ StripSums of_warp[strip_warps];
  const uint32_t block = blockIdx.x / with.batches;
  uint32_t index = 0;
  STRATA_UNROLL
  for (uint32_t i = 1; i < products_per_launch; ++i) index += block >= with.first_blocks[i] ? 1 : 0;
  const RowProducts::Job job = with.jobs[index];
  const Matrix& weight = job.product.weight;
  const uint32_t first_row = (block - with.first_blocks[index]) * rows_per_block(weight.type);
  const Strip strip{weight.data + size_t{first_row} * weight.row_bytes,
                    min(weight.rows - first_row, rows_per_block(weight.type)), warp_index()};
  const uint32_t first_token = blockIdx.x % with.batches * with.batch_tokens;
  const uint32_t tokens = min(with.tokens - first_token, with.batch_tokens);

  if (is_float_type(weight.type)) {
    visit_float_format(weight.type, [&](auto format) {
      multiply_floats<decltype(format)>(weight, strip, with.x.f32 + size_t{first_token} * weight.width, tokens,
                                        of_warp[warp_index()]);
    });
  } else {
    multiply_strip(
        weight, job.cuts, strip, with.x, [&](uint32_t t) { return first_token + t; }, tokens, of_warp[warp_index()]);
  }
  __syncthreads();
  STRATA_UNROLL_BY(1)
  for (uint32_t i = threadIdx.x; i < tokens * strip_rows; i += blockDim.x) {
    const uint32_t t = i / strip_rows;
    const uint32_t row = i % strip_rows;
    if (row >= strip.row_count) continue;
    float sum = 0;
    STRATA_UNROLL_BY(1)
    for (uint32_t warp = 0; warp < warp_count(); ++warp) sum += of_warp[warp][t][row];
    job.product.out[size_t{first_token + t} * weight.rows + first_row + row] = sum;
  }
}

}  // namespace

bool goes_by_rows(const Lowering& to, const Matrix& weight, uint32_t tokens) {
  if (is_float_type(weight.type) ? weight.width % 4 != 0 : to.is_exact() || strip_batch_tokens(weight) == 0)
    return false;
  // Narrow weights would leave a tile mostly empty.
  return tokens <= (is_float_type(weight.type) ? 1 : 2) * window_rows_limit || weight.rows <= strip_rows;
}

void multiply_by_rows(Lowering& to, std::span<const Product> products, const Rows& x, uint32_t tokens) {
  const uint32_t groups = ceil_div(x.width, group_size);
  const uint32_t warps = ceil_div(groups, whole_blocks(ceil_div(groups, strip_warps)));
  uint32_t batch_tokens = strip_tokens;
  for (const Product& product : products) {
    if (is_float_type(product.weight.type)) continue;
    batch_tokens = std::min(batch_tokens, strip_batch_tokens(product.weight, to.device().block_shared_bytes));
  }
  for (size_t first = 0; first < products.size(); first += products_per_launch) {
    RowProducts with{.x = x, .tokens = tokens, .batch_tokens = batch_tokens, .batches = ceil_div(tokens, batch_tokens)};
    const auto part = products.subspan(first, std::min<size_t>(products.size() - first, products_per_launch));
    // Float products come first: they are small and slow, and would otherwise be the launch's tail.
    std::vector<Product> ordered(part.begin(), part.end());
    std::stable_partition(ordered.begin(), ordered.end(),
                          [](const Product& p) { return is_float_type(p.weight.type); });
    std::fill_n(with.first_blocks, products_per_launch, ~0U);
    uint32_t blocks = 0;
    for (size_t i = 0; i < ordered.size(); ++i) {
      with.first_blocks[i] = blocks;
      blocks += ceil_div(ordered[i].weight.rows, rows_per_block(ordered[i].weight.type));
    }
    const size_t budget_bytes = strip_shared_budget(to, blocks * with.batches);
    size_t shared_bytes = 0;
    for (size_t i = 0; i < ordered.size(); ++i) {
      with.jobs[i].product = ordered[i];
      if (is_float_type(ordered[i].weight.type)) continue;
      with.jobs[i].cuts = StripCuts::of(ordered[i].weight, warps, warps, std::min(tokens, batch_tokens), budget_bytes);
      shared_bytes = std::max<size_t>(shared_bytes, with.jobs[i].cuts.shared_bytes);
    }
    to.launch(multiply_rows, {blocks * with.batches}, warps * warp_size, with, shared_bytes);
  }
}

}  // namespace strata::gpu
