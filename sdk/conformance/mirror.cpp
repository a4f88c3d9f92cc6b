#include "sdk/conformance/mirror.hpp"

#include <algorithm>
#include <cstring>

namespace strata::conformance {

Mirror::~Mirror() {
  strata_error ignored{};  // the case has already reported it
  target_.plugin.synchronize(target_.queue, &ignored);
  for (const Buffer& buffer : buffers_) target_.plugin.release(target_.device, buffer.kind, buffer.device);
}

std::byte* Mirror::allocate(const std::string& name, size_t bytes, strata_memory_kind kind) {
  void* address = nullptr;
  call(target_.plugin.allocate, target_.device, kind, bytes, &address);
  buffers_.push_back({name, kind, std::vector(bytes, poison), {}, {}, static_cast<std::byte*>(address)});
  return buffers_.back().reference.data();
}

const Mirror::Buffer* Mirror::find(const void* address) const {
  for (const Buffer& buffer : buffers_) {
    if (buffer.offset_of(address) < buffer.reference.size()) return &buffer;
  }
  return nullptr;
}

Mirror::Buffer& Mirror::owner(const void* address) {
  const Buffer* found = find(address);
  for (Buffer& buffer : buffers_) {
    if (&buffer == found) return buffer;
  }
  throw std::logic_error("the case used an address that is not mirrored");
}

void Mirror::holds_address(const void* place) {
  Buffer& buffer = owner(place);
  buffer.address_offsets.push_back(buffer.offset_of(place));
}

std::vector<std::byte> Mirror::translated(const Buffer& buffer) const {
  std::vector<std::byte> bytes = buffer.reference;
  for (const size_t offset : buffer.address_offsets) {
    std::byte* address = nullptr;
    std::memcpy(&address, &buffer.reference[offset], sizeof address);
    address = on_device(address);
    std::memcpy(&bytes[offset], &address, sizeof address);
  }
  return bytes;
}

void Mirror::transfer(const Buffer& buffer, std::byte* to, const std::byte* from) const {
  if (buffer.kind == STRATA_MEMORY_DEVICE) {
    call(target_.plugin.copy, target_.queue, to, from, buffer.reference.size());
  } else {
    std::memcpy(to, from, buffer.reference.size());
  }
}

void Mirror::upload() {
  for (Buffer& buffer : buffers_) {
    buffer.staged = translated(buffer);
    transfer(buffer, buffer.device, buffer.staged.data());
  }
  call(target_.plugin.synchronize, target_.queue);
}

void Mirror::withhold(const void* address) {
  const Buffer& buffer = owner(address);
  std::fill_n(buffer.device, buffer.reference.size(), poison);
}

void Mirror::deliver(const void* address) {
  const Buffer& buffer = owner(address);
  transfer(buffer, buffer.device, translated(buffer).data());
}

void Mirror::peek(const void* address) {
  Buffer& buffer = owner(address);
  transfer(buffer, buffer.staged.data(), buffer.device);
}

void Mirror::download() {
  call(target_.plugin.synchronize, target_.queue);
  for (Buffer& buffer : buffers_) transfer(buffer, buffer.staged.data(), buffer.device);
  call(target_.plugin.synchronize, target_.queue);
}

std::byte* Mirror::downloaded(const void* address) {
  Buffer& buffer = owner(address);
  return &buffer.staged[buffer.offset_of(address)];
}

std::vector<std::string> Mirror::differences() const {
  std::vector<std::string> found;
  for (const Buffer& buffer : buffers_) {
    const std::vector<std::byte> expected = translated(buffer);
    if (std::memcmp(expected.data(), buffer.staged.data(), expected.size()) == 0) continue;
    const auto first = std::mismatch(expected.begin(), expected.end(), buffer.staged.begin()).first;
    found.push_back("the buffer of " + buffer.name + " (" + std::to_string(expected.size()) +
                    " bytes) has a stray or missing write at byte " + std::to_string(first - expected.begin()));
  }
  return found;
}

}  // namespace strata::conformance
