// The input is a JSON schema and, behind a zero byte, the bytes that a model would most like to write under it.
#include <stdexcept>

#include "runtime/grammar/schema/schema_writer.hpp"
#include "tests/fuzz/targets/target.hpp"
#include "tests/grammar/grammars.hpp"

namespace strata::fuzz {
namespace {

// Takes `wanted` if the grammar allows it, else a byte that closes something, else any. False if it allows none.
bool write_byte(grammar::Matcher& matcher, char wanted, std::string& document) {
  const auto write = [&](char byte) {
    if (!matcher.accept(std::string_view(&byte, 1))) return false;
    document += byte;
    return true;
  };
  for (const char byte : wanted + std::string("\"]}:,1{[")) {
    if (write(byte)) return true;
  }
  for (int byte = 0; byte < 256; ++byte) {
    if (write(static_cast<char>(byte + '!'))) return true;
  }
  return false;
}

bool run_schema(std::string_view input) {
  const auto [schema, wanted] = two_parts(input);
  grammar::Schema shapes;
  try {
    shapes = grammar::compile_schema(schema);
  } catch (const std::invalid_argument&) {
    return false;
  }
  grammar::Shortfall shortfall;
  grammar::Matcher matcher(grammar::compiled(document_grammar(shapes, shortfall)));
  std::string document;
  for (const char byte : std::string(wanted.substr(0, 256)) + std::string(32, '"')) {
    if (write_byte(matcher, byte, document)) continue;
    require(matcher.is_complete(), "a grammar has no dead ends");
    break;
  }
  require(!matcher.is_complete() || is_json(document), "a whole document is JSON");
  return true;
}

}  // namespace

Target schema_target() {
  const auto seed = [](const std::string& schema, const std::string& document) { return schema + '\0' + document; };
  return {.name = "schema",
          .run = run_schema,
          .seeds = {seed("{}", R"({"a": [-0.5e+10, "é\uD83D\ude00\n", null]})"),
                    seed(R"({"type":"integer","minimum":-17.5,"exclusiveMaximum":205})", "-17"),
                    seed(R"({"type":["string","null"],"minLength":2,"maxLength":3})", R"("ab")"),
                    seed(R"({"properties":{"b":{"const":1},"a":{"enum":[1,12,"a",{"k":[1]}]}},"required":["a"]})",
                         R"({"b":1,"a":12})"),
                    seed(R"({"type":"object","additionalProperties":{"type":"number"},"minProperties":1})", "{}"),
                    seed(R"({"type":"string","pattern":"^(?:a|[^\\d\"]{2,5})+\\.$","maxLength":9})", R"("a.")"),
                    seed(R"({"properties":{"n":{"multipleOf":0.5,"maximum":1e3}},"additionalProperties":{}})",
                         R"({"n":1.5,"m":1})"),
                    seed(R"({"prefixItems":[false,{}],"items":{"oneOf":[{"$ref":"#"},{}]},"maxItems":3})", "[]"),
                    seed(R"({"$ref":"#/$defs/a","$defs":{"a":{"allOf":[{"items":{"anyOf":[{"$ref":"#"},true]}}]}}})",
                         "[[1],2]")},
          .words = split_words(R"("type": "enum": "const": "properties": "required": "items": "prefixItems":
                                  "additionalItems": "additionalProperties": "patternProperties": "anyOf": "oneOf":
                                  "allOf": "$ref":"#" "minimum": "maximum": "exclusiveMinimum": "minItems": "maxItems":
                                  "pattern": "format":"date" "minLength": "maxProperties": "array" "object" "boolean" "integer" false 1e300)")};
}

}  // namespace strata::fuzz
