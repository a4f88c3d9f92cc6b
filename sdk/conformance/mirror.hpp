// Memory that exists twice: on the host for the reference, and on the device under test.
#pragma once

#include <strata/plugin.h>

#include <cstddef>
#include <deque>
#include <span>
#include <strata/error.hpp>
#include <string>
#include <vector>

namespace strata::conformance {

// Fills what nothing has written yet. It is NaN as F32, F16 and BF16.
constexpr std::byte poison{0xFF};

// Calls a function of the ABI, and throws if it fails.
template <class Function, class... Arguments>
void call(Function function, Arguments... arguments) {
  strata_error error{};
  const strata_status status = function(arguments..., &error);
  if (status != STRATA_OK) throw sdk::Error(status, error.message);
}

// An open device and its queue.
struct Target {
  const strata_plugin& plugin;
  strata_device* device;
  strata_queue* queue;
};

// Cases work with the reference's addresses only; this class translates them.
class Mirror {
 public:
  explicit Mirror(const Target& target) : target_(target) {}
  Mirror(const Mirror&) = delete;
  Mirror& operator=(const Mirror&) = delete;
  ~Mirror();

  // A poisoned buffer, with an allocation of its own so that memory checkers see its end.
  std::byte* allocate(const std::string& name, size_t bytes, strata_memory_kind kind = STRATA_MEMORY_DEVICE);

  template <class Element>
  std::span<Element> allocate_array(const std::string& name, size_t count,
                                    strata_memory_kind kind = STRATA_MEMORY_DEVICE) {
    return {reinterpret_cast<Element*>(allocate(name, count * sizeof(Element), kind)), count};
  }

  // Notes that a place in a buffer holds an address, which the device's copy needs translated.
  void holds_address(const void* place);

  // The device's twin of an address. One that is in no buffer becomes NULL.
  template <class Element>
  Element* on_device(Element* address) const {
    const Buffer* buffer = find(address);
    return buffer == nullptr ? nullptr : reinterpret_cast<Element*>(buffer->device + buffer->offset_of(address));
  }

  // Makes the device's memory equal to the reference's.
  void upload();
  // For the coherent buffer that contains `address`, without calling the plugin: poisons the device's copy,
  // makes it equal to the reference's, or downloads it.
  void withhold(const void* address);
  void deliver(const void* address);
  void peek(const void* address);

  void download();
  // The downloaded twin of an address.
  std::byte* downloaded(const void* address);
  // Describes each buffer whose download differs from the reference's.
  [[nodiscard]] std::vector<std::string> differences() const;

 private:
  struct Buffer {
    std::string name;
    strata_memory_kind kind;
    std::vector<std::byte> reference;
    std::vector<std::byte> staged;  // on its way to or from the device
    std::vector<size_t> address_offsets;
    std::byte* device = nullptr;

    [[nodiscard]] size_t offset_of(const void* address) const {
      return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(reference.data());
    }
  };

  [[nodiscard]] const Buffer* find(const void* address) const;
  Buffer& owner(const void* address);
  // The reference's contents, with the device's addresses.
  [[nodiscard]] std::vector<std::byte> translated(const Buffer& buffer) const;
  void transfer(const Buffer& buffer, std::byte* to, const std::byte* from) const;

  Target target_;
  std::deque<Buffer> buffers_;
};

}  // namespace strata::conformance
