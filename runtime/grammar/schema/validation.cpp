// Checks a value against a schema's shapes.
#include <algorithm>
#include <map>

#include "runtime/grammar/schema/schema_keywords.hpp"

namespace strata::grammar {
namespace {

using Shape = Schema::Shape;

class Validator {
 public:
  explicit Validator(const Schema& schema) : schema_(schema) {}

  // Answers are kept, or alternatives within alternatives would take exponential time.
  bool fits(Schema::ValueId id, const Json& value) {
    if (id == Schema::any_value) return true;
    const auto [answer, is_new] = answers_.try_emplace({id, &value});
    if (!is_new) return answer->second;
    return answer->second = std::ranges::any_of(schema_.values[id].shapes, [&](Schema::ShapeId shape) {
             return has_shape(schema_.shapes[shape], value);
           });
  }

 private:
  bool has_shape(const Shape& shape, const Json& value) {
    const bool has_count = std::ssize(value) >= shape.least && std::ssize(value) <= shape.most;
    switch (shape.kind) {
      case Shape::Kind::literal: return std::ranges::binary_search(shape.literals, to_text(value));
      case Shape::Kind::string:
        return value.is_string() && keywords::has_length(shape, value.get_ref<const std::string&>());
      case Shape::Kind::number: return value.is_number() && keywords::has_number(shape.numbers, value);
      case Shape::Kind::array: return value.is_array() && has_count && has_items(shape, value);
      case Shape::Kind::object: return value.is_object() && has_count && has_members(shape, value);
    }
    return false;
  }

  bool has_items(const Shape& shape, const Json& array) {
    for (size_t i = 0; i < array.size(); ++i) {
      if (!fits(i < shape.members.size() ? shape.members[i].value : shape.rest, array[i])) return false;
    }
    return true;
  }

  bool has_members(const Shape& shape, const Json& object) {
    for (auto given = object.begin(); given != object.end(); ++given) {
      const auto named = std::ranges::find(shape.members, given.key(), &Schema::Member::name);
      if (!fits(named != shape.members.end() ? named->value : shape.rest, *given)) return false;
    }
    return std::ranges::all_of(shape.members, [&](const Schema::Member& member) {
      return !member.is_required || object.contains(member.name);
    });
  }

  const Schema& schema_;
  std::map<std::pair<Schema::ValueId, const Json*>, bool> answers_;
};

}  // namespace

bool fits(const Schema& schema, Schema::ValueId value, std::string_view json) {
  const std::optional<Json> parsed = try_parse_json(json);
  return parsed && Validator(schema).fits(value, *parsed);
}

}  // namespace strata::grammar
