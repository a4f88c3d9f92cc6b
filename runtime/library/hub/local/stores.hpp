// Where other programs keep their models. Strata only reads there.
#pragma once

#include <filesystem>
#include <vector>

#include "runtime/library/hub/name.hpp"

namespace strata::hub {

struct Store {
  enum class Layout : uint8_t {
    by_name,    // OWNER/REPO/FILE, and files of their own above that
    snapshots,  // models--OWNER--REPO/snapshots/COMMIT/FILE, with the commit in refs/main
    blobs,      // manifests/HOST/SPACE/MODEL/TAG, each of which names a file in blobs/
  };

  std::string keeper;  // the program; empty for Strata
  Layout layout = Layout::by_name;
  std::filesystem::path folder;
};

// By the variables and settings that those programs read. The folders need not exist.
std::vector<Store> other_stores();
// Which holds its token and its cache. Relative if the environment names none.
std::filesystem::path hugging_face_home();

// A folder with the files of a repository.
struct Checkout {
  Name name;
  std::filesystem::path folder;
};
std::vector<Checkout> checkouts_in(const Store& store);

struct Blob {
  std::string name;  // such as "qwen3:8b"
  std::filesystem::path path;
};
std::vector<Blob> blobs_in(const Store& store);

// In order. A folder that cannot be listed is empty.
std::vector<std::filesystem::path> children(const std::filesystem::path& folder);

}  // namespace strata::hub
