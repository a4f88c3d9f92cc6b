// Matrix-vector products: a few lanes share each weight row, which is read once for up to four tokens.
#include "plugins/gpu/device/formats.hpp"
#include "plugins/gpu/products/products.hpp"

namespace strata::gpu {
namespace {

constexpr uint32_t by_rows_threads = 256;
constexpr uint32_t products_per_launch = 6;

struct RowProducts {
  struct Job {
    Product product;
    uint32_t first_block;
    uint32_t lane_shift;  // log2 of the lanes per row
  };
  Job jobs[products_per_launch];
  uint32_t job_count;
  Rows x;
  uint32_t tokens;
};

template <int Tokens>
STRATA_KERNEL(by_rows_threads, 4)
multiply_rows(const RowProducts with) {
  RowProducts::Job job = with.jobs[0];
  STRATA_UNROLL
  for (uint32_t i = 1; i < products_per_launch; ++i) {
    if (i < with.job_count && blockIdx.x >= with.jobs[i].first_block) job = with.jobs[i];
  }
  const Matrix& weight = job.product.weight;
  const uint32_t lanes = 1U << job.lane_shift;
  const uint32_t lane = threadIdx.x % lanes;
  const uint32_t row = ((blockIdx.x - job.first_block) * by_rows_threads + threadIdx.x) >> job.lane_shift;
  const uint8_t* weights = weight.data + size_t{min(row, weight.rows - 1)} * weight.row_bytes;
  prefetch_row(weights, weight.row_bytes, lane, lanes);

  const uint32_t first_token = blockIdx.y * Tokens;
  const uint32_t count = with.tokens - first_token;
  float sums[Tokens] = {};
  if (is_float_type(weight.type)) {
    add_float_dots(weight.type, weights, weight.width, lane, lanes, with.x.f32 + size_t{first_token} * weight.width,
                   count, sums);
  } else {
    uint32_t x_rows[Tokens];
    STRATA_UNROLL
    for (uint32_t t = 0; t < Tokens; ++t) x_rows[t] = first_token + t;
    add_quant_dots(weight.type, weights, lane, lanes, with.x, x_rows, count, sums);
  }
  STRATA_UNROLL
  for (uint32_t t = 0; t < Tokens; ++t) {
    const float sum = warp_sum(sums[t], lanes);
    if (lane == 0 && row < weight.rows && t < count) job.product.out[size_t{first_token + t} * weight.rows + row] = sum;
  }
}

// About five loads for each lane: enough to spread the reduction's cost, few enough to keep the chain short.
uint32_t lane_shift_for(const Matrix& weight) {
  const uint32_t loads = weight.width / (is_float_type(weight.type) ? 4 : group_size);
  uint32_t shift = 0;
  while (shift < 5 && loads > 5U << shift) ++shift;
  return shift;
}

}  // namespace

bool goes_by_rows(const Lowering& to, const Matrix& weight, uint32_t tokens) {
  constexpr uint32_t narrow_rows = 16;  // would leave a tile mostly empty
  const bool is_readable = is_float_type(weight.type) ? weight.width % 4 == 0 : !to.is_exact();
  return is_readable && (tokens <= window_rows_limit || weight.rows <= narrow_rows);
}

void multiply_by_rows(Lowering& to, std::span<const Product> products, const Rows& x, uint32_t tokens) {
  for (size_t first = 0; first < products.size(); first += products_per_launch) {
    RowProducts with{.x = x, .tokens = tokens};
    uint32_t blocks = 0;
    for (size_t i = first; i < products.size() && with.job_count < products_per_launch; ++i) {
      const uint32_t shift = lane_shift_for(products[i].weight);
      with.jobs[with.job_count++] = {products[i], blocks, shift};
      blocks += ceil_div(products[i].weight.rows, by_rows_threads >> shift);
    }
    if (tokens == 1) {
      to.launch(multiply_rows<1>, {blocks}, by_rows_threads, with);
    } else {
      to.launch(multiply_rows<4>, {blocks, ceil_div(tokens, 4)}, by_rows_threads, with);
    }
  }
}

}  // namespace strata::gpu
