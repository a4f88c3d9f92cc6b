#include "runtime/backend/device.hpp"

#include <algorithm>
#include <random>
#include <vector>

#include "runtime/platform/memory/host_memory.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/paths.hpp"

namespace strata::backend {
namespace {

Device open_processor() { return {Plugin(test::cpu_plugin_file()), 0, {{"threads", "3"}}}; }

TEST_CASE("a copy that the processor's threads share has every byte, and no more") {
  const size_t bytes = GENERATE(1, 262'143, 262'144, 262'145, 3'000'001);
  std::mt19937 random(1);
  std::vector<uint8_t> from(bytes + 2);
  std::ranges::generate(from, [&] { return 1 + random() % 255; });
  std::vector<uint8_t> to(from.size());
  Queue queue(open_processor());
  queue.copy(&to[1], &from[1], bytes);
  queue.synchronize();
  from.front() = from.back() = 0;
  CHECK((to == from));
}

TEST_CASE("closing a device suspends its pinnings, which resume in their order once it is used again") {
  const Device device = open_processor();
  const HostMemory memory(2 * host_page_bytes);
  const Pinning older(device, memory.bytes().first(host_page_bytes));
  const std::weak_ptr first_opening = device.open();
  device.close();
  const Pinning newer(device, memory.bytes().last(host_page_bytes));
  CHECK(first_opening.expired());
  CHECK_FALSE(device.resume_pinning());
  CHECK(older.device_address() == nullptr);

  const Queue use(device);
  CHECK(device.resume_pinning());
  CHECK(older.device_address() != nullptr);
  CHECK(newer.device_address() == nullptr);
  CHECK(device.resume_pinning());
  CHECK(newer.device_address() != nullptr);
  CHECK_FALSE(device.resume_pinning());
}

}  // namespace
}  // namespace strata::backend
