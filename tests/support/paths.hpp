// Where tests find their files. They run in the repository's root, and no path is compiled in, so a build can
// be moved to another machine.
#pragma once

#include <filesystem>
#include <fstream>
#include <string_view>
#include <vector>

namespace strata::test {

inline std::filesystem::path fixture(std::string_view name) { return std::filesystem::path("tests/fixtures") / name; }

inline std::filesystem::path build_dir() {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path();
}

inline std::filesystem::path plugin_dir() { return build_dir() / "lib/strata"; }

// A raw little-endian array.
template <class Element>
std::vector<Element> read_array(const std::filesystem::path& path) {
  std::vector<Element> elements(std::filesystem::file_size(path) / sizeof(Element));
  std::ifstream(path, std::ios::binary)
      .read(reinterpret_cast<char*>(elements.data()), static_cast<std::streamsize>(elements.size() * sizeof(Element)));
  return elements;
}

}  // namespace strata::test
