// Writes GGUF files.
#pragma once

#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/gguf/metadata.hpp"
#include "runtime/gguf/model_file.hpp"
#include "runtime/gguf/tensor.hpp"

namespace strata::gguf {

class Writer {
 public:
  // Gives a tensor's bytes when its turn to be written comes, so that only one tensor is in memory at a time.
  using Source = std::function<std::vector<std::byte>()>;

  Writer() = default;
  // Starts as a one-file copy of `model`, which must outlive the writer.
  explicit Writer(const ModelFile& model);

  Metadata& metadata() { return metadata_; }

  // Adds a tensor, or replaces the one of that name. Trailing extents of 0 count as 1, so {64, 8} is a matrix.
  void set_tensor(std::string name, strata_type type, Shape shape, Source source);
  // The same, from a copy of `bytes`.
  void set_tensor(std::string name, strata_type type, Shape shape, std::span<const std::byte> bytes);
  void erase_tensor(std::string_view name);

  // `path` appears whole or not at all.
  void write(const std::filesystem::path& path) const;

 private:
  struct Entry {
    std::string name;
    strata_type type;
    Shape shape;
    Source source;
  };

  Metadata metadata_;
  std::vector<Entry> entries_;
};

}  // namespace strata::gguf
