#pragma once

#include <sys/mman.h>

#include <cstdio>
#include <cstring>
#include <map>
#include <mutex>
#include <strata/error.hpp>

namespace strata::test {

// Device memory. A protection key opens it to just the thread that does a queue's work.
class SealedMemory {
 public:
  bool is_sealed = true;

  void* allocate(size_t bytes) {
    void* address = mmap(nullptr, bytes + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (address == MAP_FAILED) throw sdk::Error(STRATA_OUT_OF_MEMORY, "no more memory");
    std::memset(address, 0xFF, bytes);
    if (is_sealed) pkey_mprotect(address, bytes + 1, PROT_READ | PROT_WRITE, key());
    const std::lock_guard guard(mutex_);
    sizes_[address] = bytes + 1;
    return address;
  }
  void release(void* address) {
    const std::lock_guard guard(mutex_);
    munmap(address, sizes_.extract(address).mapped());
  }
  // For the calling thread.
  static void lock() { set_rights(0); }
  static void unlock() { set_rights(PKEY_DISABLE_ACCESS); }

 private:
  static void set_rights(unsigned rights) {
    if (key() >= 0) pkey_set(key(), rights);
  }
  static int key() {
    static const int key = [] {
      const int allocated = pkey_alloc(0, PKEY_DISABLE_ACCESS);
      if (allocated < 0) std::fputs("Skipped: sealing device memory, as there is no free protection key.\n", stderr);
      return allocated;
    }();
    return key;
  }

  std::mutex mutex_;
  std::map<void*, size_t> sizes_;
};

}  // namespace strata::test
