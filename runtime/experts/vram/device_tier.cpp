#include "runtime/experts/vram/device_tier.hpp"

namespace strata::experts {

void DeviceTier::connect(const std::optional<backend::Device>& worker) {
  link_ = std::make_unique<Link>(device_);
  if (worker && catalog_.plan().bounce_slots > 0)
    link_->bounce_ring = std::make_unique<BounceRing>(device_, *worker, catalog_.plan());
}

bool DeviceTier::bounces(ExpertId expert) const {
  const uint32_t slot = directory_.slot(Tier::ram, expert);
  return slot != none && link_->bounce_ring && !host_.slots().is_pinned(slot);
}

void DeviceTier::upload(ExpertId expert, std::byte* to) {
  const uint32_t slot = directory_.slot(Tier::ram, expert);
  if (bounces(expert)) {
    bounce_ring()->copy(uploads(), to, {host_.slots().address(slot), catalog_.sizes(expert).slot_bytes});
  } else {
    host_.upload(uploads(), expert, slot, to);
  }
}

void DeviceTier::recover() noexcept {
  if (!link_) return;
  link_->uploads.drain();
  link_->downloads.drain();
}

}  // namespace strata::experts
