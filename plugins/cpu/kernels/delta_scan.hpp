// The gated delta rule for one head.
//
// A column of the state, which belongs to one value, never meets another. So the scan lays panel_width columns
// across the lanes and takes them through many rows while they stay in the nearest cache.
#pragma once

#include "plugins/cpu/kernels/elementwise.hpp"
#include "plugins/cpu/kernels/float_products.hpp"

namespace strata::cpu::STRATA_ISA {

constexpr size_t scan_chunk_rows = 16;

struct ScanScratch {
  float panels[widest_delta_head * widest_delta_head];
  float queries[scan_chunk_rows * widest_delta_head];  // normalised
  float keys[scan_chunk_rows * widest_delta_head];
  float decays[scan_chunk_rows];
  float strengths[scan_chunk_rows];
};
static_assert(sizeof(ScanScratch) <= thread_scratch_bytes);

inline float* state_panel(ScanScratch& scratch, size_t width, size_t first_value) {
  return scratch.panels + first_value * ((width + lanes - 1) / lanes * lanes);
}

inline void load_state(const HeadScan& scan, size_t first_value, float* panel) {
  const size_t width = scan.width;
  if (scan.state_in == nullptr) {
    std::memset(panel, 0, (width + lanes - 1) / lanes * lanes * panel_width * sizeof(float));
    return;
  }
  pack_float_panel(
      width, panel, [&](size_t n, size_t first, size_t count) __attribute__((always_inline)) {
        const float* from = scan.state_in + smaller(first_value + n, width - 1) * width + first;
        prefetch(from, lanes * width * sizeof(float));
        return load(from, count);
      });
}

inline void store_state(const HeadScan& scan, size_t first_value, const float* panel) {
  for (size_t side = 0; side < panel_width && first_value + side < scan.width; side += lanes) {
    for (size_t key = 0; key < scan.width; key += lanes) {
      Floats square[lanes];
      for (size_t i = 0; i < lanes; ++i) square[i] = load(panel + (key + i) * panel_width + side);
      transpose(square);
      for (size_t n = 0; n < smaller(lanes, scan.width - first_value - side); ++n) {
        store(scan.state_out + (first_value + side + n) * scan.width + key, square[n], scan.width - key);
      }
    }
  }
}

inline void prepare_rows(const HeadScan& scan, size_t first_row, size_t rows, ScanScratch& scratch) {
  const size_t width = scan.width;
  const auto l2_norm = [&](const float* x, float factor, float* out) {
    scale_by(factor / __builtin_sqrtf(sum_of_squares(x, width) + scan.epsilon), x, width, out);
  };
  for (size_t i = 0; i < rows; ++i) {
    const size_t t = first_row + i;
    l2_norm(scan.query + t * scan.qkv_stride, 1 / __builtin_sqrtf(static_cast<float>(width)),
            scratch.queries + i * width);
    l2_norm(scan.key + t * scan.qkv_stride, 1, scratch.keys + i * width);
    const float step = scan.alpha[t * scan.alpha_stride] + scan.alpha_bias;
    scratch.decays[i] = __builtin_expf(scan.decay_rate * (step > 20 ? step : __builtin_log1pf(__builtin_expf(step))));
    scratch.strengths[i] = 1 / (1 + __builtin_expf(-scan.beta[t * scan.alpha_stride]));
    if (scan.journal_key != nullptr) {
      std::memcpy(scan.journal_key + t * scan.journal_stride, scratch.keys + i * width, width * sizeof(float));
    }
    if (scan.journal_decay != nullptr) scan.journal_decay[t * scan.journal_stride] = scratch.decays[i];
  }
}

// One pass over the panel for each row updates it, reads it with the query, and reads it with the next key.
inline void scan_panel(const HeadScan& scan, size_t first_row, size_t rows, size_t first_value, ScanScratch& scratch) {
  const size_t width = scan.width;
  float* panel = state_panel(scratch, width, first_value);
  const size_t counts[2]{width - first_value, width - smaller(width, first_value + lanes)};
  Floats recalled[2]{};
  for (size_t k = 0; k < width; ++k) {
    for (size_t s = 0; s < 2; ++s) recalled[s] += load(panel + k * panel_width + s * lanes) * scratch.keys[k];
  }
  for (size_t i = 0; i < rows; ++i) {
    const size_t t = first_row + i;
    const float decay = scratch.decays[i];
    const float* query = scratch.queries + i * width;
    const float* key = scratch.keys + i * width;
    const float* next_key = i + 1 < rows ? key + width : key;
    Floats delta[2];
    Floats read[2]{};
    for (size_t s = 0; s < 2; ++s) {
      const size_t at = first_value + s * lanes;
      delta[s] = scratch.strengths[i] * (load(scan.value + t * scan.qkv_stride + at, counts[s]) - decay * recalled[s]);
      recalled[s] = Floats{};
      if (scan.journal_delta != nullptr) store(scan.journal_delta + t * scan.journal_stride + at, delta[s], counts[s]);
    }
    // The next chunk's inputs lie far apart.
    const size_t ahead_bytes = ((t + scan_chunk_rows) * scan.qkv_stride + first_value) * sizeof(float);
    for (size_t line = 0; line < 2 * sizeof(Floats); line += cache_line_bytes) {
      prefetch(scan.query, ahead_bytes + line);
      prefetch(scan.key, ahead_bytes + line);
      prefetch(scan.value, ahead_bytes + line);
      prefetch(scan.gate, (t * scan.out_stride + first_value) * sizeof(float) + line);
    }
#pragma GCC unroll 2
    for (size_t k = 0; k < width; ++k) {
      const Floats factors[3]{splat(key[k]), splat(query[k]), splat(next_key[k])};
      for (size_t s = 0; s < 2; ++s) {
        const Floats state = decay * load(panel + k * panel_width + s * lanes) + factors[0] * delta[s];
        store(panel + k * panel_width + s * lanes, state);
        read[s] += state * factors[1];
        recalled[s] += state * factors[2];
      }
    }
    for (size_t s = 0; s < 2; ++s) store(scan.out + t * scan.out_stride + first_value + s * lanes, read[s], counts[s]);
  }
}

inline void scan_head(const HeadScan& scan, void* memory) {
  [[maybe_unused]] const FlushTinyResults flush;
  auto& scratch = *static_cast<ScanScratch*>(memory);
  for (size_t first_row = 0; first_row < scan.rows; first_row += scan_chunk_rows) {
    const size_t rows = smaller(scan_chunk_rows, scan.rows - first_row);
    prepare_rows(scan, first_row, rows, scratch);
    for (size_t value = 0; value < scan.width; value += panel_width) {
      float* panel = state_panel(scratch, scan.width, value);
      if (first_row == 0) load_state(scan, value, panel);
      scan_panel(scan, first_row, rows, value, scratch);
      if (first_row + rows == scan.rows && scan.state_out != nullptr) store_state(scan, value, panel);
    }
    for (size_t t = first_row; t < first_row + rows; ++t) {
      float* out = scan.out + t * scan.out_stride;
      rms_norm(out, scan.norm, scan.epsilon, scan.width, out);
      (scan.is_silu ? silu_gate : sigmoid_gate)(scan.gate + t * scan.out_stride, out, scan.width, out);
    }
  }
}

}  // namespace strata::cpu::STRATA_ISA
