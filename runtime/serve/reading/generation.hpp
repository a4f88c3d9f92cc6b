// The fields for sampling and for where a reply ends, which all APIs share.
#pragma once

#include "runtime/serve/dialect.hpp"
#include "runtime/serve/reading/fields.hpp"

namespace strata::serve {

// The model's defaults, under those fields. `cap_name` is the API's own name for the limit on tokens.
engine::Request read_request(const Fields& fields, const ServedModel& model, const std::string& cap_name);

// `field` and the items of `list` name the fault.
std::vector<Token> read_token_ids(JsonView list, const std::string& field);

}  // namespace strata::serve
