// Large copies on the CPU, and the choice of their stores.
#include "plugins/cpu/copier.hpp"

#include <algorithm>
#include <random>
#include <vector>

#include "tests/support/catch.hpp"

namespace strata::cpu {
namespace {

// Has `copy` fill seeded ranges of any alignment, and compares the whole target.
template <class Copy>
void check_copies(int count, size_t most_bytes, Copy copy) {
  std::mt19937 random(1);
  std::vector<std::byte> source(most_bytes + 128);
  std::ranges::generate(source, [&] { return static_cast<std::byte>(random() | 1); });
  for (int i = 0; i < count; ++i) {
    const auto from = std::span(source).subspan(random() % 128).first(random() % most_bytes);
    const size_t offset = random() % 128;
    std::vector<std::byte> target(source.size());
    std::vector<std::byte> expected = target;
    std::ranges::copy(from, &expected[offset]);
    copy(std::span(target).subspan(offset, from.size()), from);
    CAPTURE(i, offset, from.size());
    REQUIRE((target == expected));
  }
}

TEST_CASE("both kinds of stores copy every byte of a range and no other") {
  const Stores stores = GENERATE(Stores::cached, Stores::non_temporal);
  check_copies(2000, 1500, [&](auto to, auto from) { copy_with(stores, to, from); });
}

TEST_CASE("threads that share a copy leave no gap") {
  Pool pool(3);
  Copier copier(pool);
  check_copies(40, size_t{1} << 20, [&](auto to, auto from) { copier.copy(to, from); });
}

TEST_CASE("non-temporal stores are used only while they are clearly faster") {
  StoreRecord record;
  const auto non_temporal_share = [&](double speedup) {
    constexpr int settling = 2048;
    constexpr int counted = 4096;
    int used = 0;
    for (int copy = 0; copy < settling + counted; ++copy) {
      const bool is_non_temporal = record.next() == Stores::non_temporal;
      if (is_non_temporal && copy >= settling) ++used;
      const double preemption = copy % 101 == 100 && !is_non_temporal && speedup < 1 ? 100 : 1;
      record.add(preemption * 50e-12 / (is_non_temporal ? speedup : 1));
    }
    return static_cast<double>(used) / counted;
  };
  CHECK(non_temporal_share(0.6) < 0.05);
  CHECK(non_temporal_share(1.5) > 0.95);
  CHECK(non_temporal_share(1.1) < 0.05);
}

}  // namespace
}  // namespace strata::cpu
