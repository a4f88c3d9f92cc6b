// Writes a plugin's C table from C++ classes that throw. plugin.h states what each call must do.
#pragma once

#include <strata/plugin.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <span>
#include <strata/error.hpp>
#include <strata/program.hpp>
#include <string_view>

namespace strata::sdk {

// Fills the fields of a size-prefixed struct that both sides know, and leaves the caller's size.
template <class Struct>
void write_sized(Struct* to, Struct from) {
  from.size = to->size;
  std::memcpy(to, &from, std::min<size_t>(to->size, sizeof from));
}

// `Backend` has a `name`, the static functions used below, and four types:
//   Device(index, options)       query_memory, allocate, release, pin, unpin
//   Queue(Device&)               copy, synchronize, record(Event&), wait(Event&), launch(Executable&, segment, wave)
//   Event(Device&)               wait
//   Executable(Device&, Program, workspace)
// `release`, `unpin` and the destructors must not throw.
template <class Backend>
class PluginTable {
  using Device = typename Backend::Device;
  using Queue = typename Backend::Queue;
  using Event = typename Backend::Event;
  using Executable = typename Backend::Executable;

  static Device& of(strata_device* handle) { return *reinterpret_cast<Device*>(handle); }
  static Queue& of(strata_queue* handle) { return *reinterpret_cast<Queue*>(handle); }
  static Event& of(strata_event* handle) { return *reinterpret_cast<Event*>(handle); }
  static Executable& of(strata_executable* handle) { return *reinterpret_cast<Executable*>(handle); }

  template <class Object, class Handle, class... Arguments>
  static void create(Handle** handle, Arguments&&... arguments) {
    *handle = reinterpret_cast<Handle*>(std::make_unique<Object>(std::forward<Arguments>(arguments)...).release());
  }

  template <class Handle>
  static void destroy(Handle* handle) {
    const std::unique_ptr<std::remove_reference_t<decltype(of(handle))>> owner(&of(handle));
  }

  static strata_status workspace_bytes(const strata_program* program, uint64_t* bytes, strata_error* error) {
    return guarded(error, [&] { *bytes = Backend::workspace_bytes(Program(*program)); });
  }
  static strata_status count_devices(uint32_t* count, strata_error* error) {
    return guarded(error, [&] { *count = Backend::count_devices(); });
  }
  static strata_status describe_device(uint32_t index, strata_device_info* info, strata_error* error) {
    return guarded(error, [&] { write_sized(info, Backend::describe_device(index)); });
  }
  static strata_status open_device(uint32_t index, const strata_option* options, uint32_t option_count,
                                   strata_device** device, strata_error* error) {
    return guarded(error, [&] { create<Device>(device, index, std::span(options, option_count)); });
  }
  static strata_status query_memory(strata_device* device, uint64_t bytes_to_pin, strata_memory_info* info,
                                    strata_error* error) {
    return guarded(error, [&] { write_sized(info, of(device).query_memory(bytes_to_pin)); });
  }
  static strata_status allocate(strata_device* device, strata_memory_kind kind, uint64_t bytes, void** address,
                                strata_error* error) {
    return guarded(error, [&] { *address = of(device).allocate(kind, bytes); });
  }
  static strata_status pin(strata_device* device, void* address, uint64_t bytes, void** device_address,
                           strata_error* error) {
    return guarded(error, [&] { *device_address = of(device).pin(address, bytes); });
  }
  static strata_status create_queue(strata_device* device, strata_queue** queue, strata_error* error) {
    return guarded(error, [&] { create<Queue>(queue, of(device)); });
  }
  static strata_status copy(strata_queue* queue, void* to, const void* from, uint64_t bytes, strata_error* error) {
    return guarded(error, [&] { of(queue).copy(to, from, bytes); });
  }
  static strata_status synchronize(strata_queue* queue, strata_error* error) {
    return guarded(error, [&] { of(queue).synchronize(); });
  }
  static strata_status create_event(strata_device* device, strata_event** event, strata_error* error) {
    return guarded(error, [&] { create<Event>(event, of(device)); });
  }
  static strata_status record_event(strata_queue* queue, strata_event* event, strata_error* error) {
    return guarded(error, [&] { of(queue).record(of(event)); });
  }
  static strata_status enqueue_wait(strata_queue* queue, strata_event* event, strata_error* error) {
    return guarded(error, [&] { of(queue).wait(of(event)); });
  }
  static strata_status wait_event(strata_event* event, strata_error* error) {
    return guarded(error, [&] { of(event).wait(); });
  }
  static strata_status prepare(strata_device* device, const strata_program* program, void* workspace,
                               uint64_t workspace_bytes, strata_executable** executable, strata_error* error) {
    return guarded(error, [&] {
      create<Executable>(executable, of(device), Program(*program),
                         std::span(static_cast<std::byte*>(workspace), workspace_bytes));
    });
  }
  static strata_status launch(strata_queue* queue, strata_executable* executable, uint32_t segment, uint32_t wave,
                              strata_error* error) {
    return guarded(error, [&] { of(queue).launch(of(executable), segment, wave); });
  }

 public:
  static constexpr strata_plugin table{
      .size = sizeof(strata_plugin),
      .abi_major = STRATA_ABI_MAJOR,
      .abi_minor = STRATA_ABI_MINOR,
      .name = Backend::name,
      .supports_op = [](uint32_t kind) -> int { return Backend::supports_op(kind); },
      .supports_type = [](strata_type type) -> int { return Backend::supports_type(type); },
      .supports_cache_type = [](strata_cache_type type) -> int { return Backend::supports_cache_type(type); },
      .extension = [](const char* name) -> const void* { return Backend::extension(std::string_view(name)); },
      .workspace_bytes = workspace_bytes,
      .count_devices = count_devices,
      .describe_device = describe_device,
      .open_device = open_device,
      .close_device = destroy<strata_device>,
      .query_memory = query_memory,
      .allocate = allocate,
      .release = [](strata_device* device, strata_memory_kind kind, void* at) { of(device).release(kind, at); },
      .pin = pin,
      .unpin = [](strata_device* device, void* address) { of(device).unpin(address); },
      .create_queue = create_queue,
      .destroy_queue = destroy<strata_queue>,
      .copy = copy,
      .synchronize = synchronize,
      .create_event = create_event,
      .destroy_event = destroy<strata_event>,
      .record_event = record_event,
      .enqueue_wait = enqueue_wait,
      .wait_event = wait_event,
      .prepare = prepare,
      .launch = launch,
      .destroy_executable = destroy<strata_executable>,
  };
};

}  // namespace strata::sdk
