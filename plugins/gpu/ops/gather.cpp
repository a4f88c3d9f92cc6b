// `gather`: decodes rows of a table in any format.
#include "plugins/gpu/device/formats.hpp"
#include "plugins/gpu/lowering/ops.hpp"

namespace strata::gpu {
namespace {

constexpr uint32_t gather_threads = 256;
constexpr uint32_t gather_groups = 32;  // of a block

struct Gather {
  Matrix table;
  const uint32_t* indices;
  Rows out;
  float scale;
};

// Grid: (rows, shares of the table's width).
STRATA_KERNEL(gather_threads, 1) gather_rows(const Gather with) {
  __shared__ float decoded[gather_groups][group_size + 1];
  const Matrix& table = with.table;
  const uint32_t index = with.indices != nullptr ? min(with.indices[blockIdx.x], table.rows - 1) : blockIdx.x;
  const uint32_t first_group = blockIdx.y * gather_groups;
  const uint32_t groups = min(ceil_div(table.width, group_size) - first_group, gather_groups);
  if (threadIdx.x < groups) {
    decode_to_floats(table.type, table.data + size_t{index} * table.row_bytes, table.width, first_group + threadIdx.x,
                     decoded[threadIdx.x]);
  }
  __syncthreads();
  for (uint32_t group = warp_index(); group < groups; group += warp_count()) {
    const uint32_t column = (first_group + group) * group_size + lane_index();
    for (uint32_t copy = 0; copy < with.out.width; copy += table.width) {
      with.out.put(blockIdx.x, copy + column, with.scale * decoded[group][lane_index()], column < table.width);
    }
  }
}

}  // namespace

void lower(Lowering& to, const strata_op_gather& op) {
  const Matrix table = to.matrix(op.table);
  to.launch(gather_rows, {to.value(op.out).rows, ceil_div(table.width, gather_groups * group_size)}, gather_threads,
            Gather{table, to.data<uint32_t>(op.indices), to.output(op.out, table.width % group_size == 0), op.scale});
}

}  // namespace strata::gpu
