// Gathers the host's rows of the embedding and of the n-gram table for a launch.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "runtime/engine/prompt.hpp"
#include "runtime/kv_cache/kv_cache.hpp"
#include "runtime/model/lowering/inputs.hpp"
#include "runtime/platform/files/row_reader.hpp"

namespace strata::engine {

// One sequence's share of a launch: the last `rows` of its tokens.
struct Feed {
  kv_cache::Slot slot = 0;
  std::span<const Token> tokens;  // from position 0
  uint32_t rows = 0;
  std::span<const Medium> media;  // any among those rows have theirs

  [[nodiscard]] uint32_t length() const { return static_cast<uint32_t>(tokens.size()); }
  [[nodiscard]] uint32_t first_position() const { return length() - rows; }
};

uint32_t total_rows(std::span<const Feed> feeds);
// In their rows or before them.
bool have_images(std::span<const Feed> feeds);
model::InputLayout layout_for(const model::Model& model, std::span<const Feed> feeds);

// One thread at a time may use it.
class InputPacker {
 public:
  static size_t host_bytes(const model::Model& model, RowIo io);

  InputPacker(const gguf::ModelFile& file, const model::Model& model, RowIo io);

  // Fills their layout at `block`, but for the sequences and another stage's residual.
  void pack(std::span<const Feed> feeds, std::byte* block);
  // Starts reading the n-gram rows of the last of `tokens`. A few tokens before it are enough.
  void read_ahead(std::span<const Token> tokens);

 private:
  const model::Model& model_;
  std::optional<RowReader> ngram_reader_;
  std::vector<uint64_t> ngram_rows_;
};

}  // namespace strata::engine
