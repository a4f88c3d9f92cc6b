// Finds a model's draft head, which is in its own file or in another, and reads it.
#pragma once

#include <filesystem>
#include <optional>

#include "runtime/model/model.hpp"

namespace strata::model {

// The file that holds the draft head for `model`: `model` itself, or else the smallest fitting mtp*.gguf in its folder
// or in an MTP folder in or beside that. A `named` file or folder is the only place looked at, and must have one.
std::optional<std::filesystem::path> find_draft_head(const gguf::ModelFile& model, const std::filesystem::path& named);

// Throws gguf::Error unless `file` has a draft head for the trunk.
DraftHead read_draft_head(const gguf::ModelFile& file, const Config& trunk, WeightList& weights);

}  // namespace strata::model
