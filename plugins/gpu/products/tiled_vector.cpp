// The tiled products of the vector formats. Each family has its file, so that they compile side by side.
#include "plugins/gpu/products/integer_core.hpp"

namespace strata::gpu {

bool launch_vector_tiles(Lowering& to, const TiledProduct& product) {
  return launch_integer_tiles(to, product, VectorFormats{});
}

}  // namespace strata::gpu
