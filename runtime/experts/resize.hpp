// Gives cache slots to K/V and the prompt's loan, and takes them back.
#pragma once

#include "runtime/experts/store.hpp"

namespace strata::experts {

// Makes `range` the cache, and waits for the copies. Hot experts outside it move over the coldest inside, and those
// that leave the device are written back unless RAM has them. Slots that it gains are simply empty.
void resize_cache(Store& store, plan::SlotRange range);

}  // namespace strata::experts
