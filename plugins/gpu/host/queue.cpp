#include "plugins/gpu/host/queue.hpp"

namespace strata::gpu {
namespace {

Capacity capacity_of(const Device& device) {
  return {device.multiprocessors(), device.block_shared_bytes(), device.has_fragments()};
}

vendor::Status launch_all(vendor::Stream stream, const Segment& segment, uint32_t wave) {
  for (const Launch& launch : segment) {
    const vendor::Status status = launch(stream, wave);
    if (status != STRATA_GPU_API(Success)) return status;
  }
  return STRATA_GPU_API(Success);
}

}  // namespace

Event::Event(const Device& device) {
  device.make_current();
  vendor::Event event = nullptr;
  check(STRATA_GPU_API(EventCreateWithFlags)(&event, STRATA_GPU_API(EventDisableTiming)), "create an event");
  event_.reset(event);
}

void Event::wait() const { check(STRATA_GPU_API(EventSynchronize)(handle()), "wait for the GPU"); }

Executable::Executable(const Device& device, const sdk::Program& program, std::span<std::byte> workspace)
    : segments_(Lowering::lower(program, workspace, capacity_of(device))) {
  capture_graphs(device, program);
}

Executable::Executable(const Device& device, const sdk::Program& program, std::span<std::byte> workspace,
                       sdk::Timed /*timed*/) {
  std::vector<Step> steps;
  segments_ = Lowering::lower(program, workspace, capacity_of(device), &steps);
  timeline_.emplace(device, program, steps, segments_);
  capture_graphs(device, program);
}

void Executable::capture_graphs(const Device& device, const sdk::Program& program) {
  graphs_.resize(segments_.size());
  if (!program.is_replayed() || !device.uses_graphs()) return;
  constexpr size_t fewest_graph_launches = 4;  // below this, launching the graph costs more than it saves
  const Queue recorder(device);
  for (size_t i = 0; i < segments_.size(); ++i) {
    if (segments_[i].size() < fewest_graph_launches) continue;
    graphs_[i] = capture(recorder.handle(), segments_[i]);
    segments_[i] = {};
  }
}

Executable::Graph Executable::capture(vendor::Stream stream, const Segment& segment) {
  check(STRATA_GPU_API(StreamBeginCapture)(stream, STRATA_GPU_API(StreamCaptureModeThreadLocal)), "capture a graph");
  const vendor::Status launched = launch_all(stream, segment, 0);
  vendor::Graph captured = nullptr;
  const vendor::Status ended = STRATA_GPU_API(StreamEndCapture)(stream, &captured);
  const Owned<vendor::Graph> owner(captured);
  check(launched, "capture a kernel");
  check(ended, "capture a graph");
  vendor::GraphExec graph = nullptr;
  check(vendor::instantiate(&graph, captured), "instantiate a graph");
  return Graph(graph);
}

void Executable::launch(vendor::Stream stream, uint32_t segment, uint32_t wave) const {
  if (segment >= segments_.size()) throw sdk::Error(STRATA_INVALID_ARGUMENT, "no segment " + std::to_string(segment));
  if (graphs_[segment] == nullptr) return check(launch_all(stream, segments_[segment], wave), "launch a kernel");
  if (wave != 0) throw sdk::Error(STRATA_INVALID_ARGUMENT, "a replayed program has only wave 0");
  check(STRATA_GPU_API(GraphLaunch)(graphs_[segment].get(), stream), "launch a graph");
}

Queue::Queue(const Device& device) : device_(device), stream_(device.create_stream()) {}

Queue::~Queue() { succeeded(STRATA_GPU_API(StreamSynchronize)(handle())); }

void Queue::copy(void* to, const void* from, uint64_t bytes) {
  device_.make_current();
  check(STRATA_GPU_API(MemcpyAsync)(to, from, bytes, STRATA_GPU_API(MemcpyDefault), handle()), "copy memory");
}

void Queue::synchronize() { check(STRATA_GPU_API(StreamSynchronize)(handle()), "finish the GPU's work"); }

void Queue::record(const Event& event) {
  check(STRATA_GPU_API(EventRecord)(event.handle(), handle()), "record an event");
  submit();
}

void Queue::wait(const Event& event) {
  check(STRATA_GPU_API(StreamWaitEvent)(handle(), event.handle(), 0), "wait for an event");
}

void Queue::launch(const Executable& executable, uint32_t segment, uint32_t wave) {
  device_.make_current();
  executable.launch(handle(), segment, wave);
  submit();
}

// Windows holds work back until a query or a wait, and a host that spins on the mailbox makes neither.
void Queue::submit() { succeeded(STRATA_GPU_API(StreamQuery)(handle())); }

}  // namespace strata::gpu
