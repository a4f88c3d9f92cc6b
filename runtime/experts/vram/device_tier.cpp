#include "runtime/experts/vram/device_tier.hpp"

namespace strata::experts {

void DeviceTier::connect(const std::optional<backend::Device>& worker) {
  link_ = std::make_unique<Link>(device_);
  if (worker && catalog_.plan().bounce_slots > 0)
    link_->bounce_ring = std::make_unique<BounceRing>(device_, *worker, catalog_.plan());
}

bool DeviceTier::bounces(ExpertId expert) const {
  const uint32_t slot = directory_.slot(Tier::ram, expert);
  return slot != none && link_ && link_->bounce_ring && !host_.slots().is_pinned(slot);
}

double DeviceTier::link_seconds(ExpertId expert) const {
  return static_cast<double>(catalog_.sizes(expert).slot_bytes) / counters_.link_bytes_per_second;
}

double DeviceTier::bouncing_seconds(ExpertId expert) const {
  return bounces(expert) ? link_->bounce_ring->filling_seconds(catalog_.sizes(expert).slot_bytes) : 0;
}

void DeviceTier::upload(ExpertId expert, std::byte* to) {
  if (bounces(expert)) {
    bounce_ring()->copy(uploads(), to, host_.bytes_in_ram(expert));
  } else {
    host_.upload(uploads(), expert, directory_.slot(Tier::ram, expert), to);
  }
}

void DeviceTier::recover() noexcept {
  if (!link_) return;
  link_->uploads.drain();
  link_->downloads.drain();
}

}  // namespace strata::experts
