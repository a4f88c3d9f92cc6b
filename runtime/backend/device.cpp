#include "runtime/backend/device.hpp"

#include <algorithm>
#include <list>
#include <mutex>
#include <utility>
#include <vector>

#include "runtime/platform/graphics_cards.hpp"

namespace strata::backend {

namespace {

// Points to where programs reach the pages.
Handle<std::byte> pin(const Plugin& plugin, const Device::Open& open, std::span<std::byte> pages) {
  void* address = nullptr;
  plugin.call(&strata_plugin::pin, open->get(), pages.data(), pages.size(), &address);
  return {static_cast<std::byte*>(address),
          [open, pages, unpin = plugin.table().unpin](std::byte* /*on_device*/) { unpin(open->get(), pages.data()); }};
}

}  // namespace

struct Device::Connection {
  std::mutex mutex;                  // for what follows
  Open handle;                       // null while it is closed
  std::list<Pinning::Range> ranges;  // the oldest first
  bool was_refused = false;          // to resume one, since it was opened
};

Device::Device(Plugin plugin, uint32_t index, const PluginOptions& options)
    : connection_(std::make_shared<Connection>()) {
  strata_device_info info{.size = sizeof info};
  plugin.call(&strata_plugin::describe_device, index, &info);
  info.pci_address[sizeof info.pci_address - 1] = '\0';
  const bool drives_display = (info.flags & STRATA_DEVICE_HAS_WATCHDOG) != 0 ||
                              ((info.flags & STRATA_DEVICE_IS_HOST) == 0 && card_drives_display(info.pci_address));
  identity_ = std::make_shared<const Identity>(Identity{std::move(plugin), index, options, info, drives_display});
  static_cast<void>(open());
}

Device::Open Device::open() const {
  const std::lock_guard lock(connection_->mutex);
  if (connection_->handle) return connection_->handle;
  std::vector<strata_option> lent;
  for (const auto& [name, value] : identity_->options) lent.push_back({name.c_str(), value.c_str()});
  strata_device* device = nullptr;
  plugin().call(&strata_plugin::open_device, index(), lent.data(), static_cast<uint32_t>(lent.size()), &device);
  connection_->handle = std::make_shared<Handle<strata_device>>(
      device, [plugin = plugin()](strata_device* opened) { plugin.table().close_device(opened); });
  connection_->was_refused = false;
  return connection_->handle;
}

void Device::close() const {
  const std::lock_guard lock(connection_->mutex);
  for (Pinning::Range& range : connection_->ranges) range.on_device = Handle<std::byte>();
  connection_->handle.reset();
}

bool Device::resume_pinning() const {
  Connection& connection = *connection_;
  const std::lock_guard lock(connection.mutex);
  auto range = std::ranges::find_if(connection.ranges, [](const Pinning::Range& one) { return !one.on_device; });
  if (!connection.handle || connection.was_refused || range == connection.ranges.end()) return false;
  try {
    range->on_device = pin(plugin(), connection.handle, range->pages);
  } catch (const sdk::Error&) {
    connection.was_refused = true;
    for (uint64_t room_bytes = 0; room_bytes < driver_pinning_room_bytes && range != connection.ranges.begin();) {
      (--range)->on_device = Handle<std::byte>();
      room_bytes += range->pages.size();
    }
  }
  return !connection.was_refused;
}

strata_memory_info Device::query_memory(uint64_t bytes_to_pin) const {
  strata_memory_info memory{.size = sizeof memory};
  plugin().call(&strata_plugin::query_memory, open()->get(), bytes_to_pin, &memory);
  if (const auto room = is_host() ? std::nullopt : card_budget_room_bytes(info().name))
    memory.free_bytes = std::min(memory.free_bytes, *room);
  return memory;
}

Buffer::Buffer(const Device& device, strata_memory_kind kind, size_t bytes) : bytes_(bytes) {
  if (bytes == 0) return;
  const auto open = device.open();
  void* address = nullptr;
  device.plugin().call(&strata_plugin::allocate, open->get(), kind, bytes, &address);
  memory_ = {static_cast<std::byte*>(address), [open, kind, release = device.plugin().table().release](
                                                   std::byte* memory) { release(open->get(), kind, memory); }};
}

Pinning::Pinning(const Device& device, std::span<std::byte> pages) {
  Device::Connection& connection = *device.connection_;
  std::unique_lock lock(connection.mutex);
  const Device::Open open = connection.handle;
  lock.unlock();  // pinning is slow, so several threads may do it at once
  Handle<std::byte> on_device = open ? pin(device.plugin(), open, pages) : nullptr;
  lock.lock();
  const auto range = connection.ranges.insert(connection.ranges.end(), {pages, nullptr});
  if (open == connection.handle) range->on_device = std::move(on_device);
  range_ = {&*range, [shared = device.connection_, range](Range* /*range*/) {
              const std::lock_guard ending(shared->mutex);
              shared->ranges.erase(range);
            }};
}

Event::Event(const Device& device) : plugin_(device.plugin()) {
  const auto open = device.open();
  strata_event* event = nullptr;
  plugin_.call(&strata_plugin::create_event, open->get(), &event);
  handle_ = {event, [open, destroy = plugin_.table().destroy_event](strata_event* made) { destroy(made); }};
}

void Event::wait() const { plugin_.call(&strata_plugin::wait_event, handle()); }

Executable::Executable(const Device& device, const sdk::Program& program, std::span<std::byte> workspace)
    : segment_count_(static_cast<uint32_t>(program.segment_count())) {
  const auto open = device.open();
  strata_executable* executable = nullptr;
  program.lend([&](const strata_program& lent) {
    device.plugin().call(&strata_plugin::prepare, open->get(), &lent, workspace.data(), workspace.size(), &executable);
  });
  handle_ = {executable,
             [open, destroy = device.plugin().table().destroy_executable](strata_executable* made) { destroy(made); }};
}

Queue::Queue(const Device& device) : plugin_(device.plugin()) {
  const auto open = device.open();
  strata_queue* queue = nullptr;
  plugin_.call(&strata_plugin::create_queue, open->get(), &queue);
  handle_ = {queue, [open, destroy = plugin_.table().destroy_queue](strata_queue* made) { destroy(made); }};
}

void Queue::copy(void* to, const void* from, size_t bytes) {
  if (bytes != 0) plugin_.call(&strata_plugin::copy, handle_.get(), to, from, bytes);
}

void Queue::launch(const Executable& executable, uint32_t segment, uint32_t wave) {
  plugin_.call(&strata_plugin::launch, handle_.get(), executable.handle(), segment, wave);
}

void Queue::record(const Event& event) { plugin_.call(&strata_plugin::record_event, handle_.get(), event.handle()); }

void Queue::wait(const Event& event) { plugin_.call(&strata_plugin::enqueue_wait, handle_.get(), event.handle()); }

void Queue::synchronize() {
  if (handle_) plugin_.call(&strata_plugin::synchronize, handle_.get());
}

void Queue::drain() noexcept {
  strata_error ignored{};
  if (handle_) plugin_.table().synchronize(handle_.get(), &ignored);
}

}  // namespace strata::backend
