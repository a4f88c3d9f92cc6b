#include "runtime/platform/files/file.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/scratch_folder.hpp"

namespace strata {

TEST_CASE("nobody can write to a file that is open") {
  test::ScratchFolder folder;
  const File file(folder.write("model", "old bytes"));
  CHECK_FALSE(std::fstream(file.path(), std::ios::in | std::ios::out).is_open());
  CHECK(read_whole_file(file.path(), 100) == "old bytes");
}

}  // namespace strata
