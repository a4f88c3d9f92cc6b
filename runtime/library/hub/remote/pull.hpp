// From a model's name to its files on this machine.
#pragma once

#include "runtime/library/hub/local/library.hpp"
#include "runtime/library/hub/remote/download.hpp"

namespace strata::hub {

// For Qwen3.8-Flash-Next from a repository that has none.
inline constexpr std::string_view published_draft_head = "unsloth/Qwen3.8-Flash-Next-GGUF:MTP";

// Downloads what is missing or differs, and returns the path of the first shard. A model that cannot be run is refused
// first. A draft head comes along if the model can use one. A repository that has only a safetensors checkpoint is
// converted.
std::filesystem::path pull(const Name& name, const std::string& revision, const Library& library, const Access& access,
                           const Observer& observer);

}  // namespace strata::hub
