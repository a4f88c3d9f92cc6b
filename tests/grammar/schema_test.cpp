// That sampled answers satisfy an independent validator is tested in tests/cli.
#include <algorithm>
#include <numeric>
#include <random>

#include "runtime/grammar/schema/schema_writer.hpp"
#include "runtime/text/utf8.hpp"
#include "tests/grammar/grammars.hpp"
#include "tests/support/catch.hpp"

namespace strata::grammar {
namespace {

struct SchemaCase {
  std::string schema;
  std::vector<std::string> documents;
  std::vector<std::string> dead_ends;  // each is refused at its last byte, and no sooner
  std::string shortfall;               // a part of its description
};

const std::vector<SchemaCase>& schema_cases() {
  static const std::vector<SchemaCase> cases{
      {"{}",
       {"null", "\n\ntrue", "-0.5e+10", "0", "0E1", R"([1, "a", {"b": [ ]}])", "{\n  \"a\": {},\n\t\"\":1\n}"},
       {"01", "-.", "1.e", "1e100", "1e+-", "1.5.", "[1,]", "[,", R"({"a":1,})", "{1", R"({"a"})", "[}", "nul1", "{} ",
        "1,", "   ", "1234567890123456789", "0." + std::string(21, '1')}},
      {R"({"type":"string"})",
       {R"("\"\\\/\b\f\n\r\t\u00e9\uD83D\ude00")", "\"é語😀\x7F\""},
       {"\"\n", R"("\x)", R"("\u12g)", R"("\udc)", R"("\ud800")", R"("\ud800\n)", R"("\ud800\u0)", R"("\ud800\ud8)",
        "\"\x80", "\"\xC1", "\"\xC3\"", "\"\xE0\x9F", "\"\xED\xA0", "\"\xF0\x8F", "\"\xF4\x90", "\"\xF5"}},
      {R"({"type":"string","minLength":2,"maxLength":3})",
       {"\"é語\"", R"("a\n\ud83d\ude00")"},
       {"\"😀\"", R"("abcd)", R"("abc\)"}},
      {R"({"type":"integer","minimum":17,"exclusiveMaximum":205})",
       {"17", "99", "204"},
       {"-", "0", "205", "21.", "300"}},
      {R"({"type":"integer","minimum":-30.5,"maximum":-25})", {"-25", "-30"}, {"2", "-1", "-24", "-31", "-0"}},
      {R"({"enum":[1,12,"a","ab",null,{"k":[1]}]})", {"1", "12", "\"ab\"", R"({"k":[1]})"}, {"2", "13", "\"b", "t"}},
      {R"({"type":["string","null"],"enum":["a",1,null]})", {"\"a\"", "null"}, {"1"}},
      {R"({"properties":{"b":{"const":1},"ab":{"type":"boolean"},"a":{},"no":false},"required":["ab"]})",
       {R"({"ab":true})", R"({"b":1,"ab":false,"a":[]})"},
       {"{}", R"({"a")", R"({"b":1})", R"({"b":1,"b)", R"({"ab":true,"b)", R"({"ab":true,"n)", R"({"ab":true,"a":1,)"}},
      {R"({"type":"object","required":["q\""],"additionalProperties":{"type":"null"}})",
       {R"({"q\"":null})"},
       {R"({"q\"":1)"},
       "additionalProperties"},
      {R"({"type":"object","additionalProperties":{"type":"integer"},"maxProperties":2})",
       {"{}", R"({"x":1,"y":2})"},
       {"[", R"({"x":")", R"({"x":1,"y":2,)"}},
      {R"({"type":"object","additionalProperties":false})", {"{}"}, {"{\""}},
      {R"({"type":"array","prefixItems":[{"type":"null"}],"items":{"type":"integer"},"minItems":2,"maxItems":3})",
       {"[null,1]", "[null,1,2]"},
       {"[]", "[1", "[null]", "[null,n", "[null,1,2,"}},
      {R"({"anyOf":[{"properties":{"k":{"const":"a"},"x":{"type":"null"}},"required":["k","x"]},
                    {"properties":{"k":{"const":"b"},"y":{"type":"null"}},"required":["k"]}]})",
       {R"({"k":"a","x":null})", R"({"k":"b"})"},
       {R"({"k":"a","y)", R"({"k":"a"})", R"({"k":"c)"}},
      {R"({"items":{"oneOf":[{"type":"integer"},{"type":"number"},{"enum":[1]}]}})",
       {"[1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1.5]"},
       {"[t"},
       "oneOf"},
      {R"({"$ref":"#/$defs/a~1b","$defs":{"a/b":{"properties":{"next":{"anyOf":[{"$ref":"#"},{"type":"null"}]}},
                                                  "required":["next"]}}})",
       {R"({"next":{"next":null}})"},
       {R"({"next":{})"}},
      {R"({"allOf":[{"properties":{"a":{"type":"number"}}},{"properties":{"a":{"type":"integer"}},"required":["a"]}]})",
       {R"({"a":1})"},
       {"{}", R"({"a":1.)"}},
      {R"({"items":{"$ref":"#/$defs/n","maximum":5},"$defs":{"n":{"type":"integer"}}})", {"[5]"}, {"[6", "[t"}},
      {R"({"type":"array","items":{"$ref":"#"}})", {std::string(64, '[') + std::string(64, ']')}, {"[1"}},
      // Each alternative inherits from the schema that lists it.
      {R"({"required":["k"],"oneOf":[{"$ref":"#/a"},{"$ref":"#/b"}],
           "a":{"allOf":[{"$ref":"#"},{"properties":{"k":{"const":"a"}}}]},
           "b":{"allOf":[{"$ref":"#"},{"properties":{"k":{"const":"b"}}}]}})",
       {R"({"k":"a"})", R"({"k":"b"})"},
       {"{}", R"({"k":"c)"}},
      // Each of these keywords counts where it stands alone.
      {R"({"items":{"allOf":[{"type":"integer"},{"minimum":3},{"maximum":5}]}})", {"[3,5]"}, {"[2", "[6"}},
      {R"({"allOf":[{"type":"integer"},{"exclusiveMinimum":3},{"exclusiveMaximum":5}]})", {"4"}, {"3", "5"}},
      {R"({"allOf":[{"minLength":1},{"maxLength":1},{"minItems":1},{"maxItems":1},{"prefixItems":[{"const":1}]},
                    {"minProperties":1},{"maxProperties":1},{"additionalProperties":{"const":1}}]})",
       {R"("a")", "[1]", R"({"a":1})"},
       {R"("")", R"("ab)", "[]", "[1,", "[2", "{}", R"({"a":1,)", R"({"a":2)"}},
      {R"({"allOf":[{"properties":{"a":{}}},{"required":["a"]}]})", {R"({"a":1})"}, {"{}"}},
      {R"({"type":"number","exclusiveMinimum":0,"maximum":1})", {"0.001", "1", "1.0"}, {"-", "2", "1.1", "1e"}},
      {R"({"type":"number","multipleOf":0.25,"minimum":-1})", {"-1", "0.75", "12.5"}, {"0.1", "-1.2", "-2"}},
      {R"({"type":"integer","minimum":5,"exclusiveMinimum":true,"maximum":7})", {"6", "7"}, {"5"}},
      {R"({"enum":[1,5,"a","abc"],"minimum":2,"maxLength":2})", {"5", R"("a")"}, {"1", R"("ab)"}},
      {R"({"type":"string","pattern":"^[a-z]\\w*$","minLength":2,"maxLength":3})",
       {R"("a_1")"},
       {R"("a")", R"("abcd)", R"("_)"}},
      {R"({"type":"string","pattern":"^\\\\.\"\\n"})", {R"("\\a\"\nanything")"}, {R"("a)", R"("\\\n)"}},
      {R"({"allOf":[{"type":"string"},{"format":"date"}]})", {R"("2024-02-29")"}, {R"("2023-02-29)"}},
      {R"({"properties":{"ab":{"const":1}},"additionalProperties":{"const":2}})",
       {R"({"ab":1,"a":2,"abc":2})", R"({"é":2})"},
       {R"({"ab":2)", R"({"a":2,"ab")"}},
      {R"({"type":"object","propertyNames":{"enum":["x","y"]}})", {R"({"y":1,"x":2})"}, {R"({"z)"}},
      // What cannot be enforced is reported.
      {R"({"type":"string","pattern":"(a)\\1","format":"colour"})", {"\"b\""}, {"1"}, "format, pattern"},
      {R"({"type":"string","pattern":"^a+b+$","maxLength":3})", {R"("aabb")"}, {R"("b)"}, "maxLength"},
      {R"({"type":"integer","multipleOf":100003})", {"1"}, {"1."}, "multipleOf"},
      {R"({"items":{"not":{}},"uniqueItems":true})", {"[1,1]"}, {"1"}, "not, uniqueItems"},
      {R"({"items":{"$ref":"other.json"},"minItems":"many","maxItems":1})", {"[]", "[{}]"}, {"[1,"}, "$ref"},
      {R"({"$ref":"#/nowhere","anyOf":7,"required":3,"enum":{}})", {"1", R"({"a":1})"}, {"x"}, "$ref"},
      {R"({"anyOf":[{"$ref":"#"}]})", {"1"}, {"x"}},
      {R"({"type":"object","properties":{"a":{"$ref":"#"}},"required":["a"]})", {"{}"}, {"x"}, "no value"},
      {R"({"type":"array","minItems":2,"maxItems":1})", {"[]"}, {"x"}, "no value"},
      {"false", {"1"}, {"x"}, "no value"},
  };
  return cases;
}

struct Document {
  explicit Document(std::string_view source)
      : schema(compile_schema(source)), grammar(compiled(document_grammar(schema, shortfall))) {}
  [[nodiscard]] bool can_be(std::string_view text) const { return is_whole_text(grammar, text); }

  Schema schema;
  Shortfall shortfall;
  Grammar grammar;
};

TEST_CASE("a grammar takes its schema's documents, and refuses the first byte that leads to none") {
  for (const SchemaCase& example : schema_cases()) {
    CAPTURE(example.schema);
    const Document document(example.schema);
    CHECK_THAT(document.shortfall.describe(), ContainsSubstring(example.shortfall));
    CHECK(document.shortfall.describe().empty() == example.shortfall.empty());
    for (const std::string& text : example.documents) {
      CAPTURE(text);
      CHECK(document.can_be(text));
    }
    for (const std::string_view text : example.dead_ends) {
      CAPTURE(text);
      Matcher matcher(document.grammar);
      CHECK(matcher.accept(text.substr(0, text.size() - 1)));
      CHECK_FALSE(matcher.allows(text.substr(text.size() - 1)));
    }
  }
}

// Random bytes that the grammar allows, with a liking for those that close something, until there are none.
std::string random_walk(const Grammar& grammar, std::mt19937& random) {
  std::string bytes(256, '\0');
  std::iota(bytes.begin(), bytes.end(), '\0');
  std::shuffle(bytes.begin(), bytes.end(), random);
  constexpr std::string_view liked = R"("]}n\ud)";
  Matcher matcher(grammar);
  std::string text;
  while (text.size() < 5000) {
    const bool must_close = text.size() > 60;  // left to chance, nested arrays may go on growing
    std::string order;
    if (must_close || random() % 2 == 0) order = liked.substr(must_close ? 0 : random() % liked.size());
    order.append(bytes, random() % bytes.size()).append(bytes);
    const auto next =
        std::ranges::find_if(order, [&](char byte) { return matcher.accept(std::string_view(&byte, 1)); });
    if (next == order.end()) break;
    text += *next;
  }
  return text;
}

TEST_CASE("every walk through a grammar ends in a whole document") {
  std::mt19937 random(6);
  for (const SchemaCase& example : schema_cases()) {
    const Document document(example.schema);
    for (int walk = 0; walk < 40; ++walk) {
      const std::string text = random_walk(document.grammar, random);
      CAPTURE(example.schema, text);
      REQUIRE(document.can_be(text));
      REQUIRE(text::valid_utf8_bytes(text) == text.size());
      REQUIRE(fits(document.schema, document.schema.root, text));
    }
  }
}

TEST_CASE("a value between tags keeps its length, and cannot hold the tags") {
  const Schema schema = compile_schema(R"({"type":["string","null"],"minLength":1,"maxLength":8})");
  Ebnf ebnf;
  Shortfall shortfall;
  const std::string value =
      SchemaWriter(ebnf, schema, shortfall).bare(schema.root, std::array<std::string_view, 2>{"<a>", "</a>"});
  const Grammar grammar = compiled(ebnf.with_root(value + R"( "</a>")"));
  for (const std::string text : {"x", "None", "<b>\n</b>", "x<</a<a", "語語語語語語語語"})
    CHECK(is_whole_text(grammar, text + "</a>"));
  for (const std::string text : {"", "\n", "x<a>", "x<</a>", "123456789", "x\x80"})
    CHECK_FALSE(is_whole_text(grammar, text + "</a>"));
}

// `pattern` for each number below 1,000, with that in place of its @, and commas between.
std::string thousand(const std::string& pattern) {
  std::string text;
  for (int number = 0; number < 1000; ++number) {
    text += (number == 0 ? "" : ",") + std::string(pattern).replace(pattern.find('@'), 1, std::to_string(number));
  }
  return text;
}

TEST_CASE("a definition counts once towards the size of a schema, however it is referred to") {
  const std::string definition =
      GENERATE(R"({"enum":[)" + thousand("@") + "]}", R"({"oneOf":[)" + thousand(R"({"const":@,"title":"A"})") + "]}");
  const std::string reference =
      GENERATE(R"({"$ref":"#/$defs/code"})", R"({"$ref":"#/$defs/code","title":"A","readOnly":true,"x-mine":[1]})",
               R"({"$ref":"#/$defs/alias"})", R"({"allOf":[{"$ref":"#/$defs/code"}],"description":"Any of them."})",
               R"({"anyOf":[{"$ref":"#/$defs/code"},{"type":"null"}],"default":null})",
               R"({"oneOf":[{"$ref":"#/$defs/code"},{"$ref":"#/$defs/word"},{"const":true},{"type":"null"}]})");
  CAPTURE(definition.substr(0, 30), reference);
  const Document document(R"({"$defs":{"code":)" + definition + R"(,"alias":{"$ref":"#/$defs/code"},"word":{"enum":[)" +
                          thousand(R"("w@")") + R"(]}},"properties":{)" + thousand(R"("p@":)" + reference) + "}}");
  CHECK_FALSE(document.shortfall.is_over_a_limit);
  CHECK(document.can_be(R"({"p999":999})"));
  CHECK_FALSE(document.can_be(R"({"p999":1000})"));
}

TEST_CASE("each limit on a schema's size is reported") {
  const std::string schema =
      GENERATE(R"({"items":{"anyOf":[)" + thousand(R"({"type":"integer","minimum":@})") + "]}}",
               R"({"items":{"allOf":[)" + thousand(R"({"type":"integer","minimum":@})") + "]}}",
               R"({"code":{"enum":[)" + thousand("@") + R"(]},"prefixItems":[)" +
                   thousand(R"({"$ref":"#/code","type":"integer","title":"@"})") + R"(],"items":{"type":"integer"}})");
  CAPTURE(schema.substr(0, 30));
  const Document document(schema);
  CHECK(document.shortfall.is_over_a_limit);
#ifdef __SANITIZE_THREAD__
  WARN("skipped the long document: ThreadSanitizer is too slow for the matcher's time limit");
#else
  CHECK(document.can_be("[" + thousand("@") + ",true]"));
#endif
  CHECK_FALSE(document.can_be("true"));
}

TEST_CASE("a schema whose alternatives multiply is relaxed, and one that is not JSON is refused") {
  std::string schema = R"({"allOf":[{})";
  for (int part = 0; part < 20; ++part) schema += R"(,{"anyOf":[{"const":1},{"const":1},{"const":1},{"const":1}]})";
  CHECK(Document(schema + "]}").can_be("1"));
  CHECK_THROWS_AS(compile_schema(schema), std::invalid_argument);
  CHECK_THROWS_AS(compile_schema(std::string(999, '[') + std::string(999, ']')), std::invalid_argument);
}

}  // namespace
}  // namespace strata::grammar
