// Where the experts lie in the model's files.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>

namespace strata::experts {

// layer * experts_per_layer + index, counting only layers that have experts.
using ExpertId = uint32_t;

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
