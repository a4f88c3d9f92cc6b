#include "runtime/experts/cache/profile.hpp"

#include "runtime/platform/files/file.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/paths.hpp"
#include "tests/support/scratch_folder.hpp"

namespace strata::experts {
namespace {

struct ProfileFolder {
  // Two layers of two experts, of which (1, 0) and (0, 1) are ranked.
  std::string bytes{
      "STRP\1\0\0\0\2\0\0\0\2\0\0\0\2\0\0\0\2\0\0\0"
      "\1\0\0\0\0\0\1\0"
      "\xFF\xFF\xFF\xFF\1\0\0\0\0\0\0\0\xFF\xFF\xFF\xFF",
      48};
  std::vector<ExpertId> ranking{2, 1};
  memory::ExpertShapes shapes{.experts_per_layer = 2, .layers = {{}, {}}};
  test::ScratchFolder folder;
  std::string notices;
  ProfileFiles::Notice notice = [this](const std::string& message) { notices += message; };
};

}  // namespace

TEST_CASE_METHOD(ProfileFolder, "a profile is read and written in the STRP layout") {
  CHECK(read_profile(folder.write("given", bytes), shapes) == ranking);
  write_profile(folder / "written", shapes, ranking);
  CHECK(read_whole_file(folder / "written", 100) == bytes);
}

TEST_CASE("a profile that 0.1.0 learned is read whole") {
  const auto path = test::fixture("released/0.1.0/profiles/tiny-qwen4exp-6524384.strp");
  memory::ExpertShapes shapes{.experts_per_layer = 16};
  shapes.layers.resize(8);
  std::vector<ExpertId> ranking = read_profile(path, shapes);
  REQUIRE(ranking.size() == 128);
  CHECK(ranking.front() == 6 * 16 + 2);
  std::ranges::sort(ranking);
  CHECK(std::ranges::adjacent_find(ranking) == ranking.end());
}

TEST_CASE_METHOD(ProfileFolder, "a profile that cannot be used is refused with the cause") {
  const auto refused = [&](size_t at, std::string_view changed, const std::string& cause) {
    const auto path = folder.write("bad", std::string(bytes).replace(at, changed.size(), changed));
    CHECK_THROWS_WITH(read_profile(path, shapes), ContainsSubstring(path.string()) && ContainsSubstring(cause));
  };
  refused(0, "G", "no STRP file");
  refused(4, "\2", "version 2");
  refused(8, "\x30", "is for 48 layers of 2 experts, but the model has 2 of 2");
  refused(23, "\x7F", "damaged");
  refused(26, "\2", "expert 2 of layer 1 does not exist");
  refused(28, {"\1\0\0", 3}, "ranked twice");
  for (size_t size = 0; size < bytes.size(); ++size) {
    CHECK_THROWS_AS(read_profile(folder.write("cut", bytes.substr(0, size)), shapes), FileError);
  }
}

TEST_CASE_METHOD(ProfileFolder, "the learned profile serves the next start, unless one is given") {
  ProfileFiles files{.learned = folder / "cache/learned"};
  CHECK(files.load(shapes, notice).empty());
  files.save(shapes, std::vector<ExpertId>{3}, notice);
  CHECK(files.load(shapes, notice) == std::vector<ExpertId>{3});
  files.given = folder.write("given", bytes);
  CHECK(files.load(shapes, notice) == ranking);
  CHECK(notices.empty());
}

TEST_CASE_METHOD(ProfileFolder, "trouble with the learned profile is only a notice") {
  CHECK(ProfileFiles{.learned = folder.write("learned", "noise")}.load(shapes, notice).empty());
  ProfileFiles{.learned = folder / "learned/below-a-file"}.save(shapes, ranking, notice);
  CHECK_THAT(notices, ContainsSubstring("learned anew") && ContainsSubstring("was not saved"));
}

}  // namespace strata::experts
