// Pages that only a thread that has opened the seal may touch, where the system can see to that.
#pragma once

#include <cstddef>

namespace strata::test {

// Every byte is 0xFF. Throws std::bad_alloc.
void* allocate_pages(size_t bytes, bool is_sealed);
void release_pages(void* address, size_t bytes);
// For the calling thread.
void open_seal(bool is_open);

}  // namespace strata::test
