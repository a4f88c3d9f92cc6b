// All kernels of one instruction set. Its source file includes this last.
#pragma once

#include "plugins/cpu/kernels/attention.hpp"
#include "plugins/cpu/kernels/delta_scan.hpp"
#include "plugins/cpu/kernels/elementwise.hpp"
#include "plugins/cpu/kernels/products.hpp"

namespace strata::cpu::STRATA_ISA {

// NOLINTNEXTLINE(misc-definitions-in-headers): each instruction set includes it once, in its own namespace.
const Kernels kernels{.round_row = round_row,
                      .multiply = multiply,
                      .rms_norm = rms_norm,
                      .scale_by = scale_by,
                      .combine = combine,
                      .silu = scaled_silu,
                      .silu_gate = silu_gate,
                      .sigmoid_gate = sigmoid_gate,
                      .mix_streams = mix_streams,
                      .convolve = convolve,
                      .largest = largest,
                      .sum_of_exponentials = sum_of_exponentials,
                      .scan_head = scan_head,
                      .attend = attend,
                      .score_blocks = score_blocks};

}  // namespace strata::cpu::STRATA_ISA
