#include "runtime/serve/reading/constraints.hpp"

#include <fmt/core.h>

#include <array>

#include "runtime/grammar/schema/schema_writer.hpp"

namespace strata::serve {
namespace {

enum class Form : uint8_t { schema, regex, choice, grammar };

struct Constraint {
  Form form;
  std::string field;
  std::string text;  // JSON for a schema or a choice
};

constexpr std::string_view any_object = R"({"type":"object"})";

// Other servers take a schema as a string too, and an empty string for none.
void find_constraint(const Fields& fields, const std::string& name, Form form, std::vector<Constraint>& found) {
  const bool is_text = fields.is_text(name) || form == Form::regex || form == Form::grammar;
  const std::string text = (is_text ? fields.text(name) : fields.json(name)).value_or("");
  if (!text.empty()) found.push_back({form, fields.path(name), text});
}

std::vector<Constraint> find_constraints(const Fields& request, const Fields& format) {
  using enum Form;
  using Name = std::pair<const char*, Form>;
  std::vector<Constraint> found;
  if (const std::string type = format.text("type").value_or("text"); type != "text") {
    if (type != "json_object" && type != "json_schema")
      throw bad_field(format.path("type"), "must be text, json_object or json_schema");
    const Fields holder = format.has("json_schema") ? format.object("json_schema") : format;
    found.push_back({schema, holder.path("schema"), holder.json("schema").value_or(std::string(any_object))});
  }
  for (const auto& [name, form] : {Name{"guided_json", schema}, Name{"json_schema", schema},
                                   Name{"guided_regex", regex}, Name{"regex", regex}, Name{"guided_choice", choice},
                                   Name{"guided_grammar", grammar}, Name{"grammar", grammar}, Name{"ebnf", grammar}}) {
    find_constraint(request, name, form, found);
  }
  const Fields outputs = request.object("structured_outputs");
  for (const auto& [name, form] :
       {Name{"json", schema}, Name{"regex", regex}, Name{"choice", choice}, Name{"grammar", grammar}})
    find_constraint(outputs, name, form, found);
  if (outputs.flag("json_object") == true)
    found.push_back({schema, outputs.path("json_object"), std::string(any_object)});
  outputs.refuse_unless("structural_tag", {});
  outputs.refuse_unless("whitespace_pattern", {});
  return found;
}

std::string regex_grammar(const std::string& pattern) {
  const grammar::ParsedRegex parsed = grammar::parse_regex(pattern, grammar::Match::whole);
  if (parsed.is_looser) throw grammar::RegexError("has a lookaround or a word boundary, which is not supported");
  grammar::Ebnf ebnf;
  const std::string root = write_regex(ebnf, parsed.regex, grammar::Spelling::plain);
  return ebnf.with_root(root);
}

std::string choice_grammar(const std::string& list) {
  const JsonView given = JsonView::try_parse(list).value_or(JsonView());
  std::vector<std::string> choices;
  for (auto items = given.elements(); const auto item = items.next();)
    choices.push_back(
        grammar::literal(item->kind() == JsonView::Kind::string ? item->string() : std::string(item->text())));
  if (given.kind() != JsonView::Kind::array || choices.empty())
    throw std::invalid_argument("it must list at least one text");
  return grammar::Ebnf().with_root(grammar::any_of(choices));
}

grammar::Grammar compile(const Constraint& constraint, const grammar::Compiler& compiler,
                         grammar::Shortfall& shortfall) {
  const std::string& text = constraint.text;
  if (constraint.form == Form::schema)
    return compiler.compile(document_grammar(grammar::compile_schema(text), shortfall));
  if (constraint.form == Form::regex) return compiler.compile(regex_grammar(text));
  if (constraint.form == Form::choice) return compiler.compile(choice_grammar(text));
  return compiler.compile(text,
                          text.find("::=") != std::string::npos ? grammar::Notation::ebnf : grammar::Notation::lark);
}

}  // namespace

std::optional<grammar::Grammar> read_answer_grammar(const Fields& request, const Fields& format,
                                                    const ServedModel& model, grammar::Shortfall& shortfall) {
  const std::vector<Constraint> found = find_constraints(request, format);
  if (found.empty()) return std::nullopt;
  const Constraint& constraint = found.back();
  const auto conflicts = [&](const Constraint& other) {
    return other.text != constraint.text && other.text != any_object;
  };
  if (const auto other = std::ranges::find_if(found, conflicts); other != found.end())
    throw bad_field(constraint.field, fmt::format("cannot go with `{}`; leave one out", other->field));
  try {
    return compile(constraint, model.format.grammars(), shortfall);
  } catch (const grammar::RegexError& fault) {
    throw bad_field(constraint.field, fault.what());
  } catch (const std::invalid_argument& fault) {
    throw bad_field(constraint.field, fmt::format("cannot be enforced: {}", fault.what()));
  }
}

}  // namespace strata::serve
