// The tiled products of the scalar formats. Each family has its file, so that they compile side by side.
#include "plugins/gpu/products/integer_core.hpp"

namespace strata::gpu {

bool launch_scalar_tiles(Lowering& to, const TiledProduct& product) {
  return launch_integer_tiles(to, product, ScalarFormats{});
}

}  // namespace strata::gpu
