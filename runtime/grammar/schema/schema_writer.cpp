#include "runtime/grammar/schema/schema_writer.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "runtime/text/json.hpp"
#include "runtime/text/json_view.hpp"

namespace strata::grammar {
namespace {

// By its ranges, since a negated class lets bytes through that are no UTF-8.
std::string class_without(std::string_view ascii, char first = ' ') {
  std::string ranges;
  for (int letter = first; letter < 0x80; ++letter) {
    if (ascii.find(static_cast<char>(letter)) == std::string_view::npos) ranges += fmt::format("\\u{:04x}", letter);
  }
  return "[" + ranges + R"(\u0080-\uD7FF\uE000-\U0010FFFF])";
}

// Each tag has "<" at its start and nowhere else. What begins like one has to turn away, or to be followed by "<".
std::string text_without(Ebnf& ebnf, std::span<const std::string_view> tags) {
  std::map<std::string_view, std::string> next_letters;  // by prefix
  for (const std::string_view tag : tags) {
    for (size_t length = 1; length < tag.size(); ++length) next_letters[tag.substr(0, length)] += tag[length];
  }
  std::vector<std::string> begun;
  std::vector<std::string> turned;
  for (const auto& [prefix, letters] : next_letters) {
    begun.push_back(literal(prefix));
    turned.push_back(literal(prefix) + " " + class_without(letters + '<', 0));
  }
  const std::string unfinished = ebnf.rule(any_of(begun)) + "*";
  return fmt::format("({} | {} {})* {}", ebnf.rule(class_without("<", 0)), unfinished, ebnf.rule(any_of(turned)),
                     unfinished);
}

// XGrammar copies a rule into each that begins with it, unless it refers to a further one.
std::string shared_list(Ebnf& ebnf, std::span<const std::string> alternatives) {
  constexpr size_t longest_copied = 8;
  if (alternatives.size() <= longest_copied) return any_of(alternatives);
  return fmt::format("{} | {}", alternatives.front(), ebnf.rule(any_of(alternatives.subspan(1))));
}

}  // namespace

std::string json_space(Ebnf& ebnf) { return ebnf.rule(R"((" " | "\n" ([ ]{1,48} | [\t]{1,8})?)?)"); }

std::string SchemaWriter::json(Schema::ValueId value) {
  std::string name = name_of(value);
  define_pending();
  return name;
}

std::string SchemaWriter::json_of_shape(Schema::ShapeId shape) {
  std::string name = shape_rule(shape);
  define_pending();
  return name;
}

std::string SchemaWriter::name_of(Schema::ValueId value) {
  const auto [rule, is_new] = value_rules_.try_emplace(value);
  if (is_new) {
    rule->second = ebnf_.new_name();
    pending_.push_back(value);
  }
  return rule->second;
}

// Not by recursion, since a chain of references may be as long as the schema.
void SchemaWriter::define_pending() {
  for (; !pending_.empty(); pending_.pop_front()) {
    const Schema::ValueId value = pending_.front();
    std::vector<std::string> shapes;
    for (const Schema::ShapeId shape : schema_.values[value].shapes) {
      if (value > Schema::any_string && ebnf_.size_bytes() > roomy_grammar_bytes) {
        shortfall_.is_over_a_limit = true;
        shapes = {name_of(keys_.contains(value) ? Schema::any_string : Schema::any_value)};
        break;
      }
      shapes.push_back(shape_rule(shape));
    }
    ebnf_.define(value_rules_.at(value), any_of(shapes));
  }
}

std::string SchemaWriter::shape_rule(Schema::ShapeId id) {
  const auto [rule, is_new] = shape_rules_.try_emplace(id);
  if (is_new) rule->second = ebnf_.rule(write_shape(schema_.shapes[id]));
  return rule->second;
}

std::string SchemaWriter::write_shape(const Shape& shape) {
  if (shape.kind == Shape::Kind::array) return write_array(shape);
  if (shape.kind == Shape::Kind::object) return write_object(shape);
  if (shape.kind == Shape::Kind::string) {
    const Regex text = shape.pattern ? *shape.pattern : any_text(shape.least, shape.most);
    return fmt::format(R"("\"" {} "\"")", write_regex(ebnf_, text, Spelling::in_json_string));
  }
  if (shape.kind == Shape::Kind::number) {
    const auto [rule, is_new] = number_rules_.try_emplace(shape.numbers);
    if (is_new) rule->second = write_numbers(ebnf_, shape.numbers);
    return rule->second;
  }
  std::vector<std::string> literals(shape.literals.size());
  std::ranges::transform(shape.literals, literals.begin(), literal);
  return shared_list(ebnf_, literals);
}

// An opening is empty for a list without elements.
std::string SchemaWriter::write_list(std::string_view open, std::span<const std::string> openings,
                                     std::string_view close) {
  std::vector<std::string> ways;
  for (const std::string& opening : openings)
    ways.push_back(opening.empty() ? literal("") : json_space(ebnf_) + " " + opening);
  return fmt::format("{} {} {} {}", literal(open), any_of(ways), json_space(ebnf_), literal(close));
}

std::string SchemaWriter::write_array(const Shape& shape) {
  const std::string comma = R"("," )" + json_space(ebnf_);
  const auto is_unwritable = [&](const Schema::Member& item) { return !schema_.is_writable(item.value); };
  const int64_t named = std::ranges::find_if(shape.members, is_unwritable) - shape.members.begin();
  const bool has_rest = named == std::ssize(shape.members) && schema_.is_writable(shape.rest);
  const int64_t most = has_rest ? shape.most : std::min(shape.most, named);
  const auto item = [&](int64_t index) { return name_of(index < named ? shape.members[index].value : shape.rest); };

  std::vector<std::string> openings;
  if (shape.least == 0) openings.emplace_back();
  if (most == 0) return write_list("[", openings, "]");
  const int64_t listed = std::clamp<int64_t>(named, 1, most);
  std::string tail = listed == most ? literal("")
                                    : repeated(comma + " " + item(listed), std::max<int64_t>(shape.least - listed, 0),
                                               most == unbounded ? most : most - listed);
  for (int64_t index = listed - 1; index > 0; --index)
    tail = ebnf_.rule(fmt::format("({} {} {}){}", comma, item(index), tail, index < shape.least ? "" : "?"));
  openings.push_back(item(0) + " " + tail);
  return write_list("[", openings, "]");
}

// Members come in the schema's order, which is what lets a grammar demand the required ones.
std::string SchemaWriter::write_object(const Shape& shape) {
  const std::string comma = R"("," )" + json_space(ebnf_);
  const auto member = [&](const std::string& key, Schema::ValueId value) {
    return fmt::format(R"({} ":" " "? {})", key, name_of(value));
  };
  const bool is_map = shape.members.empty();
  const int64_t most = is_map ? shape.most : unbounded;
  std::string from_here;  // one member or more, from the one at hand on
  bool may_end = !is_map || shape.least == 0;
  if (shape.invites_rest && most > 0 && schema_.is_writable(shape.rest) && schema_.is_writable(shape.keys)) {
    keys_.insert(shape.keys);
    const std::string key = is_map ? name_of(shape.keys) : fmt::format(R"("\"" {} "\"")", other_key(shape, "\"\\"));
    const std::string other = ebnf_.rule(member(key, shape.rest));
    from_here = ebnf_.rule(other + " " +
                           repeated(comma + " " + other, is_map ? std::max<int64_t>(shape.least - 1, 0) : 0,
                                    most == unbounded ? most : most - 1));
  }
  for (auto named = shape.members.rbegin(); named != shape.members.rend(); ++named) {
    if (!schema_.is_writable(named->value)) continue;
    std::string body = member(literal(to_text(named->name)), named->value);
    if (!from_here.empty()) body += fmt::format(" ({} {}){}", comma, from_here, may_end ? "?" : "");
    if (!from_here.empty() && !named->is_required) body += " | " + from_here;
    from_here = ebnf_.rule(std::move(body));
    may_end = may_end && !named->is_required;
  }
  std::vector<std::string> openings;
  if (may_end) openings.emplace_back();
  if (!from_here.empty()) openings.push_back(from_here);
  return write_list("{", openings, "}");
}

// Follows the named keys as far as they are ASCII. A key may leave them at any character, or end where none does.
std::string SchemaWriter::other_key(const Shape& shape, std::string_view barred) {
  constexpr size_t longest_followed = 64;
  const std::string anything = ebnf_.rule(class_without(barred) + "*");
  std::map<std::string, std::string> next_letters{{"", ""}};  // by prefix
  std::set<std::string_view> dead_ends;
  for (const Schema::Member& member : shape.members) {
    const auto is_plain = [&](char letter) {
      return letter >= ' ' && letter < 0x7F && barred.find(letter) == std::string_view::npos;
    };
    const std::string_view name = std::string_view(member.name).substr(0, longest_followed);
    const size_t length = std::ranges::find_if_not(name, is_plain) - name.begin();
    for (size_t i = 0; i < length; ++i) {
      next_letters[std::string(name.substr(0, i))] += name[i];
      next_letters.try_emplace(std::string(name.substr(0, i + 1)));
    }
    dead_ends.insert(name.substr(0, length));
    if (length < member.name.size()) shortfall_.keywords.insert("additionalProperties");
  }
  std::map<std::string, std::string> rules;
  for (auto node = next_letters.rbegin(); node != next_letters.rend(); ++node) {
    const auto& [prefix, letters] = *node;
    std::vector<std::string> ways{ebnf_.rule(class_without(std::string(barred) + letters)) + " " + anything};
    if (!prefix.empty() && !dead_ends.contains(prefix)) ways.push_back(literal(""));
    for (const char letter : std::set(letters.begin(), letters.end()))
      ways.push_back(literal({&letter, 1}) + " " + rules.at(prefix + letter));
    rules[prefix] = ebnf_.rule(any_of(ways));
  }
  return rules.at("");
}

std::string SchemaWriter::bare(Schema::ValueId value, std::span<const std::string_view> tags) {
  if (const auto known = bare_rules_.find(value); known != bare_rules_.end()) return known->second;
  const bool is_relaxed = value != Schema::any_value && ebnf_.size_bytes() > roomy_grammar_bytes;
  shortfall_.is_over_a_limit |= is_relaxed;
  if (is_relaxed || value == Schema::any_value) return bare_string({}, tags);
  // Some templates teach Python's spellings.
  static const std::map<std::string_view, std::string_view> in_python{
      {"true", "True"}, {"false", "False"}, {"null", "None"}};
  std::vector<std::string> ways;
  for (const Schema::ShapeId id : schema_.values[value].shapes) {
    const Shape& shape = schema_.shapes[id];
    if (shape.kind == Shape::Kind::string) ways.push_back(bare_string(shape, tags));
    if (shape.kind > Shape::Kind::string) ways.push_back(json_of_shape(id));
    for (const std::string& spelling : shape.literals) {
      ways.push_back(literal(spelling.starts_with('"') ? JsonView::parse(spelling).string() : spelling));
      if (in_python.contains(spelling)) ways.push_back(literal(in_python.at(spelling)));
    }
  }
  return bare_rules_[value] = ebnf_.rule(shared_list(ebnf_, ways));
}

// Only the characters that the least length demands are counted one by one, and cannot begin a tag.
std::string SchemaWriter::bare_string(const Shape& shape, std::span<const std::string_view> tags) {
  if (shape.pattern) return write_regex(ebnf_, *shape.pattern, Spelling::between_tags);
  std::string free_text = ebnf_.rule(text_without(ebnf_, tags));
  const auto tail = [&](int64_t counted) -> std::string {
    if (shape.most == unbounded) return free_text;
    std::string name = ebnf_.new_name();
    ebnf_.define(name, free_text, fmt::format("[max_chars={}]", shape.most - counted));
    return name;
  };
  if (shape.least == 0) return tail(0);
  // A last line end belongs to the closing tag.
  const auto one_but = [&](std::string_view letters) { return " " + ebnf_.rule(class_without(letters, 0)) + " "; };
  const auto counted = [&](int64_t count) { return repeated(one_but("<"), count - 1, count - 1) + one_but("<\n"); };
  std::vector<std::string> ways{counted(shape.least) + tail(shape.least)};
  if (const int64_t length = std::max<int64_t>(shape.least, 2); length <= shape.most) {
    ways.push_back(literal("<") + one_but("/<\n") + (length > 2 ? counted(length - 2) : "") + tail(length));
  }
  return ebnf_.rule(any_of(ways));
}

std::string document_grammar(const Schema& schema, Shortfall& shortfall) {
  shortfall.add(schema.shortfall);
  Ebnf ebnf;
  const std::string document = SchemaWriter(ebnf, schema, shortfall).json(schema.root);
  return ebnf.with_root(R"([ \n]{0,2} )" + document);
}

}  // namespace strata::grammar
