// The kernel for every op whose elements are independent.
#pragma once

#include "plugins/gpu/lowering/lowering.hpp"

namespace strata::gpu {

inline constexpr uint32_t map_threads = 256;

template <class Element>
struct ElementMap {
  Element element;
  Rows out;
};

// Grid: (rows, blocks that share a row).
template <class Element>
STRATA_KERNEL(map_threads, 1)
map_rows(const ElementMap<Element> with) {
  STRATA_UNROLL_BY(4)
  for (uint32_t first = blockIdx.y * map_threads; first < with.out.width; first += gridDim.y * map_threads) {
    const uint32_t column = first + threadIdx.x;
    with.out.put(blockIdx.x, column, with.element(blockIdx.x, min(column, with.out.width - 1)));
  }
}

// out[row][column] = element(row, column), which whole warps call together.
template <class Element>
void map_elements(Lowering& to, uint32_t row_count, const Rows& out, const Element& element) {
  const uint32_t wanted_blocks = 16 * to.multiprocessors();
  const uint32_t blocks_per_row = std::min(ceil_div(out.width, map_threads), ceil_div(wanted_blocks, row_count));
  to.launch(map_rows<Element>, {row_count, blocks_per_row}, map_threads, ElementMap<Element>{element, out});
}

}  // namespace strata::gpu
