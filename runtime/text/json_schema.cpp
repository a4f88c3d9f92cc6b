// Compiles a JSON schema into a JsonGrammar.
#include <algorithm>
#include <cmath>
#include <deque>
#include <map>
#include <stdexcept>

#include "runtime/text/json.hpp"
#include "runtime/text/json_grammar.hpp"

namespace strata::text {
namespace {

class SchemaCompiler {
 public:
  explicit SchemaCompiler(const Json& document) : document_(document) {}

  JsonGrammar compile() && {
    value_for({});
    value_for({&string_schema_});
    grammar_.root = value_for({&document_});
    for (ValueId id = 0; id < pending_.size(); ++id) {
      std::vector<Shape> shapes = shapes_of(pending_[id]);
      grammar_.values[id].shapes = std::move(shapes);
    }
    measure_depths();
    if (grammar_.values[grammar_.root].depth == JsonGrammar::impossible) grammar_.root = JsonGrammar::any_value;
    return std::move(grammar_);
  }

 private:
  using Shape = JsonGrammar::Shape;
  using Kind = Shape::Kind;
  using ValueId = JsonGrammar::ValueId;
  // Schemas that all apply to one value. A list of alternatives among them is one from which a choice has been made.
  using Parts = std::vector<const Json*>;

  // Intersections can multiply without end. Past these, a value may be anything.
  static constexpr size_t max_parts = 64;
  static constexpr size_t max_work = 250'000;  // in keys, items and pieces of text
  static constexpr size_t text_piece_bytes = 64;

  static const Json* field(const Json& schema, const std::string& name) {
    const auto found = schema.find(name);
    return found == schema.end() ? nullptr : &*found;
  }

  static const Json* list(const Json& schema, const std::string& name) {
    const Json* value = field(schema, name);
    return value != nullptr && value->is_array() ? value : nullptr;
  }

  static bool has(const Parts& parts, const Json* part) {
    return std::find(parts.begin(), parts.end(), part) != parts.end();
  }

  static size_t breadth(const Json& schema) {
    size_t total = 1;
    for (const Json& value : schema) total += 1 + value.size();
    return total;
  }

  std::string spell(const Json& value) {
    std::string spelling = value.dump();
    work_ += spelling.size() / text_piece_bytes;
    return spelling;
  }

  // What `schema` refers to if it constrains nothing itself, so that all such references share one value.
  [[nodiscard]] const Json* behind_plain_reference(const Json& schema) const {
    const Json* reference = field(schema, "$ref");
    if (reference == nullptr) return &schema;
    size_t annotations = 0;
    for (const char* key : {"title", "description", "default", "examples", "deprecated", "$comment"}) {
      annotations += schema.count(key);
    }
    const Json* target = schema.size() == 1 + annotations ? resolve(*reference) : nullptr;
    return target != nullptr ? target : &schema;
  }

  ValueId value_for(Parts parts) {
    if (parts.size() == 1) parts.front() = behind_plain_reference(*parts.front());
    const auto [found, is_new] = ids_.try_emplace(parts, static_cast<ValueId>(pending_.size()));
    if (is_new) {
      pending_.push_back(parts);
      grammar_.values.emplace_back();
    }
    return found->second;
  }

  std::vector<Shape> shapes_of(const Parts& parts) {
    std::vector<Shape> shapes(1);  // the first gathers the literals of all alternatives
    if (!add_alternatives(parts, shapes)) return grammar_.values[JsonGrammar::any_value].shapes;
    std::vector<std::string>& literals = shapes.front().spellings;
    std::sort(literals.begin(), literals.end());
    literals.erase(std::unique(literals.begin(), literals.end()), literals.end());
    if (literals.empty()) shapes.erase(shapes.begin());
    return shapes;
  }

  // False if a limit is reached.
  bool add_alternatives(Parts parts, std::vector<Shape>& shapes) {
    for (size_t index = 0; index < parts.size(); ++index) {
      if (*parts[index] == false) return true;
      work_ += breadth(*parts[index]);
      if (parts.size() > max_parts || work_ > max_work) return false;
      add_implied_parts(*parts[index], parts);
    }
    const Json* choice = open_choice(parts);
    if (choice == nullptr) {
      add_shapes(parts, shapes);
      return shapes.size() <= JsonGrammar::max_alternatives;
    }
    parts.push_back(choice);
    return std::all_of(choice->begin(), choice->end(), [&](const Json& alternative) {
      Parts chosen = parts;
      chosen.push_back(&alternative);
      return add_alternatives(chosen, shapes);
    });
  }

  void add_implied_parts(const Json& schema, Parts& parts) const {
    const auto add = [&](const Json* part) {
      if (part != nullptr && parts.size() <= max_parts && !has(parts, part)) parts.push_back(part);
    };
    if (const Json* reference = field(schema, "$ref")) add(resolve(*reference));
    if (const Json* all = list(schema, "allOf")) {
      for (const Json& part : *all) add(&part);
    }
  }

  // Null unless it points into this document.
  [[nodiscard]] const Json* resolve(const Json& reference) const {
    const auto* text = reference.get_ptr<const std::string*>();
    if (text == nullptr || !text->starts_with('#')) return nullptr;
    try {
      return &document_.at(Json::json_pointer(text->substr(1)));
    } catch (const Json::exception&) {
      return nullptr;
    }
  }

  static const Json* open_choice(const Parts& parts) {
    for (const Json* part : parts) {
      for (const Json* choice : {list(*part, "anyOf"), list(*part, "oneOf")}) {
        if (choice != nullptr && !has(parts, choice)) return choice;
      }
    }
    return nullptr;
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
    if (add_enumerated(parts, shapes.front().spellings)) return;
    // Strictly, a schema without a type allows all types, but its author means the one that it describes.
    const bool is_typed = mentions(parts, "type");
    if (!is_typed && mentions(parts, "properties")) return shapes.push_back(object_shape(parts));
    if (!is_typed && mentions(parts, "items")) return shapes.push_back(array_shape(parts));

    std::vector<std::string>& literals = shapes.front().spellings;
    if (allows_type(parts, "null")) literals.emplace_back("null");
    if (allows_type(parts, "boolean")) literals.insert(literals.end(), {"true", "false"});
    if (allows_type(parts, "string")) shapes.push_back(counted(Kind::string, parts, "minLength", "maxLength"));
    if (allows_type(parts, "integer")) shapes.push_back(number_shape(parts));
    if (allows_type(parts, "array")) shapes.push_back(array_shape(parts));
    if (allows_type(parts, "object")) shapes.push_back(object_shape(parts));
  }

  // False if no part lists its values.
  bool add_enumerated(const Parts& parts, std::vector<std::string>& literals) {
    std::map<std::string, size_t> votes;
    std::map<std::string, bool> allowed_types;
    size_t voters = 0;
    const auto vote = [&](const Json& value) {
      const bool is_whole = value.is_number() && std::trunc(value.get<double>()) == value.get<double>();
      const auto [type, is_new] = allowed_types.try_emplace(is_whole ? "integer" : value.type_name());
      if (is_new) type->second = allows_type(parts, type->first);
      if (!type->second) return;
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

  // Calls `use` with the whole numbers at or below and at or above each part's `keyword`.
  template <class Use>
  static void for_bounds(const Parts& parts, const std::string& keyword, const Use& use) {
    constexpr int64_t largest = JsonGrammar::largest_integer;
    for (const Json* part : parts) {
      const Json* bound = field(*part, keyword);
      if (bound == nullptr || !bound->is_number()) continue;
      const auto value = bound->get<long double>();
      const auto whole = [](long double rounded) {
        return static_cast<int64_t>(std::clamp<long double>(rounded, -largest, largest));
      };
      use(whole(std::floor(value)), whole(std::ceil(value)));
    }
  }

  static void bound(Shape& shape, const Parts& parts, const std::string& minimum, const std::string& maximum) {
    for_bounds(parts, minimum, [&](int64_t, int64_t above) { shape.minimum = std::max(shape.minimum, above); });
    for_bounds(parts, maximum, [&](int64_t below, int64_t) { shape.maximum = std::min(shape.maximum, below); });
  }

  static Shape counted(Kind kind, const Parts& parts, const std::string& minimum, const std::string& maximum) {
    Shape shape{.kind = kind};
    bound(shape, parts, minimum, maximum);
    return shape;
  }

  static Shape number_shape(const Parts& parts) {
    Shape shape{.kind = Kind::integer, .minimum = -JsonGrammar::largest_integer};
    if (allows_type(parts, "number")) {
      shape.kind = Kind::number;
      return shape;
    }
    bound(shape, parts, "minimum", "maximum");
    for_bounds(parts, "exclusiveMinimum",
               [&](int64_t below, int64_t) { shape.minimum = std::max(shape.minimum, below + 1); });
    for_bounds(parts, "exclusiveMaximum",
               [&](int64_t, int64_t above) { shape.maximum = std::min(shape.maximum, above - 1); });
    return shape;
  }

  // The value that must satisfy what `pick` finds in each part.
  template <class Pick>
  ValueId inner_value(const Parts& parts, const Pick& pick) {
    Parts inner;
    for (const Json* part : parts) {
      if (const Json* schema = pick(*part)) inner.push_back(schema);
    }
    work_ += parts.size();
    return value_for(std::move(inner));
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
        shape.members.push_back({item_value(parts, shape.members.size())});
      }
    }
    shape.rest = item_value(parts, shape.members.size());
    return shape;
  }

  static const Json* other_properties(const Json& schema) {
    return field(schema, "patternProperties") != nullptr ? nullptr : field(schema, "additionalProperties");
  }

  Shape object_shape(const Parts& parts) {
    Shape shape{.kind = Kind::record};
    std::map<std::string, uint32_t> members;  // by spelling
    const auto member = [&](const std::string& name) -> JsonGrammar::Member& {
      const auto [found, is_new] = members.try_emplace(spell(name), static_cast<uint32_t>(members.size()));
      if (is_new) {
        shape.members.push_back({inner_value(parts, [&](const Json& part) {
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
    if (members.empty()) return map_shape(parts);
    for (const auto& [spelling, index] : members) {
      shape.spellings.push_back(spelling);
      shape.member_of.push_back(index);
    }
    return shape;
  }

  Shape map_shape(const Parts& parts) {
    Shape shape = counted(Kind::map, parts, "minProperties", "maxProperties");
    shape.rest = inner_value(parts, other_properties);
    return shape;
  }

  // Whether the shape can be written with values that are known to be shallower than `depth`.
  [[nodiscard]] bool is_writable(const Shape& shape, uint32_t depth) const {
    if (shape.minimum > shape.maximum) return false;
    if (shape.kind < Kind::array) return true;
    const auto fits = [&](ValueId value) { return grammar_.values[value].depth < depth; };
    int64_t index = 0;
    for (const JsonGrammar::Member& member : shape.members) {
      if ((index++ < shape.minimum || member.is_required) && !fits(member.value)) return false;
    }
    return depth > 0 && (index >= shape.minimum || fits(shape.rest));
  }

  void measure_depths() {
    for (uint32_t depth = 0; depth <= JsonGrammar::max_depth; ++depth) {
      for (JsonGrammar::Value& value : grammar_.values) {
        for (Shape& shape : value.shapes) {
          if (shape.depth != JsonGrammar::impossible || !is_writable(shape, depth)) continue;
          shape.depth = depth;
          value.depth = std::min(value.depth, depth);
        }
      }
    }
  }

  const Json& document_;
  const Json string_schema_{{"type", "string"}};
  JsonGrammar grammar_;
  std::map<Parts, ValueId> ids_;
  std::deque<Parts> pending_;  // by value
  size_t work_ = 0;
};

}  // namespace

JsonGrammar compile_json_schema(std::string_view schema) {
  try {
    return SchemaCompiler(parse_json(schema)).compile();
  } catch (const JsonError& error) {
    throw std::invalid_argument(std::string("the schema is ") + error.what());
  }
}

}  // namespace strata::text
