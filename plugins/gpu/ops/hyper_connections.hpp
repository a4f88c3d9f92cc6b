// What the three ways of running `hc_read` share.
#pragma once

#include "plugins/gpu/device/streams.hpp"
#include "plugins/gpu/device/words.hpp"
#include "plugins/gpu/lowering/lowering.hpp"

namespace strata::gpu {

// The streams that a read sees: as they are, or with a fused `hc_write` still to be applied and stored.
struct StreamSource {
  const float* streams;  // [tokens, count, width]
  const float* y;        // [tokens, width]; null without a write
  const float* gates;    // [tokens, count]
  float* written;        // [tokens, count, width]
  uint32_t count;
  uint32_t width;

  // One column of a stream as a float, or four as a float4.
  template <class Floats>
  [[nodiscard]] STRATA_INLINE Floats at(uint32_t token, uint32_t stream, uint32_t column) const {
    const size_t index = size_t{token} * count + stream;
    // Without a write it adds 0 times itself: a branch would keep the loads of several tokens from overlapping.
    const float* own = streams + index * width + column;
    const bool writes = y != nullptr;
    const float gate = *(writes ? gates + index : own);
    return add_scaled(load<Floats>(own), writes ? gate : 0.0F,
                      load<Floats>(writes ? y + size_t{token} * width + column : own));
  }

  // One of the callers of `at` passes its result on to this.
  template <class Floats>
  STRATA_INLINE void keep(uint32_t token, uint32_t stream, uint32_t column, Floats values) const {
    if (y != nullptr) store(written + (size_t{token} * count + stream) * width + column, values);
  }

 private:
  STRATA_INLINE static float add_scaled(float a, float scale, float b) { return fmaf(scale, b, a); }
  STRATA_INLINE static float4 add_scaled(float4 a, float scale, float4 b) {
    return {fmaf(scale, b.x, a.x), fmaf(scale, b.y, a.y), fmaf(scale, b.z, a.z), fmaf(scale, b.w, a.w)};
  }
};

// A projection of all streams, left as partial sums: [tokens, splits, stride].
struct Projection {
  const float* sums;
  uint32_t splits;
  uint32_t stride;
  float inverse_count;  // 1 / C

  [[nodiscard]] STRATA_INLINE float at(uint32_t token, uint32_t index) const {
    float sum = 0;
    STRATA_UNROLL_BY(4)
    for (uint32_t split = 0; split < splits; ++split) sum += sums[(size_t{token} * splits + split) * stride + index];
    return sum * inverse_count;
  }
};

struct StreamRead {
  StreamSource source;
  StreamMix mix;
  float* inverse_rms;  // what mix.inverse_rms reads
  Matrix down;
  Matrix inject;  // may have no rows
  Matrix up;
  Rows out;
  float* gates;
  uint32_t tokens;
  float epsilon;
};

// For a prompt: writes `normed`, and returns the projection by `inject`.
bool can_normalise_and_inject(const StreamRead& read);
Projection normalise_and_inject(Lowering& to, const StreamRead& read, const Rows& normed);

// Two launches each, for a decode step. False, with nothing launched, for other shapes and formats.
bool read_streams_with_q8(Lowering& to, const StreamRead& read);
bool read_streams_of_step(Lowering& to, const StreamRead& read);

}  // namespace strata::gpu
