#include "runtime/grammar/schema/schema_keywords.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <utility>

namespace strata::grammar::keywords {
namespace {

using Shape = Schema::Shape;
using Kind = Shape::Kind;
using ValueId = Schema::ValueId;

class KeywordReader {
 public:
  KeywordReader(const InnerValue& value_for, size_t& work, Shortfall& shortfall)
      : value_for_(value_for), work_(work), shortfall_(shortfall) {}

  std::vector<Shape> read(const Parts& parts) {
    for (const Json* part : parts) {
      if (*part == false) return {};
      for (const Json& value : *part) work_ += std::max<size_t>(value.size(), 1);
    }
    std::vector<Shape> shapes(1);  // the first gathers the literals
    add_shapes(parts, shapes);
    std::ranges::sort(shapes.front().literals);
    if (shapes.front().literals.empty()) shapes.erase(shapes.begin());
    return shapes;
  }

 private:
  std::string spell(const Json& value) {
    std::string spelling = value.dump();
    work_ += spelling.size() / bytes_per_work;
    return spelling;
  }

  static bool allows_type(const Parts& parts, const std::string& type) {
    const auto covers = [&](const Json& named) { return named == type || (type == "integer" && named == "number"); };
    return std::all_of(parts.begin(), parts.end(), [&](const Json* part) {
      const Json* named = field(*part, "type");
      return named == nullptr || std::any_of(named->begin(), named->end(), covers);  // a string is its own one item
    });
  }

  static bool mentions(const Parts& parts, const std::string& keyword) {
    return std::any_of(parts.begin(), parts.end(), [&](const Json* part) { return field(*part, keyword) != nullptr; });
  }

  void add_shapes(const Parts& parts, std::vector<Shape>& shapes) {
    if (add_enumerated(parts, shapes.front().literals)) return;
    // Strictly, a schema without a type allows all types, but its author means the one that it describes.
    const bool is_typed = mentions(parts, "type");
    if (!is_typed && mentions(parts, "properties")) return shapes.push_back(object_shape(parts));
    if (!is_typed && mentions(parts, "items")) return shapes.push_back(array_shape(parts));

    std::vector<std::string>& literals = shapes.front().literals;
    if (allows_type(parts, "null")) literals.emplace_back("null");
    if (allows_type(parts, "boolean")) literals.insert(literals.end(), {"true", "false"});
    if (allows_type(parts, "string")) shapes.push_back(string_shape(parts));
    if (allows_type(parts, "integer")) shapes.push_back(number_shape(parts));
    if (allows_type(parts, "array")) shapes.push_back(array_shape(parts));
    if (allows_type(parts, "object")) shapes.push_back(object_shape(parts));
  }

  // False if no part lists its values.
  bool add_enumerated(const Parts& parts, std::vector<std::string>& literals) {
    if (!mentions(parts, "enum") && !mentions(parts, "const")) return false;
    const Shape text = counted(Kind::string, parts, "minLength", "maxLength");
    const Numbers numbers = number_shape(parts).numbers;
    std::map<std::string, size_t> votes;
    std::map<std::string, bool> allowed_types;
    size_t voters = 0;
    const auto vote = [&](const Json& value) {
      const bool is_whole = value.is_number() && std::trunc(value.get<double>()) == value.get<double>();
      const auto [type, is_new] = allowed_types.try_emplace(is_whole ? "integer" : value.type_name());
      if (is_new) type->second = allows_type(parts, type->first);
      if (!type->second || (value.is_string() && !has_length(text, value.get_ref<const std::string&>()))) return;
      if (value.is_number() && !has_number(numbers, value)) return;
      if (value.is_string()) note_any(parts, {"pattern"});
      if (value.is_array()) note_any(parts, {"items", "prefixItems", "minItems", "maxItems"});
      if (value.is_object()) note_any(parts, {"properties", "required", "additionalProperties"});
      if (size_t& count = votes[spell(value)]; count == voters) ++count;
    };
    for (const Json* part : parts) {
      if (const Json* constant = field(*part, "const")) {
        vote(*constant);
        ++voters;
      }
      if (const Json* values = list(*part, "enum")) {
        std::for_each(values->begin(), values->end(), vote);
        ++voters;
      }
    }
    for (const auto& [spelling, count] : votes) {
      if (count == voters) literals.push_back(spelling);
    }
    return voters > 0;
  }

  void note_any(const Parts& parts, std::initializer_list<const char*> keywords) {
    for (const char* keyword : keywords) {
      if (mentions(parts, keyword)) shortfall_.keywords.insert(keyword);
    }
  }

  template <class Use>
  static void for_numbers(const Parts& parts, const std::string& keyword, const Use& use) {
    for (const Json* part : parts) {
      if (const Json* value = field(*part, keyword); value != nullptr && value->is_number()) use(*value, *part);
    }
  }

  static Shape counted(Kind kind, const Parts& parts, const std::string& least, const std::string& most) {
    Shape shape{.kind = kind};
    const auto count = [](const Json& bound) { return static_cast<int64_t>(std::clamp<double>(bound, -1, unbounded)); };
    for_numbers(parts, least,
                [&](const Json& bound, const Json&) { shape.least = std::max(shape.least, count(bound)); });
    for_numbers(parts, most, [&](const Json& bound, const Json&) { shape.most = std::min(shape.most, count(bound)); });
    return shape;
  }

  Shape number_shape(const Parts& parts) {
    Shape shape{.kind = Kind::number};
    Numbers& numbers = shape.numbers;
    numbers.are_integers = !allows_type(parts, "number");
    if (numbers.are_integers) numbers.step = decimal_one;
    const auto bound = [&](const char* inclusive, const char* exclusive, double inwards, const auto& narrow) {
      // Clients compare doubles, so a value has to differ from an exclusive bound as a double too.
      const auto exclude = [&](const Json& value, const Json&) {
        narrow(decimals_around(std::nextafter(value.get<double>(), inwards)));
      };
      for_numbers(parts, exclusive, exclude);
      for_numbers(parts, inclusive, [&](const Json& value, const Json& part) {
        const Json* flag = field(part, exclusive);  // as in the fourth draft
        flag != nullptr&&* flag == true ? exclude(value, part) : narrow(decimals_of(value));
      });
    };
    bound("minimum", "exclusiveMinimum", HUGE_VAL,
          [&](DecimalBounds at) { numbers.least = std::max(numbers.least, at.above); });
    bound("maximum", "exclusiveMaximum", -HUGE_VAL,
          [&](DecimalBounds at) { numbers.most = std::min(numbers.most, at.below); });
    for_numbers(parts, "multipleOf", [&](const Json& value, const Json&) {
      const DecimalBounds factor = decimals_of(value);
      if (factor.below <= 0 || factor.below != factor.above || !numbers.narrow_to_multiples_of(factor.below))
        shortfall_.keywords.insert("multipleOf");
    });
    return shape;
  }

  // Only one pattern or format can be followed.
  Shape string_shape(const Parts& parts) {
    Shape shape = counted(Kind::string, parts, "minLength", "maxLength");
    const Json* followed = nullptr;
    for (const char* keyword : {"pattern", "format"}) {
      for (const Json* part : parts) {
        const Json* text = field(*part, keyword);
        if (text == nullptr || !text->is_string() || (followed != nullptr && *followed == *text)) continue;
        if (!shape.pattern && follow_pattern(keyword, text->get_ref<const std::string&>(), shape)) {
          followed = text;
        } else {
          shortfall_.keywords.insert(keyword);
        }
      }
    }
    return shape;
  }

  // False if the shape falls short of it.
  bool follow_pattern(std::string_view keyword, const std::string& text, Shape& shape) {
    const bool is_format = keyword == "format";
    const std::optional<std::string> pattern = is_format ? pattern_of_format(text) : text;
    if (!pattern) return false;
    work_ += pattern->size();
    try {
      ParsedRegex parsed = parse_regex(*pattern, is_format ? Match::whole : Match::anywhere);
      work_ += parsed.size;
      if (!narrow_length(parsed.regex, shape.least, shape.most)) {
        if (parsed.regex.least < shape.least) shortfall_.keywords.insert("minLength");
        if (parsed.regex.most > shape.most) shortfall_.keywords.insert("maxLength");
        shape.least = 0;
        shape.most = unbounded;
      }
      shape.pattern = std::make_shared<const Regex>(std::move(parsed.regex));
      return !parsed.is_looser;
    } catch (const RegexError&) {
      return false;
    }
  }

  // The value that must satisfy what `pick` finds in each part.
  template <class Pick>
  ValueId inner_value(const Parts& parts, const Pick& pick) {
    Parts inner;
    for (const Json* part : parts) {
      if (const Json* schema = pick(*part)) inner.push_back(schema);
    }
    work_ += parts.size();
    return value_for_(std::move(inner));
  }

  // Older drafts call these `items`, and the others `additionalItems`.
  static const Json* first_items(const Json& schema) {
    const Json* items = list(schema, "prefixItems");
    return items != nullptr ? items : list(schema, "items");
  }

  ValueId item_value(const Parts& parts, size_t index) {
    return inner_value(parts, [&](const Json& part) {
      if (const Json* first = first_items(part); first != nullptr && index < first->size()) return &(*first)[index];
      return field(part, list(part, "items") != nullptr ? "additionalItems" : "items");
    });
  }

  Shape array_shape(const Parts& parts) {
    Shape shape = counted(Kind::array, parts, "minItems", "maxItems");
    for (const Json* part : parts) {
      const Json* first = first_items(*part);
      while (first != nullptr && shape.members.size() < first->size()) {
        shape.members.push_back({.value = item_value(parts, shape.members.size())});
      }
    }
    shape.rest = item_value(parts, shape.members.size());
    return shape;
  }

  static const Json* other_properties(const Json& schema) {
    return field(schema, "patternProperties") != nullptr ? nullptr : field(schema, "additionalProperties");
  }

  Shape object_shape(const Parts& parts) {
    Shape shape = counted(Kind::object, parts, "minProperties", "maxProperties");
    std::map<std::string, size_t> places;
    const auto member = [&](const std::string& name) -> Schema::Member& {
      work_ += name.size() / bytes_per_work;
      const auto [found, is_new] = places.try_emplace(name, places.size());
      if (is_new) {
        shape.members.push_back({name, inner_value(parts, [&](const Json& part) {
                                   const Json* properties = field(part, "properties");
                                   const Json* named = properties != nullptr ? field(*properties, name) : nullptr;
                                   return named != nullptr ? named : other_properties(part);
                                 })});
      }
      return shape.members[found->second];
    };
    for (const Json* part : parts) {
      const Json* properties = field(*part, "properties");
      if (properties == nullptr || !properties->is_object()) continue;
      for (auto property = properties->begin(); property != properties->end(); ++property) member(property.key());
    }
    for (const Json* part : parts) {
      const Json* required = list(*part, "required");
      if (required == nullptr) continue;
      for (const Json& name : *required) {
        if (name.is_string()) member(name.get_ref<const std::string&>()).is_required = true;
      }
    }
    shape.rest = inner_value(parts, other_properties);
    if (shape.members.empty()) {
      shape.keys = key_value(parts);
      return shape;
    }
    // A model that may invent members does, so it has to be invited.
    shape.invites_rest = mentions(parts, "additionalProperties");
    note_any(parts, {"propertyNames"});
    if (std::exchange(shape.least, 0) > std::ranges::count(shape.members, true, &Schema::Member::is_required))
      shortfall_.keywords.insert("minProperties");
    if (std::exchange(shape.most, unbounded) < (shape.invites_rest ? unbounded : std::ssize(shape.members)))
      shortfall_.keywords.insert("maxProperties");
    return shape;
  }

  ValueId key_value(const Parts& parts) {
    Parts names{&string_type()};
    for (const Json* part : parts) {
      if (const Json* schema = field(*part, "propertyNames")) names.push_back(schema);
    }
    return names.size() == 1 ? Schema::any_string : value_for_(std::move(names));
  }

  const InnerValue& value_for_;
  size_t& work_;
  Shortfall& shortfall_;
};

}  // namespace

const Json* field(const Json& schema, const std::string& name) {
  const auto found = schema.find(name);
  return found == schema.end() ? nullptr : &*found;
}

const Json* list(const Json& schema, const std::string& name) {
  const Json* value = field(schema, name);
  return value != nullptr && value->is_array() ? value : nullptr;
}

bool shapes_a_value(const Json& schema) {
  static constexpr auto keywords = std::to_array<std::string_view>(
      {"type",          "enum",          "const",   "properties",   "required",         "additionalProperties",
       "minProperties", "maxProperties", "items",   "prefixItems",  "minItems",         "maxItems",
       "minLength",     "maxLength",     "minimum", "maximum",      "exclusiveMinimum", "exclusiveMaximum",
       "multipleOf",    "pattern",       "format",  "propertyNames"});
  return schema == false || std::ranges::any_of(keywords, [&](std::string_view key) { return schema.contains(key); });
}

void note_unknown_keywords(const Json& schema, Shortfall& shortfall) {
  static constexpr auto keywords = std::to_array<std::string_view>(
      {"$dynamicRef", "$recursiveRef", "contains", "dependencies", "dependentRequired", "dependentSchemas", "if", "not",
       "patternProperties", "unevaluatedItems", "unevaluatedProperties"});
  for (const std::string_view keyword : keywords) {
    if (schema.contains(keyword)) shortfall.keywords.insert(keyword);
  }
  if (const Json* unique = field(schema, "uniqueItems"); unique != nullptr && *unique == true)
    shortfall.keywords.insert("uniqueItems");
}

const Json& string_type() {
  static const Json schema{{"type", "string"}};
  return schema;
}

DecimalBounds decimals_of(const Json& number) {
  const bool is_exact = number.is_number_integer() && std::abs(number.get<double>()) < 1e18;
  if (!is_exact) return decimals_around(number.get<double>());
  return {number.get<int64_t>() * decimal_one, number.get<int64_t>() * decimal_one};
}

bool has_number(const Numbers& numbers, const Json& number) {
  return numbers.contains(std::clamp(decimals_of(number).below, -largest_decimal / decimal_one * decimal_one,
                                     largest_decimal / decimal_one * decimal_one));
}

bool has_length(const Shape& shape, std::string_view text) {
  const int64_t length = std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
  return length >= shape.least && length <= shape.most;
}

std::vector<Shape> shapes_from_keywords(const Parts& parts, const InnerValue& inner_value, size_t& work,
                                        Shortfall& shortfall) {
  return KeywordReader(inner_value, work, shortfall).read(parts);
}

}  // namespace strata::grammar::keywords
