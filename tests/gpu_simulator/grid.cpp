#include "tests/gpu_simulator/grid.hpp"

#include <algorithm>
#include <boost/context/fiber.hpp>
#include <boost/context/fixedsize_stack.hpp>
#include <deque>
#include <mutex>
#include <vector>

namespace simulator {

Running running;

namespace {

constexpr uint32_t lanes = 32;
constexpr size_t stack_bytes = size_t{64} << 10;

enum class Waiting : uint8_t { nothing, warp, block, finished };

// Its fiber runs one kernel after the other.
struct Thread {
  Waiting waiting = Waiting::finished;
  boost::context::fiber scheduler;
  boost::context::fiber own;
};

struct alignas(16) SharedWord {
  std::array<uint8_t, 16> bytes;
};

// Kernels reach it through free functions, as they reach the hardware.
struct Machine {
  std::mutex in_use;
  const Grid* grid = nullptr;
  std::deque<Thread> threads;
  std::vector<SharedWord> shared;
  std::array<uint32_t, lanes> offered{};
  std::array<uint32_t, lanes> exchanged{};
} machine;

void wait_for(Waiting reason) {
  Thread& thread = machine.threads[running.thread.x];
  thread.waiting = reason;
  thread.scheduler = std::move(thread.scheduler).resume();
}

void add_thread() {
  Thread& thread = machine.threads.emplace_back();
  // Stacks of slightly different sizes keep their tops out of each other's cache sets.
  boost::context::fixedsize_stack stack(stack_bytes + machine.threads.size() % 16 * 256);
  thread.own = {std::allocator_arg, stack, [&thread](boost::context::fiber&& scheduler) -> boost::context::fiber {
                  thread.scheduler = std::move(scheduler);
                  for (;;) {
                    machine.grid->kernel();
                    wait_for(Waiting::finished);
                  }
                }};
}

// Runs a warp until each lane has finished or waits for the block.
bool run_warp(uint32_t first_thread) {
  for (;;) {
    uint32_t exchanging = 0;
    for (uint32_t index = first_thread; index < first_thread + lanes; ++index) {
      Thread& thread = machine.threads[index];
      if (thread.waiting == Waiting::finished) continue;
      running.thread.x = index;
      thread.own = std::move(thread.own).resume();
      exchanging += thread.waiting == Waiting::warp ? 1 : 0;
    }
    if (exchanging != lanes) return exchanging == 0;
    machine.exchanged = machine.offered;
  }
}

bool run_block(const Grid& grid) {
  SharedWord poison{};
  poison.bytes.fill(0xFF);
  std::fill(machine.shared.begin(), machine.shared.end(), poison);
  const auto first = machine.threads.begin();
  std::for_each(first, first + grid.threads, [](Thread& thread) { thread.waiting = Waiting::nothing; });
  while (std::any_of(first, first + grid.threads,
                     [](const Thread& thread) { return thread.waiting != Waiting::finished; })) {
    for (uint32_t thread = 0; thread < grid.threads; thread += lanes) {
      if (!run_warp(thread)) return false;
    }
  }
  return true;
}

}  // namespace

bool run(const Grid& grid) {
  const std::lock_guard lock(machine.in_use);
  machine.grid = &grid;
  machine.shared = std::vector<SharedWord>((grid.shared_bytes + sizeof(SharedWord) - 1) / sizeof(SharedWord));
  while (machine.threads.size() < grid.threads) add_thread();
  running = {{0, 0, 0}, {}, {grid.threads}, grid.blocks};
  for (running.block.z = 0; running.block.z < grid.blocks.z; ++running.block.z) {
    for (running.block.y = 0; running.block.y < grid.blocks.y; ++running.block.y) {
      for (running.block.x = 0; running.block.x < grid.blocks.x; ++running.block.x) {
        if (run_block(grid)) continue;
        machine.threads.clear();  // some are in the middle of the kernel
        return false;
      }
    }
  }
  return true;
}

uint8_t* dynamic_shared() { return reinterpret_cast<uint8_t*>(machine.shared.data()); }

void synchronize_block() { wait_for(Waiting::block); }

const std::array<uint32_t, lanes>& exchange(uint32_t value) {
  machine.offered[running.thread.x % lanes] = value;
  wait_for(Waiting::warp);
  return machine.exchanged;
}

}  // namespace simulator
