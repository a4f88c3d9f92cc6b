#include "runtime/backend/registry.hpp"

#include <fstream>

#include "tests/support/catch.hpp"
#include "tests/support/paths.hpp"
#include "tests/support/scratch_folder.hpp"

namespace strata::backend {
namespace {

std::filesystem::path folder_of(const std::string& flaw) { return test::build_dir() / "tests/plugins" / flaw; }

DeviceRequest request_for(const std::string& flaw) { return {.backend = flaw, .plugin_dirs = {folder_of(flaw)}}; }

bool has_real_gpu() {
  const Candidate best = find_candidates({}).front();
  return best.passed_over.empty() && !best.is_host;
}

TEST_CASE("a named backend that cannot be used is refused with the reason, and never replaced") {
  const auto [flaw, reason] = GENERATE(table<std::string, std::string>({
      {"other_major", "libstrata_other_major.so is built for plugin ABI 2.0"},
      {"no_entry", "libstrata_no_entry.so is not a Strata plugin"},
      {"short_table", "leaves entries of its function table out"},
      {"no_driver", "install the driver"},
      {"old_card", "(Card 0): too old"},
  }));
  CHECK_THROWS_WITH(open_best_device(request_for(flaw)), ContainsSubstring(reason));
}

TEST_CASE("a plugin that lacks an op or a format is refused with the list") {
  DeviceRequest request = request_for("no_attention");
  request.requirements.ops = {STRATA_OP_MATMUL};
  CHECK_NOTHROW(open_best_device(request));
  request.requirements = {.ops = {STRATA_OP_MATMUL, STRATA_OP_ATTENTION}, .types = {STRATA_TYPE_Q2_0}};
  CHECK_THROWS_WITH(open_best_device(request), ContainsSubstring("needs: the op attention, Q2_0 weights;"));
}

TEST_CASE("a plugin of a newer minor version loads") {
  CHECK(open_best_device(request_for("newer_minor")).plugin().name() == "newer_minor");
}

TEST_CASE("a file that is no library, a missing plugin and a missing folder are named") {
  const test::ScratchFolder folder;
  std::ofstream(folder.path() / "libstrata_text.so") << "not a library";
  CHECK_THROWS_WITH(open_best_device({.backend = "text", .plugin_dirs = {folder.path()}}),
                    ContainsSubstring("libstrata_text.so does not load"));
  CHECK_THROWS_WITH(open_best_device({.backend = "absent"}), ContainsSubstring("no libstrata_absent.so"));
  CHECK_THROWS_WITH(open_best_device({.plugin_dirs = {folder.path() / "absent"}}),
                    ContainsSubstring("absent does not exist"));
}

TEST_CASE("any working card comes before the processor, however small") {
  std::string announced;
  const Device device = open_best_device({.plugin_dirs = {folder_of("no_driver"), folder_of("newer_minor")}},
                                         [&](const std::string& message) { announced = message; });
  CHECK_FALSE(device.is_host());
  CHECK(announced.empty());
}

TEST_CASE("falling back to the processor is announced with the reasons") {
  if (has_real_gpu()) {
    WARN("skipped: this machine has a GPU");
    return;
  }
  std::string announced;
  const Device device = open_best_device({.plugin_dirs = {folder_of("no_driver"), folder_of("other_major")}},
                                         [&](const std::string& message) { announced = message; });
  CHECK(device.is_host());
  CHECK_THAT(announced, ContainsSubstring("runs on the CPU") && ContainsSubstring("install the driver") &&
                            ContainsSubstring("plugin ABI 2.0"));
}

TEST_CASE("the working directory is never searched") {
  const auto root = std::filesystem::current_path();
  std::filesystem::current_path(folder_of("newer_minor"));
  const auto found = find_candidates({}, "newer_minor");
  std::filesystem::current_path(root);
  CHECK(found.empty());
}

TEST_CASE("a wrong plugin option is an error, not a reason to use another device") {
  CHECK_THROWS_WITH(open_best_device({.backend = "cpu", .options = {{"cpu", {{"colour", "red"}}}}}),
                    ContainsSubstring("colour"));
}

}  // namespace
}  // namespace strata::backend
