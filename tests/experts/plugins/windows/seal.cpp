// Windows has no protection keys.
#include "tests/experts/plugins/seal.hpp"

#include <cstring>
#include <new>

namespace strata::test {

constexpr std::align_val_t page_alignment{4096};

void* allocate_pages(size_t bytes, bool /*is_sealed*/) {
  return std::memset(::operator new(bytes, page_alignment), 0xFF, bytes);
}

void release_pages(void* address, size_t /*bytes*/) { ::operator delete(address, page_alignment); }

void open_seal(bool /*is_open*/) {}

}  // namespace strata::test
