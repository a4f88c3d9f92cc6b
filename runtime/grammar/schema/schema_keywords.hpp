// What the keywords of JSON schemas make of one value, once references are followed and alternatives chosen.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "runtime/grammar/schema/schema.hpp"
#include "runtime/text/json.hpp"

namespace strata::grammar::keywords {

// Schemas that all apply to one value.
using Parts = std::vector<const Json*>;
// Gives the value of an item or a property.
using InnerValue = std::function<Schema::ValueId(Parts)>;

// The work of compiling is counted in keys, items, and runs of this many bytes.
constexpr size_t bytes_per_work = 64;

// Null if there is none, or for `list` if it is no array.
const Json* field(const Json& schema, const std::string& name);
const Json* list(const Json& schema, const std::string& name);

// The schema of any string.
const Json& string_type();

DecimalBounds decimals_of(const Json& number);
// One beyond the decimals' range counts as the last integer in it.
bool has_number(const Numbers& numbers, const Json& number);
bool has_length(const Schema::Shape& shape, std::string_view text);

// False if shapes_from_keywords would make the same shapes without it.
bool shapes_a_value(const Json& schema);

// Adds those that no shape can express.
void note_unknown_keywords(const Json& schema, Shortfall& shortfall);

// The ways to write a value that satisfies all `parts`. Adds to `work`.
std::vector<Schema::Shape> shapes_from_keywords(const Parts& parts, const InnerValue& inner_value, size_t& work,
                                                Shortfall& shortfall);

}  // namespace strata::grammar::keywords
