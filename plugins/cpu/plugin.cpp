// The entry point of libstrata_cpu.so.
#include <strata/reference.h>

#include <strata/plugin.hpp>

#include "plugins/cpu/ceilings.hpp"
#include "plugins/cpu/copier.hpp"
#include "plugins/cpu/device.hpp"
#include "plugins/cpu/executable.hpp"

namespace strata::cpu {
namespace {

// Work is done by the call that enqueues it, so there is never anything to wait for.
struct Event {
  explicit Event(Device& /*device*/) {}
  static void wait() {}
};

struct Queue {
  explicit Queue(Device& device) : copier(device.pool()) {}

  void copy(void* to, const void* from, uint64_t bytes) {
    copier.copy({static_cast<std::byte*>(to), bytes}, {static_cast<const std::byte*>(from), bytes});
  }
  static void launch(Executable& executable, uint32_t segment, uint32_t wave) { executable.run(segment, wave); }
  static void synchronize() {}
  static void record(Event& /*event*/) {}
  static void wait(Event& /*event*/) {}

  Copier copier;
};

struct Backend {
  using Device = cpu::Device;
  using Queue = cpu::Queue;
  using Event = cpu::Event;
  using Executable = cpu::Executable;
  static constexpr const char* name = "cpu";

  static bool supports_op(uint32_t kind) { return strata_reference_supports_op(kind) != 0; }
  static bool supports_type(strata_type type) { return strata_reference_supports_type(type) != 0; }
  static bool supports_cache_type(strata_cache_type type) { return strata_reference_supports_cache_type(type) != 0; }
  static const void* extension(std::string_view wanted) {
    if (wanted == STRATA_EXTENSION_TIMING) return &sdk::TimingTable<Backend>::table;
    const bool is_marker =
        wanted == STRATA_EXTENSION_MAILBOX || wanted == STRATA_EXTENSION_UP_TYPE || wanted == STRATA_EXTENSION_AXES;
    return is_marker ? name : nullptr;
  }
  static strata_ceilings measure_ceilings(Device& device) { return cpu::measure_ceilings(device); }
  static uint64_t workspace_bytes(const sdk::Program& program) { return Executable::workspace_bytes(program); }
  static uint32_t count_devices() { return 1; }

  static strata_device_info describe_device(uint32_t index) {
    check_device_index(index);
    strata_device_info info{.flags = STRATA_DEVICE_IS_HOST, .memory_bytes = total_memory_bytes()};
    sdk::copy_text(info.name, processor_name() + " (" + std::string(isa_name(choose_isa("auto"))) + ")");
    return info;
  }
};

}  // namespace
}  // namespace strata::cpu

const strata_plugin* strata_plugin_entry(uint16_t /*host_major*/, uint16_t /*host_minor*/) {
  return &strata::sdk::PluginTable<strata::cpu::Backend>::table;
}
