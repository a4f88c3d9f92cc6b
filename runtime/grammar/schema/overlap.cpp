#include "runtime/grammar/schema/overlap.hpp"

#include <algorithm>

namespace strata::grammar {
namespace {

using Shape = Schema::Shape;
using Kind = Shape::Kind;

Kind kind_of_literal(std::string_view json) {
  switch (json.front()) {
    case '"': return Kind::string;
    case '[': return Kind::array;
    case '{': return Kind::object;
    default: return json.front() >= 'a' ? Kind::literal : Kind::number;
  }
}

class OverlapSearch {
 public:
  OverlapSearch(const Schema& schema, size_t& work, size_t max_work)
      : schema_(schema), work_(work), max_work_(max_work) {}

  bool finds(std::span<const Schema::ShapeId> ids, bool looks_inside) {
    std::set<std::string_view> literals;
    std::set<Kind> literal_kinds;
    std::vector<const Shape*> others;
    for (const Schema::ShapeId id : ids) {
      const Shape& shape = schema_.shapes[id];
      if (is_spent(1 + shape.literals.size())) return true;
      if (shape.kind != Kind::literal && shape.is_writable) others.push_back(&shape);
      for (const std::string& literal : shape.literals) {
        if (!literals.insert(literal).second) return true;
        literal_kinds.insert(kind_of_literal(literal));
      }
    }
    for (size_t i = 0; i < others.size(); ++i) {
      if (literal_kinds.contains(others[i]->kind) || is_spent(i)) return true;
      for (const Shape* earlier : std::span(others).first(i)) {
        if (earlier->kind == others[i]->kind && !(looks_inside && are_told_apart(*earlier, *others[i]))) return true;
      }
    }
    return false;
  }

 private:
  bool is_spent(size_t more) { return (work_ += more) > max_work_; }

  bool are_told_apart(const Shape& a, const Shape& b) {
    return std::ranges::any_of(a.members, [&](const Schema::Member& member) {
      if (!member.is_required || is_spent(b.members.size())) return false;
      const auto other = std::ranges::find(b.members, member.name, &Schema::Member::name);
      std::vector<Schema::ShapeId> both = schema_.values[other != b.members.end() ? other->value : b.rest].shapes;
      both.insert(both.end(), schema_.values[member.value].shapes.begin(), schema_.values[member.value].shapes.end());
      return !finds(both, false);
    });
  }

  const Schema& schema_;
  size_t& work_;
  size_t max_work_;
};

}  // namespace

bool may_overlap(const Schema& schema, std::span<const Schema::ShapeId> shapes, size_t& work, size_t max_work) {
  return OverlapSearch(schema, work, max_work).finds(shapes, true);
}

}  // namespace strata::grammar
