// Checks a file's bytes against the hub's list.
#pragma once

#include "runtime/library/hub/variants.hpp"
#include "runtime/platform/digest.hpp"

namespace strata::hub {

// SHA-256 for a large file. For one that git holds itself, the list has only git's id, which is a SHA-1.
class Checksum {
 public:
  // Throws if the entry has neither.
  explicit Checksum(const Entry& file);

  void add(std::string_view bytes) { digest_.add(bytes); }
  // Call it once, after the last byte.
  [[nodiscard]] bool matches();

 private:
  std::string expected_;
  Digest digest_;
};

}  // namespace strata::hub
