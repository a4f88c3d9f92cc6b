#include <sys/stat.h>

#include "runtime/platform/files/file.hpp"
#include "runtime/platform/graphics_cards.hpp"
#include "runtime/platform/machine.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/scratch_folder.hpp"

namespace strata {

namespace fs = std::filesystem;
using test::ScratchFolder;

TEST_CASE("a pipe is refused, and not waited for") {
  const ScratchFolder folder;
  REQUIRE(::mkfifo((folder / "pipe").c_str(), 0600) == 0);
  CHECK_THROWS_WITH(File(folder / "pipe"), ContainsSubstring("not a regular file"));
}

TEST_CASE("a card drives a display if one of its own connectors has one, or under WSL") {
  const ScratchFolder root;
  const fs::path devices = root / "sys/bus/pci/devices";
  write_file_atomically(devices / "0000:00:02.0/drm/card0/card0-eDP-1/status", "connected\n");
  write_file_atomically(devices / "0000:0a:00.0/drm/card1/card1-DP-1/status", "disconnected\n");
  write_file_atomically(devices / "0000:0a:00.0/drm/card1/dev", "226:1\n");
  CHECK(card_drives_display("0000:00:02.0", root.path()));
  CHECK_FALSE(card_drives_display("0000:0a:00.0", root.path()));
  CHECK_FALSE(card_drives_display("0000:0b:00.0", root.path()));
  CHECK_FALSE(card_drives_display("", root.path()));
  write_file_atomically(root / "dev/dxg", "");
  CHECK(card_drives_display("", root.path()));
}

TEST_CASE("the tightest container limit counts, and page cache counts as free") {
  const ScratchFolder root;
  const auto write = [&](std::string_view name, std::string_view text) { write_file_atomically(root / name, text); };
  write("proc/meminfo", "MemTotal: 9000 kB\nMemAvailable:    8000 kB\n");
  CHECK(available_host_bytes(root.path()) == 8000 * 1024);

  SECTION("control groups, version 2") {
    write("proc/self/cgroup", "0::/outer/inner\n");
    write("sys/fs/cgroup/outer/inner/memory.max", "max\n");
    write("sys/fs/cgroup/outer/inner/cpu.max", "max 100000\n");
    write("sys/fs/cgroup/outer/memory.max", "5000\n");
    write("sys/fs/cgroup/outer/memory.current", "3000\n");
    write("sys/fs/cgroup/outer/memory.stat", "anon 2000\ninactive_file 600\nactive_file 400\n");
    write("sys/fs/cgroup/outer/cpu.max", "150000 100000\n");
  }
  SECTION("version 1") {
    write("proc/self/cgroup", "4:cpu,cpuacct:/job\n3:memory:/job\n");
    write("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "5000\n");
    write("sys/fs/cgroup/memory/job/memory.usage_in_bytes", "2000\n");
    write("sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_quota_us", "50000\n");
    write("sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_period_us", "100000\n");
  }
  CHECK(available_host_bytes(root.path()) == 3000);
  CHECK(usable_core_count(root.path()) == 1);
}

}  // namespace strata
