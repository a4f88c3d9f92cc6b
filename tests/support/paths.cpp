#include "tests/support/paths.hpp"

#include "runtime/backend/registry.hpp"

namespace strata::test {

std::filesystem::path build_dir() { return backend::installed_plugin_dir().parent_path().parent_path(); }

std::filesystem::path cpu_plugin_file() { return backend::installed_plugin_dir() / backend::plugin_file_name("cpu"); }

std::filesystem::path test_plugin_file(const std::string& name) {
  return build_dir() / "tests" / "plugins" / name / backend::plugin_file_name(name);
}

}  // namespace strata::test
