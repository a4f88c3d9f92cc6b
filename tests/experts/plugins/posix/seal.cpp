#include "tests/experts/plugins/seal.hpp"

#include <sys/mman.h>

#include <cstdio>
#include <cstring>
#include <new>

namespace strata::test {
namespace {

int protection_key() {
  static const int key = [] {
    const int allocated = pkey_alloc(0, PKEY_DISABLE_ACCESS);
    if (allocated < 0) std::fputs("Skipped: sealing device memory, as there is no free protection key.\n", stderr);
    return allocated;
  }();
  return key;
}

}  // namespace

void* allocate_pages(size_t bytes, bool is_sealed) {
  void* address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED) throw std::bad_alloc();
  std::memset(address, 0xFF, bytes);
  if (is_sealed) pkey_mprotect(address, bytes, PROT_READ | PROT_WRITE, protection_key());
  return address;
}

void release_pages(void* address, size_t bytes) { munmap(address, bytes); }

void open_seal(bool is_open) {
  if (protection_key() >= 0) pkey_set(protection_key(), is_open ? 0 : PKEY_DISABLE_ACCESS);
}

}  // namespace strata::test
