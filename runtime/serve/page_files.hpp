// The files of page/, which the build embeds.
#pragma once

#include <span>
#include <string_view>

namespace strata::serve {

struct PageFile {
  std::string_view name;
  std::string_view text;
};

std::span<const PageFile> page_files();

}  // namespace strata::serve
