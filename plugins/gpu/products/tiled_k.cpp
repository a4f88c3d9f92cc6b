// The tiled products of the K formats. Each family has its file, so that they compile side by side.
#include "plugins/gpu/products/integer_core.hpp"

namespace strata::gpu {

bool launch_k_tiles(Lowering& to, const TiledProduct& product) { return launch_integer_tiles(to, product, KFormats{}); }

}  // namespace strata::gpu
