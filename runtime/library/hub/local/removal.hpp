// Deletes a model from Strata's own folder.
#pragma once

#include "runtime/library/hub/local/library.hpp"

namespace strata::hub {

// `typed` is a name or a path, as LocalModel::argument gives them. A repository's draft heads and vision towers go with
// its last model. Returns the bytes freed. Throws hub::Error, and deletes nothing, unless that names one model of ours.
uint64_t remove_model(const Library& library, const std::string& typed);

}  // namespace strata::hub
