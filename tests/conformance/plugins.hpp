// Loads plugins for the tests of this folder.
#pragma once

#include <dlfcn.h>
#include <strata/plugin.h>

#include <cstdlib>
#include <stdexcept>
#include <string>

#include "tests/support/paths.hpp"

namespace strata::conformance {

inline std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

// The library stays loaded.
inline const strata_plugin& load(const std::filesystem::path& path) {
  void* library = dlopen(std::filesystem::absolute(path).c_str(), RTLD_NOW);
  void* entry = library == nullptr ? nullptr : dlsym(library, STRATA_PLUGIN_ENTRY_NAME);
  if (entry == nullptr) throw std::runtime_error(dlerror());
  return *reinterpret_cast<decltype(&strata_plugin_entry)>(entry)(STRATA_ABI_MAJOR, STRATA_ABI_MINOR);
}

inline const strata_plugin& cpu_plugin() { return load(test::cpu_plugin_file()); }

}  // namespace strata::conformance
