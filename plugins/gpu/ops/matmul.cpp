// `matmul`: gathers the products that share an input, and sends each by rows or in tiles.
#include "plugins/gpu/lowering/ops.hpp"
#include "plugins/gpu/products/products.hpp"

namespace strata::gpu {

Form input_form(const Lowering& to, const Matrix& weight, uint32_t tokens) {
  if (!goes_by_rows(to, weight, tokens)) return tiled_input_form(to, weight);
  return sdk::is_quantised(weight.type) ? Form::quantised : Form::plain;
}

void multiply(Lowering& to, std::span<const Product> products, const Rows& x, uint32_t tokens) {
  std::vector<Product> by_rows;
  for (const Product& product : products) {
    if (goes_by_rows(to, product.weight, tokens)) {
      by_rows.push_back(product);
    } else {
      multiply_in_tiles(to, {.job = TileJob::dense,
                             .weight = product.weight,
                             .x = x,
                             .out = {.f32 = product.out, .width = product.weight.rows},
                             .tokens = tokens});
    }
  }
  multiply_by_rows(to, by_rows, x, tokens);
}

void lower(Lowering& to, const strata_op_matmul& op) {
  // The runs of a row are adjacent, so each is simply a token of its own.
  const uint32_t width = to.value(op.weight).columns;
  const uint32_t tokens = to.value(op.x).rows * (to.value(op.x).columns / width);
  std::vector<Product> products;
  Rows x{};
  for (const strata_op_matmul* fused = &op;; to.fuse_next()) {
    products.push_back({to.matrix(fused->weight), to.data(fused->out)});
    x = to.input(op.x, input_form(to, products.back().weight, tokens), x);
    fused = to.next<strata_op_matmul>();
    if (fused == nullptr || fused->x != op.x || to.is_temporary(fused->weight) ||
        to.value(fused->weight).columns != width) {
      break;
    }
  }
  x.width = width;
  multiply(to, products, x, tokens);
}

}  // namespace strata::gpu
