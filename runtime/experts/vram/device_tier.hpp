// The experts on the device: their slots in the arena, and the link's two directions.
#pragma once

#include "runtime/experts/link/bounce_ring.hpp"
#include "runtime/experts/ram/host_tier.hpp"
#include "runtime/memory/arena.hpp"

namespace strata::experts {

// A host device has no slots, and uses the experts in RAM where they are.
class DeviceTier {
 public:
  // The references must outlive it.
  DeviceTier(backend::Device device, const memory::Arena& arena, const Catalog& catalog, const Directory& directory,
             const HostTier& host, const Counters& counters)
      : device_(std::move(device)),
        arena_(arena),
        catalog_(catalog),
        directory_(directory),
        host_(host),
        counters_(counters) {}

  // Only between these two can it copy. A tiered plan needs the CPU plugin's device.
  void connect(const std::optional<backend::Device>& worker);
  void disconnect() { link_.reset(); }

  [[nodiscard]] const backend::Device& device() const { return device_; }
  [[nodiscard]] std::byte* address(uint32_t slot) const { return arena_.address(catalog_.plan().slots[slot].offset); }
  // Whether the device can use the expert where it is.
  [[nodiscard]] bool has(ExpertId expert) const {
    return directory_.is_in(catalog_.plan().shares_host_memory ? Tier::ram : Tier::vram, expert);
  }
  [[nodiscard]] strata_expert_place place(ExpertId expert) const {
    if (catalog_.plan().shares_host_memory) return host_.place(expert);
    return catalog_.place_in_slot(expert, address(directory_.slot(Tier::vram, expert)));
  }

  [[nodiscard]] backend::Queue& uploads() { return link_->uploads; }
  [[nodiscard]] backend::Queue& downloads() { return link_->downloads; }
  // Whether the expert lies in unpinned RAM, so that it comes through the bounce ring.
  [[nodiscard]] bool bounces(ExpertId expert) const;
  // What its copy takes of the link, and of the CPU.
  [[nodiscard]] double link_seconds(ExpertId expert) const;
  [[nodiscard]] double bouncing_seconds(ExpertId expert) const;
  // Null if no expert ever bounces.
  [[nodiscard]] BounceRing* bounce_ring() { return link_->bounce_ring.get(); }
  // Enqueues the copy of an expert that Directory::host_has. Blocks while it bounces.
  void upload(ExpertId expert, std::byte* to);
  // After a failure: waits for the copies in flight.
  void recover() noexcept;

 private:
  struct Link {
    explicit Link(const backend::Device& device) : uploads(device), downloads(device) {}

    std::unique_ptr<BounceRing> bounce_ring;  // first, so that it outlasts the copies
    backend::Queue uploads;
    backend::Queue downloads;
  };

  backend::Device device_;
  const memory::Arena& arena_;
  const Catalog& catalog_;
  const Directory& directory_;
  const HostTier& host_;
  const Counters& counters_;
  std::unique_ptr<Link> link_;
};

// What a driver is given. It keeps those that it needs, which must outlive it. One thread at a time works on them.
struct TierParts {
  const Catalog& catalog;
  ExpertCache& cache;
  HostTier& host;
  DeviceTier& vram;
  Counters& counters;
};

}  // namespace strata::experts
