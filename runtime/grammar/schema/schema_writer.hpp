// Writes the grammar of a schema's values.
#pragma once

#include <deque>
#include <map>
#include <span>

#include "runtime/grammar/schema/schema.hpp"

namespace strata::grammar {

// From here on, values that have no rule yet may be anything.
inline constexpr size_t roomy_grammar_bytes = size_t{1} << 20;

// One space, or a line end and its indentation: enough for any usual layout, and too little for a model to get lost in.
std::string json_space(Ebnf& ebnf);

// The values and shapes that it is asked for must be writable.
class SchemaWriter {
 public:
  // The references must outlive it. Where the grammar gets too large, it relaxes it and notes that in `shortfall`.
  SchemaWriter(Ebnf& ebnf, const Schema& schema, Shortfall& shortfall)
      : ebnf_(ebnf), schema_(schema), shortfall_(shortfall) {}

  std::string json(Schema::ValueId value);
  std::string json_of_shape(Schema::ShapeId shape);
  // As a model writes it between tags: a string has no quotes or escapes, and holds none of `tags`, which
  // begin with "<".
  std::string bare(Schema::ValueId value, std::span<const std::string_view> tags);
  // The text of a key that is none of the shape's named ones, and has none of the characters in `barred`.
  std::string other_key(const Schema::Shape& shape, std::string_view barred);

 private:
  using Shape = Schema::Shape;

  std::string name_of(Schema::ValueId value);
  void define_pending();
  std::string shape_rule(Schema::ShapeId id);
  std::string write_shape(const Shape& shape);
  std::string write_array(const Shape& shape);
  std::string write_object(const Shape& shape);
  std::string write_list(std::string_view open, std::span<const std::string> openings, std::string_view close);
  std::string bare_string(const Shape& shape, std::span<const std::string_view> tags);

  Ebnf& ebnf_;
  const Schema& schema_;
  Shortfall& shortfall_;
  std::map<Schema::ValueId, std::string> value_rules_;
  std::map<Schema::ShapeId, std::string> shape_rules_;
  std::map<Schema::ValueId, std::string> bare_rules_;
  std::map<Numbers, std::string> number_rules_;
  std::set<Schema::ValueId> keys_;       // which stay strings when they are relaxed
  std::deque<Schema::ValueId> pending_;  // named, and not defined yet
};

// The whole grammar of one document.
std::string document_grammar(const Schema& schema, Shortfall& shortfall);

}  // namespace strata::grammar
