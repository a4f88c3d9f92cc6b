#include "runtime/platform/files/file_watch.hpp"

#include "tests/support/catch.hpp"
#include "tests/support/scratch_folder.hpp"

namespace strata {

TEST_CASE("a watch sees every write to an open file, and nothing else") {
  namespace fs = std::filesystem;
  test::ScratchFolder folder;
  const File first(folder.write("first", "some bytes"));
  const fs::path path = folder.write("second", "old bytes");
  const File second(path);
  FileWatch watch({&first, &second});
  watch.check_paths();

  SECTION("a write, also with the time put back, and for good") {
    const auto modified = fs::last_write_time(path);
    std::fstream(path, std::ios::in | std::ios::out) << "new";
    if (GENERATE(false, true)) fs::last_write_time(path, modified);
    CHECK_THROWS_WITH(watch.check(), ContainsSubstring(path.string()));
    CHECK_THROWS_AS(watch.check(), FileChanged);
  }
  SECTION("not a new mode or link, nor another file under its name") {
    fs::permissions(path, fs::perms::owner_read);
    fs::create_hard_link(path, folder / "link");
    CHECK_NOTHROW(watch.check_paths());
    fs::rename(folder.write("third", "new bytes"), path);
    CHECK_NOTHROW(watch.check());
    CHECK_FALSE(second.reopen_direct());
    CHECK_THROWS_AS(watch.check_paths(), FileChanged);
  }
}

}  // namespace strata
