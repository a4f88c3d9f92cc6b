// How experts are named, and where they lie in the model's files.
#pragma once

#include <strata/types.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>

namespace strata::experts {

// layer * experts_per_layer + index, counting only layers that have experts.
using ExpertId = uint32_t;

enum class Tier : uint8_t { vram, ram, file };

// Adjacent expert layers, which a program passes in order.
struct LayerRange {
  uint32_t first = 0;
  uint32_t count = 0;
};

// One kind of matrix of a layer's experts. That of expert i starts i * stride_bytes behind the first.
struct MatrixSource {
  std::filesystem::path path;
  uint64_t file_offset = 0;
  const std::byte* mapped = nullptr;  // the same bytes, in a mapping that outlives the tiers
  uint64_t stride_bytes = 0;
};

struct LayerSource {
  MatrixSource gate;
  MatrixSource up;
  MatrixSource down;
};

}  // namespace strata::experts
