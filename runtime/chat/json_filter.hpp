// Makes an answer a JSON document.
#pragma once

#include <memory>
#include <string_view>

#include "runtime/engine/request.hpp"
#include "runtime/text/tokenizer.hpp"

namespace strata::chat {

// Allows the tokens of one document that satisfies `schema` (see text::compile_json_schema), then only an end of the
// reply. `tokenizer` must outlive it. Throws engine::InvalidRequest if the schema is not JSON.
std::shared_ptr<engine::TokenFilter> json_filter(const text::Tokenizer& tokenizer, std::string_view schema);

}  // namespace strata::chat
