// The values that a JSON schema allows, with its references followed and its intersections worked out. XGrammar's own
// reader of schemas heeds only one keyword among $ref, enum, anyOf, allOf and type, and no bound beside multipleOf.
#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/grammar/regex.hpp"
#include "runtime/grammar/schema/numbers.hpp"

namespace strata::grammar {

// Where a document that keeps to the shapes may still break its schema.
struct Shortfall {
  std::set<std::string_view> keywords;  // that are not enforced in full
  bool is_over_a_limit = false;         // the schema was too large, so some of its values may be anything
  bool is_unsatisfiable = false;        // so the document may be anything

  void add(const Shortfall& other);
  // A sentence for the client; empty if there is none.
  [[nodiscard]] std::string describe() const;
};

// Immutable once compiled, so any thread may use it.
struct Schema {
  static constexpr uint32_t max_depth = 64;  // of what a schema may require
  static constexpr uint32_t max_alternatives = 256;

  using ShapeId = uint32_t;  // an index of `shapes`
  using ValueId = uint32_t;  // an index of `values`
  static constexpr ValueId any_value = 0;
  static constexpr ValueId any_string = 1;

  struct Member {
    std::string name;  // empty for an item
    ValueId value = any_value;
    bool is_required = false;
  };

  // One way to write a value.
  struct Shape {
    enum class Kind : uint8_t { literal, string, number, array, object };

    Kind kind = Kind::literal;
    std::vector<std::string> literals;     // as JSON, sorted
    std::shared_ptr<const Regex> pattern;  // which a string matches whole
    Numbers numbers;
    std::vector<Member> members;  // an object's named ones, in their order, or an array's first items
    ValueId rest = any_value;     // further items or members
    ValueId keys = any_string;    // of further members
    bool invites_rest = true;     // else they are valid, but not written
    int64_t least = 0;            // these two count characters, items or members
    int64_t most = unbounded;
    bool is_writable = false;  // some value has it
  };

  struct Value {
    std::vector<ShapeId> shapes;  // the writable ones
  };

  [[nodiscard]] bool is_writable(ValueId value) const { return !values[value].shapes.empty(); }

  std::vector<Shape> shapes;  // values share them
  std::vector<Value> values;
  ValueId root = any_value;
  Shortfall shortfall;
  size_t work = 0;  // of compiling it, in keys and items
};

// Takes any JSON schema, as text: {} allows every value and {"type":"object"} every object. Throws
// std::invalid_argument if parse_json refuses it.
Schema compile_schema(std::string_view schema);

// Whether `json` is a valid text of that value. Patterns and formats are not checked.
bool fits(const Schema& schema, Schema::ValueId value, std::string_view json);

}  // namespace strata::grammar
