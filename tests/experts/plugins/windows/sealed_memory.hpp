#pragma once

#include <cstring>
#include <new>

namespace strata::test {

// Device memory. Windows has no protection keys, so any thread can touch it.
struct SealedMemory {
  bool is_sealed = false;

  static void* allocate(size_t bytes) {
    return std::memset(::operator new (bytes, std::align_val_t{256}), 0xFF, bytes);
  }
  static void release(void* address) { ::operator delete (address, std::align_val_t{256}); }
  static void lock() {}
  static void unlock() {}
};

}  // namespace strata::test
