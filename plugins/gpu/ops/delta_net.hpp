// The part of `delta_scan` that `causal_conv` can be fused into.
#pragma once

#include "plugins/gpu/lowering/lowering.hpp"

namespace strata::gpu {

// Runs the scan on the convolution's results without storing them, and keeps its history.
void scan_convolved(Lowering& to, const strata_op_delta_scan& op, const Convolution& convolution);

}  // namespace strata::gpu
