// Where tests find their files. They run in the repository's root, and no path is compiled in, so a build can
// be moved to another machine.
#pragma once

#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>
#include <vector>

namespace strata::test {

inline std::filesystem::path fixture(std::string_view name) { return std::filesystem::path("tests/fixtures") / name; }

std::filesystem::path build_dir();
std::filesystem::path cpu_plugin_file();
// Of a plugin that only the tests have.
std::filesystem::path test_plugin_file(const std::string& name);

// A raw little-endian array.
template <class Element>
std::vector<Element> read_array(const std::filesystem::path& path) {
  std::vector<Element> elements(std::filesystem::file_size(path) / sizeof(Element));
  std::ifstream(path, std::ios::binary)
      .read(reinterpret_cast<char*>(elements.data()), static_cast<std::streamsize>(elements.size() * sizeof(Element)));
  return elements;
}

}  // namespace strata::test
