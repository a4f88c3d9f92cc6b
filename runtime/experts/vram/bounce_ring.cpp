#include "runtime/experts/vram/bounce_ring.hpp"

#include <algorithm>
#include <thread>
#include "runtime/platform/machine.hpp"

namespace strata::experts {

BounceRing::BounceRing(const backend::Device& device, const memory::MemoryPlan& plan) {
  for (uint32_t part = 0; part < memory::bounce_parts; ++part)
    parts_.push_back({backend::Buffer(device, STRATA_MEMORY_PINNED, plan.bounce_part_bytes), backend::Event(device)});
}

std::vector<BounceRing::Batch> BounceRing::assign(std::span<const Copy> copies, std::span<Passage> passages) {
  std::vector<Batch> batches;
  std::span<std::byte> room;
  for (size_t i = 0; i < copies.size(); ++i) {
    if (copies[i].from.size() > room.size()) {
      batches.push_back({&parts_[std::exchange(next_part_, (next_part_ + 1) % parts_.size())], i, i});
      room = batches.back().part->memory.bytes();
    }
    passages[i].stop = room.data();
    room = room.subspan(copies[i].from.size());
    ++batches.back().end;
  }
  return batches;
}

// The threads are woken once and then yield between parts, since waking them can take longer than filling one.
void BounceRing::copy(backend::Queue& queue, std::span<const Copy> copies) {
  constexpr uint32_t most_threads = 6;  // which fill a desktop's memory bus
  if (copies.empty()) return;
  const uint32_t thread_count = std::min(usable_core_count(), most_threads);
  if (!threads_) threads_.emplace(thread_count);

  std::vector<Passage> passages(copies.size());
  const std::vector<Batch> batches = assign(copies, passages);
  std::atomic<size_t> claimed = 0;
  std::atomic<size_t> writable = 0;  // the copies before this one have their room
  std::atomic<bool> has_failed = false;
  const auto fill = [&] {
    for (size_t i = claimed++; i < copies.size(); i = claimed++) {
      for (; writable <= i; std::this_thread::yield()) {
        if (has_failed) return;
      }
      std::ranges::copy(copies[i].from, passages[i].stop);
      passages[i].has_arrived = true;
    }
  };
  const auto open = [&](const Batch& batch) {
    batch.part->emptied.wait();
    writable = batch.end;
  };

  try {
    for (size_t i = 0; i < std::min<size_t>(thread_count, copies.size()); ++i) threads_->post(fill);
    open(batches.front());
    for (size_t n = 0; n < batches.size(); ++n) {
      if (n + 1 < batches.size()) open(batches[n + 1]);
      for (size_t i = batches[n].first; i < batches[n].end; ++i) {
        while (!passages[i].has_arrived) std::this_thread::yield();
        queue.copy(copies[i].to, passages[i].stop, copies[i].from.size());
      }
      queue.record(batches[n].part->emptied);
    }
  } catch (...) {
    has_failed = true;
    threads_->wait();  // they use this frame
    throw;
  }
  threads_->wait();
}

}  // namespace strata::experts
