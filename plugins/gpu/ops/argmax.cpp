// `argmax`: many blocks each take a share of a row, since one alone reads too slowly; a warp then joins them.
#include "plugins/gpu/lowering/ops.hpp"

namespace strata::gpu {
namespace {

constexpr uint32_t argmax_threads = 512;

struct Peak {
  uint32_t key;  // sort_key of the largest value; 0 for an empty share
  uint32_t index;
  float mass;  // the sum of e^(x - largest)
};

struct Argmax {
  const float* x;
  Peak* peaks;  // [rows, warp_size]
  uint32_t* index;
  float* probability;
  uint32_t width;
};

STRATA_INLINE float value_of_peak(uint32_t key) {
  return key <= 1 ? lowest_score : fmaxf(from_sort_key(key), lowest_score);
}

// Grid: (rows, warp_size shares).
STRATA_KERNEL(argmax_threads, 1) find_peaks(const Argmax with) {
  const float* x = with.x + size_t{blockIdx.x} * with.width;
  const uint32_t first = blockIdx.y * argmax_threads + threadIdx.x;
  constexpr uint32_t stride = warp_size * argmax_threads;
  Peak own{0, 0, 0};
  STRATA_UNROLL_BY(8)
  for (uint32_t i = first; i < with.width; i += stride) {
    const uint32_t key = sort_key(x[i]);
    if (key > own.key) own = {key, i, 0};
  }
  const uint32_t key = block_max(own.key);
  const uint32_t index = ~block_max(own.key == key ? ~own.index : 0);
  STRATA_UNROLL_BY(8)
  for (uint32_t i = first; i < with.width; i += stride) own.mass += expf(x[i] - value_of_peak(key));
  const float mass = block_sum(own.mass);
  if (threadIdx.x == 0) with.peaks[blockIdx.x * warp_size + blockIdx.y] = {key, index, mass};
}

STRATA_KERNEL(warp_size, 1) join_peaks(const Argmax with) {
  const Peak own = with.peaks[blockIdx.x * warp_size + lane_index()];
  const uint32_t key = warp_max(own.key);
  const uint32_t index = warp_min(own.key == key ? own.index : ~0U);
  const float mass = warp_sum(own.mass * expf(value_of_peak(own.key) - value_of_peak(key)));
  if (lane_index() != 0) return;
  with.index[blockIdx.x] = index;
  if (with.probability != nullptr) with.probability[blockIdx.x] = 1.0F / mass;
}

}  // namespace

void lower(Lowering& to, const strata_op_argmax& op) {
  const strata_value& x = to.value(op.x);
  const Argmax with{to.data(op.x), to.scratch<Peak>(size_t{x.rows} * warp_size), to.data<uint32_t>(op.index),
                    to.data(op.probability), x.columns};
  to.launch(find_peaks, {x.rows, warp_size}, argmax_threads, with);
  to.launch(join_peaks, {x.rows}, warp_size, with);
}

}  // namespace strata::gpu
