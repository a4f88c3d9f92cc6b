#include "runtime/grammar/schema/schema.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <map>
#include <optional>
#include <stdexcept>

#include "runtime/grammar/schema/overlap.hpp"
#include "runtime/grammar/schema/schema_keywords.hpp"

namespace strata::grammar {
namespace {

using namespace keywords;

template <class Item>
void sort_without_repeats(std::vector<Item>& items) {
  std::ranges::sort(items);
  items.erase(std::unique(items.begin(), items.end()), items.end());
}

class SchemaCompiler {
 public:
  explicit SchemaCompiler(const Json& document) : document_(document) {}

  Schema compile() && {
    value_for({});
    value_for({&string_type()});
    compile_pending_values();  // these two must not fall under a limit
    schema_.root = value_for({&document_});
    compile_pending_values();
    drop_unwritable_shapes();
    const auto overlaps = [&](const ShapeIds& shapes) { return may_overlap(schema_, shapes, work_, 2 * max_work); };
    if (std::ranges::any_of(exclusive_, overlaps)) schema_.shortfall.keywords.insert("oneOf");
    schema_.shortfall.is_unsatisfiable = !schema_.is_writable(schema_.root);
    if (schema_.shortfall.is_unsatisfiable) schema_.root = Schema::any_value;
    schema_.work = work_;
    return std::move(schema_);
  }

 private:
  using Shape = Schema::Shape;
  using Kind = Shape::Kind;
  using ShapeId = Schema::ShapeId;
  using ShapeIds = std::vector<ShapeId>;
  using ValueId = Schema::ValueId;

  // All that applies to one value, without the references and annotations that led there. Equal demands are compiled
  // once, so a definition is shared however it is reached.
  struct Demands {
    Parts parts;    // schemas that shape the value themselves
    Parts choices;  // lists of alternatives, from each of which one is still to be chosen

    auto operator<=>(const Demands&) const = default;
  };

  // Intersections can multiply without end. Past these, a value may be anything.
  static constexpr size_t max_parts = 64;
  static constexpr size_t max_work = 250'000;

  static bool has(const Parts& parts, const Json* part) {
    return std::find(parts.begin(), parts.end(), part) != parts.end();
  }

  static void add_once(Parts& parts, const Json* part) {
    if (part != nullptr && !has(parts, part)) parts.push_back(part);
  }

  // Null unless it points into this document.
  const Json* resolve(const Json& reference) {
    const auto* text = reference.get_ptr<const std::string*>();
    if (text == nullptr || !text->starts_with('#')) return nullptr;
    work_ += text->size() / bytes_per_work;
    try {
      return &document_.at(Json::json_pointer(text->substr(1)));
    } catch (const Json::exception&) {
      return nullptr;
    }
  }

  // Adds those of `schemas` and of all that they reach by $ref and allOf. False if a limit is reached.
  bool add_demands(Parts schemas, Demands& demands) {
    for (size_t index = 0; index < schemas.size(); ++index) {
      const Json& schema = *schemas[index];
      work_ += schema.size();
      if (schemas.size() > max_parts || work_ > max_work) return false;
      if (shapes_a_value(schema)) add_once(demands.parts, &schema);
      add_once(demands.choices, list(schema, "anyOf"));
      add_once(demands.choices, list(schema, "oneOf"));
      one_of_lists_.insert(list(schema, "oneOf"));
      note_unknown_keywords(schema, schema_.shortfall);
      if (const Json* reference = field(schema, "$ref")) {
        const Json* target = resolve(*reference);
        if (target == nullptr) schema_.shortfall.keywords.insert("$ref");
        add_once(schemas, target);
      }
      if (const Json* all = list(schema, "allOf")) {
        if (all->size() > max_parts) return false;
        for (const Json& part : *all) add_once(schemas, &part);
      }
    }
    work_ += demands.parts.size() + demands.choices.size();
    return demands.parts.size() <= max_parts && demands.choices.size() <= max_parts;
  }

  // What stands in for a value that is past a limit.
  ValueId anything() {
    schema_.shortfall.is_over_a_limit = true;
    return Schema::any_value;
  }

  ValueId value_for(Parts schemas) {
    Demands demands;
    if (!add_demands(std::move(schemas), demands)) return anything();
    const auto [found, is_new] = value_ids_.try_emplace(std::move(demands), static_cast<ValueId>(value_ids_.size()));
    if (is_new) {
      pending_.emplace_back(found);
      schema_.values.emplace_back();
    }
    return found->second;
  }

  void compile_pending_values() {
    for (; !pending_.empty(); pending_.pop_front()) {
      const auto& [demands, id] = *pending_.front();
      const ShapeIds& shapes = shapes_of(demands, {});  // which may add values
      schema_.values[id].shapes = shapes;
    }
  }

  // `chosen` are the choices that led here. An alternative that refers back to one of them does not open it again.
  const ShapeIds& shapes_of(Demands demands, const Parts& chosen) {
    std::erase_if(demands.choices, [&](const Json* choice) { return has(chosen, choice); });
    if (const auto known = shape_ids_.find(demands); known != shape_ids_.end()) return known->second;
    std::optional<ShapeIds> shapes;
    if (work_ <= max_work && chosen.size() < max_parts) {
      shapes = demands.choices.empty() ? compile_shapes(demands.parts) : unite_alternatives(demands, chosen);
    }
    if (!shapes) shapes = schema_.values[anything()].shapes;
    return shape_ids_.try_emplace(std::move(demands), std::move(*shapes)).first->second;
  }

  // The shapes that any alternative of the first choice leads to. Nothing if a limit is reached.
  std::optional<ShapeIds> unite_alternatives(const Demands& demands, Parts chosen) {
    chosen.push_back(demands.choices.front());
    ShapeIds united;
    for (const Json& alternative : *chosen.back()) {
      Demands narrowed = demands;
      if (!add_demands({&alternative}, narrowed)) return std::nullopt;
      const ShapeIds& shapes = shapes_of(std::move(narrowed), chosen);
      united.insert(united.end(), shapes.begin(), shapes.end());
      work_ += shapes.size() * sizeof(ShapeId) / bytes_per_work;
    }
    if (one_of_lists_.contains(chosen.back())) exclusive_.push_back(united);
    sort_without_repeats(united);
    merge_literals(united);
    return united.size() <= Schema::max_alternatives ? std::optional(std::move(united)) : std::nullopt;
  }

  // Makes the literals count as one alternative, but for a few long lists, which are cheaper to share than to copy.
  void merge_literals(ShapeIds& shapes) {
    constexpr size_t long_list = 32;
    size_t places_for_long_lists = 4;
    ShapeIds kept;
    ShapeIds merged;
    for (const ShapeId id : shapes) {
      const Shape& shape = schema_.shapes[id];
      const bool is_shared =
          shape.kind == Kind::literal && shape.literals.size() >= long_list && places_for_long_lists > 0;
      if (is_shared) --places_for_long_lists;
      (is_shared || shape.kind != Kind::literal ? kept : merged).push_back(id);
    }
    if (merged.size() < 2) return;
    Shape literals;
    for (const ShapeId id : merged) {
      for (const std::string& spelling : schema_.shapes[id].literals) {
        literals.literals.push_back(spelling);
        work_ += 1 + spelling.size() / bytes_per_work;
      }
    }
    sort_without_repeats(literals.literals);
    kept.insert(kept.begin(), store(std::move(literals)));
    shapes = std::move(kept);
  }

  ShapeId store(Shape shape) {
    schema_.shapes.push_back(std::move(shape));
    return static_cast<ShapeId>(schema_.shapes.size() - 1);
  }

  ShapeIds compile_shapes(const Parts& parts) {
    ShapeIds ids;
    const auto inner_value = [this](Parts schemas) { return value_for(std::move(schemas)); };
    for (Shape& shape : shapes_from_keywords(parts, inner_value, work_, schema_.shortfall))
      ids.push_back(store(std::move(shape)));
    return ids;
  }

  // Whether the shape can be written with the values that are known to be writable.
  static bool is_writable(const Shape& shape, const std::vector<bool>& writable) {
    if (shape.least > shape.most || shape.numbers.is_empty()) return false;
    if (shape.kind < Kind::array) return true;
    int64_t index = 0;
    for (const Schema::Member& member : shape.members) {
      const bool is_needed = member.is_required || (shape.kind == Kind::array && index < shape.least);
      if (is_needed && !writable[member.value]) return false;
      ++index;
    }
    return index >= shape.least || (writable[shape.rest] && writable[shape.keys]);
  }

  // A grammar with such shapes would have dead ends.
  void drop_unwritable_shapes() {
    std::vector<bool> writable(schema_.values.size());
    const auto is_found = [&](ShapeId id) { return schema_.shapes[id].is_writable; };
    for (uint32_t depth = 0; depth <= Schema::max_depth; ++depth) {
      for (Shape& shape : schema_.shapes) shape.is_writable = shape.is_writable || is_writable(shape, writable);
      for (ValueId id = 0; id < writable.size(); ++id)
        writable[id] = std::ranges::any_of(schema_.values[id].shapes, is_found);
    }
    for (Schema::Value& value : schema_.values) std::erase_if(value.shapes, std::not_fn(is_found));
  }

  const Json& document_;
  Schema schema_;
  std::map<Demands, ValueId> value_ids_;
  std::map<Demands, ShapeIds> shape_ids_;
  std::deque<std::map<Demands, ValueId>::const_iterator> pending_;  // values whose shapes are not compiled yet
  std::set<const Json*> one_of_lists_;
  std::vector<ShapeIds> exclusive_;  // for each oneOf, the shapes of all its alternatives
  size_t work_ = 0;
};

}  // namespace

void Shortfall::add(const Shortfall& other) {
  keywords.insert(other.keywords.begin(), other.keywords.end());
  is_over_a_limit |= other.is_over_a_limit;
  is_unsatisfiable |= other.is_unsatisfiable;
}

std::string Shortfall::describe() const {
  std::vector<std::string> faults;
  if (is_unsatisfiable) faults.emplace_back("no value satisfies the schema, so any is allowed");
  if (is_over_a_limit) faults.emplace_back("the schema is too large to enforce in full");
  if (!keywords.empty())
    faults.push_back(fmt::format("the schema's {} could not be enforced in full", fmt::join(keywords, ", ")));
  return faults.empty() ? ""
                        : fmt::format("{}; validate the answer, or simplify the schema", fmt::join(faults, ", and "));
}

Schema compile_schema(std::string_view schema) {
  try {
    return SchemaCompiler(parse_json(schema)).compile();
  } catch (const JsonError& error) {
    throw std::invalid_argument(std::string("the schema is ") + error.what());
  }
}

}  // namespace strata::grammar
