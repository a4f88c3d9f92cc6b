// Another plugin, as a separate device that fails when it is told to. A test copies this library to PATH, links
// PATH.inner to the other plugin, and gives its orders in PATH.orders.
#include <dlfcn.h>
#include <strata/plugin.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <mutex>
#include <strata/error.hpp>
#include <thread>
#include <tuple>

#include "tests/faults/plugin/orders.hpp"

namespace strata::test {
namespace {

// The ABI's calls have no place for a context.
struct Wrapper {
  Wrapper() {
    Dl_info self{};
    ::dladdr(reinterpret_cast<void*>(&strata_plugin_entry), &self);
    orders = map_orders(self.dli_fname);
    void* library = ::dlopen((std::string(self.dli_fname) + ".inner").c_str(), RTLD_NOW);
    if (library == nullptr) return;
    const auto entry = reinterpret_cast<decltype(&strata_plugin_entry)>(::dlsym(library, STRATA_PLUGIN_ENTRY_NAME));
    inner = entry(STRATA_ABI_MAJOR, STRATA_ABI_MINOR);
  }

  std::shared_ptr<Orders> orders;
  const strata_plugin* inner = nullptr;
  std::mutex mutex;
  std::map<const strata_executable*, strata_mailbox*> mailboxes;
  std::map<const void*, uint64_t> pinned;  // bytes, by address
  std::map<const void*, uint64_t> on_device;
  bool has_refused_to_pin = false;
};

Wrapper& wrapper() {
  static Wrapper only;
  return only;
}

strata_status obey_orders(Calls call, strata_error* error) {
  Orders& orders = *wrapper().orders;
  bool is_due = false;
  for (int64_t left = orders.countdown; left > 0 && (orders.counted_calls & call) != 0;) {
    if (!orders.countdown.compare_exchange_weak(left, left == 1 ? -1 : left - 1)) continue;
    is_due = left == 1;
    break;
  }
  const Fault fault = orders.fault;
  while (is_due && fault == Fault::stall && orders.countdown != 0) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  if (is_due && fault == Fault::crash) std::abort();
  const bool is_lost = fault == Fault::lose_device && orders.countdown < 0;
  if (!is_lost && !(is_due && fault == Fault::fail)) return STRATA_OK;
  sdk::copy_text(error->message, is_lost ? "a planned loss of the device" : "a planned failure");
  return is_lost ? STRATA_DEVICE_LOST : STRATA_OUT_OF_MEMORY;
}

template <auto Entry, Calls Kind, class... Arguments>
strata_status pass_on(Arguments... arguments) {
  strata_status status = obey_orders(Kind, std::get<strata_error*>(std::tuple(arguments...)));
  if (status == STRATA_OK) status = (wrapper().inner->*Entry)(arguments...);
  if (status == STRATA_OK && (Kind & (allocations | pinnings | creations | openings)) != 0)
    ++wrapper().orders->live_objects;
  return status;
}

template <auto Entry, class... Arguments>
void give_back(Arguments... arguments) {
  --wrapper().orders->live_objects;
  (wrapper().inner->*Entry)(arguments...);
}

// `work` pins `bytes`, which then start at *address.
template <class Work>
strata_status within_pinned_limit(uint64_t bytes, void* const* address, strata_error* error, const Work& work) {
  Orders& orders = *wrapper().orders;
  const std::lock_guard lock(wrapper().mutex);
  if (orders.pinned_limit_bytes != 0 &&
      (wrapper().has_refused_to_pin || orders.pinned_bytes + bytes > orders.pinned_limit_bytes)) {
    wrapper().has_refused_to_pin = true;
    sdk::copy_text(error->message, "a planned limit on pinned memory");
    return STRATA_OUT_OF_MEMORY;
  }
  const strata_status status = work();
  if (status == STRATA_OK) orders.pinned_bytes += wrapper().pinned[*address] = bytes;
  return status;
}

void forget(const void* address) {
  const std::lock_guard lock(wrapper().mutex);
  if (const auto entry = wrapper().on_device.extract(address)) wrapper().orders->device_bytes -= entry.mapped();
  if (const auto entry = wrapper().pinned.extract(address)) wrapper().orders->pinned_bytes -= entry.mapped();
  if (wrapper().pinned.empty()) wrapper().has_refused_to_pin = false;  // as for a new process
}

strata_status allocate_within_limit(strata_device* device, strata_memory_kind kind, uint64_t bytes, void** address,
                                    strata_error* error) {
  const auto work = [&] { return pass_on<&strata_plugin::allocate, allocations>(device, kind, bytes, address, error); };
  if (kind != STRATA_MEMORY_DEVICE) return within_pinned_limit(bytes, address, error, work);
  const strata_status status = work();
  const std::lock_guard lock(wrapper().mutex);
  if (status == STRATA_OK) wrapper().orders->device_bytes += wrapper().on_device[*address] = bytes;
  return status;
}

strata_status pin_within_limit(strata_device* device, void* address, uint64_t bytes, void** device_address,
                               strata_error* error) {
  return within_pinned_limit(bytes, &address, error, [&] {
    return pass_on<&strata_plugin::pin, pinnings>(device, address, bytes, device_address, error);
  });
}

strata_status query_as_ordered(strata_device* device, uint64_t bytes_to_pin, strata_memory_info* info,
                               strata_error* error) {
  const strata_status status = wrapper().inner->query_memory(device, bytes_to_pin, info, error);
  if (const uint64_t room = wrapper().orders->device_free_bytes; room != 0)
    info->free_bytes = room - std::min<uint64_t>(room, wrapper().orders->device_bytes);
  return status;
}

strata_status describe_as_separate(uint32_t index, strata_device_info* info, strata_error* error) {
  const strata_status status = wrapper().inner->describe_device(index, info, error);
  info->flags = static_cast<uint32_t>(wrapper().orders->device_flags);
  if (wrapper().orders->device_free_bytes != 0) info->memory_bytes = wrapper().orders->device_free_bytes;
  return status;
}

// Only a plugin that is called "cpu" is told how many threads to use.
strata_status open_with_one_thread(uint32_t index, const strata_option* /*options*/, uint32_t /*count*/,
                                   strata_device** device, strata_error* error) {
  const strata_option one_thread{"threads", "1"};
  return pass_on<&strata_plugin::open_device, openings>(index, &one_thread, 1U, device, error);
}

strata_status prepare_and_note(strata_device* device, const strata_program* program, void* workspace, uint64_t bytes,
                               strata_executable** executable, strata_error* error) {
  const auto status = pass_on<&strata_plugin::prepare, creations>(device, program, workspace, bytes, executable, error);
  const std::lock_guard lock(wrapper().mutex);
  if (status == STRATA_OK) wrapper().mailboxes[*executable] = program->mailbox;
  std::atomic<uint64_t>& longest_ms = wrapper().orders->longest_deadline_ms;
  if (program->mailbox != nullptr) longest_ms = std::max<uint64_t>(longest_ms, program->mailbox_deadline_ms);
  return status;
}

strata_status launch_and_watch(strata_queue* queue, strata_executable* executable, uint32_t segment, uint32_t wave,
                               strata_error* error) {
  const auto status = pass_on<&strata_plugin::launch, launches>(queue, executable, segment, wave, error);
  const std::lock_guard lock(wrapper().mutex);
  strata_mailbox* mailbox = wrapper().mailboxes[executable];
  if (mailbox != nullptr && std::atomic_ref(mailbox->fault).load() != 0) ++wrapper().orders->missed_deadlines;
  return status;
}

strata_plugin faulty_table() {
  using Table = strata_plugin;
  Table table = *wrapper().inner;
  table.name = "faulty";
  table.extension = [](const char* name) -> const void* {  // the others would reach the inner plugin past this one
    if (std::string_view(name) == STRATA_EXTENSION_SELF_TEST && wrapper().orders->wants_self_test != 0) return name;
    return std::string_view(name) == STRATA_EXTENSION_MAILBOX ? wrapper().inner->extension(name) : nullptr;
  };
  table.describe_device = describe_as_separate;
  table.open_device = open_with_one_thread;
  table.close_device = give_back<&Table::close_device>;
  table.query_memory = query_as_ordered;
  table.allocate = allocate_within_limit;
  table.release = [](strata_device* device, strata_memory_kind kind, void* address) {
    forget(address);
    give_back<&Table::release>(device, kind, address);
  };
  table.pin = pin_within_limit;
  table.unpin = [](strata_device* device, void* address) {
    forget(address);
    give_back<&Table::unpin>(device, address);
  };
  table.create_queue = pass_on<&Table::create_queue, creations>;
  table.destroy_queue = give_back<&Table::destroy_queue>;
  table.create_event = pass_on<&Table::create_event, creations>;
  table.destroy_event = give_back<&Table::destroy_event>;
  table.prepare = prepare_and_note;
  table.destroy_executable = give_back<&Table::destroy_executable>;
  table.launch = launch_and_watch;
  table.copy = pass_on<&Table::copy, copies_and_waits>;
  table.synchronize = pass_on<&Table::synchronize, copies_and_waits>;
  table.record_event = pass_on<&Table::record_event, copies_and_waits>;
  table.enqueue_wait = pass_on<&Table::enqueue_wait, copies_and_waits>;
  table.wait_event = pass_on<&Table::wait_event, copies_and_waits>;
  return table;
}

}  // namespace
}  // namespace strata::test

const strata_plugin* strata_plugin_entry(uint16_t /*host_major*/, uint16_t /*host_minor*/) {
  if (!strata::test::wrapper().orders || strata::test::wrapper().inner == nullptr) return nullptr;
  static const strata_plugin table = strata::test::faulty_table();
  return &table;
}
