#include "runtime/backend/registry.hpp"

#include <fstream>

#include "runtime/platform/files/file.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/paths.hpp"
#include "tests/support/scratch_folder.hpp"

namespace strata::backend {
namespace {

std::filesystem::path folder_of(const std::string& flaw) { return test::test_plugin_file(flaw).parent_path(); }

DeviceRequest request_for(const std::string& flaw) { return {.backend = flaw, .plugin_dirs = {folder_of(flaw)}}; }

bool has_real_gpu() {
  const Candidate best = find_candidates({}).front();
  return best.passed_over.empty() && !best.is_host;
}

TEST_CASE("a named backend that cannot be used is refused with the reason, and never replaced") {
  const auto [flaw, reason] = GENERATE(table<std::string, std::string>({
      {"other_major", plugin_file_name("other_major") + " is built for plugin ABI 2.0"},
      {"no_entry", plugin_file_name("no_entry") + " is not a Strata plugin"},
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
  std::ofstream(folder.path() / plugin_file_name("text")) << "not a library";
  CHECK_THROWS_WITH(open_best_device({.backend = "text", .plugin_dirs = {folder.path()}}),
                    ContainsSubstring(plugin_file_name("text") + " does not load"));
  CHECK_THROWS_WITH(open_best_device({.backend = "absent"}), ContainsSubstring("no " + plugin_file_name("absent")));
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

TEST_CASE("an integrated GPU comes after any card, however much memory it claims") {
  CHECK_FALSE(open_best_device({.plugin_dirs = {folder_of("integrated"), folder_of("newer_minor")}}).is_integrated());
  if (has_real_gpu()) return;
  std::string announced;
  const Device device = open_best_device({.plugin_dirs = {folder_of("integrated"), folder_of("old_card")}},
                                         [&](const std::string& message) { announced = message; });
  CHECK(device.is_integrated());
  CHECK_THAT(announced, ContainsSubstring("runs on the integrated GPU") && ContainsSubstring("too old"));
}

TEST_CASE("advice to install a driver or a library appears only where the plugin's card is", "[posix]") {
  const std::string flaw = GENERATE("no_card", "no_library");
  const test::ScratchFolder root;
  const auto reason = [&] { return find_candidates(std::array{folder_of(flaw)}, flaw, root.path()).at(0).passed_over; };
  const auto add_device = [&](const std::string& address, const char* vendor, const char* pci_class) {
    write_file_atomically(root / "sys/bus/pci/devices" / address / "vendor", vendor);
    write_file_atomically(root / "sys/bus/pci/devices" / address / "class", pci_class);
  };
  add_device("0000:00:02.0", "0x8086\n", "0x030000\n");  // another maker's card
  add_device("0000:00:14.0", "0xfffe\n", "0x0c0330\n");  // this maker's USB controller
  CHECK(reason() == "this machine has no card for it");
  SECTION("with the card") {
    add_device("0000:01:00.0", "0xfffe\n", GENERATE("0x030000\n", "0x030200\n", "0x120000\n"));
    CHECK_THAT(reason(), ContainsSubstring("install the") && !ContainsSubstring("ignore"));
  }
  SECTION("under WSL, which hides the maker") {
    write_file_atomically(root / "dev/dxg", "");
    CHECK_THAT(reason(), ContainsSubstring("install the") && ContainsSubstring("ignore this unless"));
  }
  SECTION("a start on the processor does not mention the plugin") {
    std::string announced;
    open_best_device({.plugin_dirs = {folder_of(flaw)}}, [&](const std::string& message) { announced = message; });
    CHECK_THAT(announced, !ContainsSubstring(flaw));
  }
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
