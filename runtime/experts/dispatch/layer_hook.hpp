#pragma once

#include <functional>

namespace strata::experts {

// Called before each layer of a prefill chunk but the first, with the share that is done.
// If it throws, the chunk ends there.
using LayerHook = std::function<void(double done_share)>;

}  // namespace strata::experts
