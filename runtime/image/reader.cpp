#include "runtime/image/reader.hpp"

#include <xxhash.h>

#include <bit>

#include "runtime/image/decoding.hpp"

namespace strata::image {

SharedImage Reader::inspect(std::string file) const {
  const Size size = rule_.fit(upright_size(file));
  const auto hash = std::bit_cast<Hash>(XXH3_128bits_withSeed(file.data(), file.size(), tower_hash_));
  return std::make_shared<Image>(
      Image{std::move(file), hash, {size.width / rule_.cell_side, size.height / rule_.cell_side}});
}

void Reader::check(const Image& image) const {
  if (sound_.find(image.hash)) return;
  while (!decodings_.try_acquire_for(std::chrono::milliseconds(100))) {  // libstdc++'s acquire can miss a release
  }
  const std::shared_ptr<void> turn(nullptr, [&](void*) { decodings_.release(); });
  static_cast<void>(pixels(image));
  sound_.add(image.hash, {}, 1);
}

std::shared_ptr<const Pixels> Reader::pixels(const Image& image) const {
  if (auto kept = pixels_.find(image.hash)) return kept;
  const Size size{image.cells.width * rule_.cell_side, image.cells.height * rule_.cell_side};
  return pixels_.add(image.hash, resample(decode(image.file), size), 3 * size.pixels());
}

}  // namespace strata::image
