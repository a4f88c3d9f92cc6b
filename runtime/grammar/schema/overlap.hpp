// A grammar takes oneOf for anyOf, which is the same if no value has two of the alternatives' shapes.
#pragma once

#include <span>

#include "runtime/grammar/schema/schema.hpp"

namespace strata::grammar {

// False only if it is sure: shapes differ in their type, their literals, or those of a required member. Adds
// to `work`, and gives up at `max_work`.
bool may_overlap(const Schema& schema, std::span<const Schema::ShapeId> shapes, size_t& work, size_t max_work);

}  // namespace strata::grammar
