#include "runtime/library/hub/remote/checksum.hpp"

#include <fmt/format.h>

#include "runtime/library/hub/name.hpp"
#include "runtime/text/ascii.hpp"

namespace strata::hub {
namespace {

constexpr size_t git_id_digits = 40;
constexpr size_t sha256_digits = 64;

}  // namespace

Checksum::Checksum(const Entry& file)
    : expected_(ascii::lower(file.digest)),
      digest_(expected_.size() == git_id_digits ? Digest::Kind::sha1 : Digest::Kind::sha256) {
  if (expected_.find_first_not_of("0123456789abcdef") != std::string::npos ||
      (expected_.size() != git_id_digits && expected_.size() != sha256_digits)) {
    throw Error(
        fmt::format("the hub withholds the checksum of {}, as it does for a gated model; accept the model's "
                    "terms on its page, and set HF_TOKEN to a token of that account",
                    file.path));
  }
  if (expected_.size() == git_id_digits) add(fmt::format("blob {}", file.bytes) + '\0');
}

bool Checksum::matches() { return fmt::format("{:02x}", fmt::join(digest_.finish(), "")) == expected_; }

}  // namespace strata::hub
