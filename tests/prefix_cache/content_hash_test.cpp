#include "runtime/prefix_cache/disk/content_hash.hpp"

#include "tests/support/catch.hpp"
#include "tests/support/scratch_folder.hpp"

namespace strata::prefix_cache {
namespace {

uint64_t hash_at_once(const std::filesystem::path& path) {
  const File file(path);
  return ContentHash({&file}, {}).value();
}

uint64_t awaited(const ContentHash& hash) {
  while (hash.value() == 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  return hash.value();
}

}  // namespace

TEST_CASE("the hash of a model's files follows every byte, and not their names or times") {
  test::ScratchFolder folder;
  std::string bytes((size_t{9} << 20) + 5, 'w');
  const uint64_t first = hash_at_once(folder.write("first", bytes));
  CHECK(first != 0);
  CHECK(hash_at_once(folder.write("copy", bytes)) == first);
  bytes[GENERATE(0, 5'000'000, (9 << 20) + 4)] ^= 1;
  CHECK(hash_at_once(folder.write("other", bytes)) != first);
}

TEST_CASE("large files are hashed in the background, and only once for each version") {
  test::ScratchFolder folder;
  std::string bytes(size_t{17} << 20, 'w');
  const std::filesystem::path path = folder.write("model", bytes);
  const uint64_t expected = hash_at_once(path);
  const FileStamp first_stamp = File(path).stamp();
  {
    const File file(path);
    static_cast<void>(ContentHash({&file}, folder / "records", 0));  // which gets as far as it gets
    CHECK(awaited(ContentHash({&file}, folder / "records", 0)) == expected);
    CHECK(ContentHash({&file}, folder / "records", 0).value() == expected);
  }

  bytes[10'000'000] ^= 1;
  const auto modified = std::filesystem::last_write_time(path);
  while (File(path).stamp() == first_stamp) {  // the system's clock may be coarse
    folder.write("model", bytes);
    std::filesystem::last_write_time(path, modified);
  }
  const File changed(path);
  CHECK(awaited(ContentHash({&changed}, folder / "records", 0)) == hash_at_once(path));
}

}  // namespace strata::prefix_cache
