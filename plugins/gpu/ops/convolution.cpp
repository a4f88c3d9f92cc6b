// `causal_conv`, and the rings that it and the indexer keep.
#include "plugins/gpu/lowering/ops.hpp"
#include "plugins/gpu/ops/delta_net.hpp"
#include "plugins/gpu/ops/elementwise.hpp"

namespace strata::gpu {
namespace {

constexpr uint32_t ring_threads = 256;

struct Convolved {
  Convolution convolution;
  Sequences sequences;
  STRATA_INLINE float operator()(uint32_t row, uint32_t column) const {
    return convolution.at(sequences.of_row(row), row, column);
  }
};

struct KeptHistory {
  History history;
  Sequences sequences;
};

// Grid: (blocks of columns, rows counted from a sequence's end, sequences).
STRATA_KERNEL(ring_threads, 1) keep_last_rows(const KeptHistory with) {
  const strata_sequence sequence = with.sequences.list[blockIdx.z];
  const uint32_t column = blockIdx.x * ring_threads + threadIdx.x;
  if (blockIdx.y >= sequence.row_count || column >= with.history.width) return;
  with.history.keep(sequence, sequence.first_row + sequence.row_count - 1 - blockIdx.y, column);
}

}  // namespace

void keep_history(Lowering& to, const History& history, uint32_t row_count) {
  to.launch(keep_last_rows,
            {ceil_div(history.width, ring_threads), std::min(row_count, history.ring_rows), to.sequences().count},
            ring_threads, KeptHistory{history, to.sequences()});
}

void lower(Lowering& to, const strata_op_causal_conv& op) {
  const strata_value& x = to.value(op.x);
  const Convolution convolution{{to.data(op.x), op.ring_offset_bytes, op.ring_rows, x.columns},
                                to.data(op.taps),
                                to.value(op.taps).columns,
                                op.dilation};
  const auto* scan = to.next<strata_op_delta_scan>();
  if (scan != nullptr && scan->qkv == op.out && to.only_reader<strata_op_delta_scan>(op.out) == scan) {
    to.fuse_next();
    return scan_convolved(to, *scan, convolution);
  }
  map_elements(to, x.rows, to.output(op.out), Convolved{convolution, to.sequences()});
  keep_history(to, convolution.input, x.rows);
}

}  // namespace strata::gpu
