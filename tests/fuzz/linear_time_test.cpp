// Tokenizing, rendering and parsing take time in proportion to their input, whatever it repeats.
#include <ctime>
#include <functional>

#include "runtime/chat/reply/reply_parser.hpp"
#include "runtime/gguf/model_file.hpp"
#include "runtime/grammar/schema/schema_writer.hpp"
#include "runtime/jinja/chat_template.hpp"
#include "runtime/platform/files/file.hpp"
#include "runtime/tokenizer/tokenizer.hpp"
#include "tests/grammar/grammars.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/paths.hpp"

namespace strata::fuzz {
namespace {

// As many whole units as fit.
std::string repeated(std::string_view unit, size_t bytes) {
  std::string text;
  while (text.size() + unit.size() <= bytes) text += unit;
  return text;
}

// Thirty times the input may take 150 times the processor's time; a quadratic step would take 900 times.
void check_linear(size_t largest_bytes, const std::function<void(size_t bytes)>& work) {
  const auto cpu_seconds = [&](size_t bytes) {
    const std::clock_t start = std::clock();
    work(bytes);
    return static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
  };
  const double small_seconds = cpu_seconds(largest_bytes / 30);
  CHECK(cpu_seconds(largest_bytes) < 150 * small_seconds + 0.1);
}

}  // namespace

TEST_CASE("tokenizing takes linear time") {
  gguf::Metadata keys = gguf::ModelFile(test::fixture("models/tiny-qwen4exp.gguf")).metadata();
  keys.set("tokenizer.ggml.normalizer.nfc", true);
  keys.set("tokenizer.ggml.pre", GENERATE("qwen35", "smollm"));
  const tokenizer::Tokenizer tokenizer(keys);
  for (const char* unit : {"a", "th", " ", "\n", " \n", "1", "<", "<|im_", "\xFF", "語", "\u0F73", "It's a line.\n"}) {
    CAPTURE(unit);
    check_linear(600'000, [&](size_t bytes) {
      CHECK(!tokenizer.encode(repeated(unit, bytes), tokenizer::Control::on).empty());
    });
  }
}

TEST_CASE("rendering a conversation takes linear time") {
  const jinja::ChatTemplate agent(read_whole_file("tests/jinja/agent.jinja", 1 << 20));
  const auto check = [&](const std::string& before, std::string_view unit, const std::string& after) {
    CAPTURE(unit);
    check_linear(1'200'000, [&](size_t bytes) {
      CHECK(!agent.render(R"({"messages": [)" + before + repeated(unit, bytes) + after + "]}").text().empty());
    });
  };
  for (const char* unit : {"a", " ", "\\n", "語", "</think>"}) check(R"({"role": "user", "content": ")", unit, "\"}");
  check("", R"({"role": "user", "content": "And then?"}, {"role": "tool", "content": "Nothing."},)", R"({"role": ""})");
  check(R"({"role": "assistant", "tool_calls": [{"function": {"arguments": {"a": [)", R"({"b": 1},)", "0]}}}]}");
}

TEST_CASE("compiling a template takes linear time") {
  for (const char* unit : {"{ ", " ", "\n", "{{ a }}", "  {%- if a %}b{% endif %}\n", "{# #}"}) {
    CAPTURE(unit);
    check_linear(600'000, [&](size_t bytes) { CHECK_NOTHROW(jinja::ChatTemplate(repeated(unit, bytes))); });
  }
}

TEST_CASE("parsing a reply takes linear time") {
  const chat::ToolSet tools = chat::tool_set(
      std::vector<chat::Tool>{{.name = "put", .parameters = R"({"properties": {"s": {"type": "string"}}})"}});
  const std::string opening = "<tool_call><function=put><parameter=s>";
  const std::string call = opening + "a</parameter></function></tool_call>";
  const std::vector<std::pair<std::string, std::string>> starts_and_units{
      {"", " "},
      {"", "<"},
      {"", "`"},
      {"", "\n{"},
      {"", "\n{\"id\": ["},
      {"", "\n{\"name\": \"put\", \"arguments\": {"},
      {"", call},
      {"", call + "a"},
      {"", opening},
      {"", "<tool_call>{"},
      {"", R"(<tool_call>{")"},
      {R"(<tool_call>{")", R"(<tool_call>{\")"},
      {"", R"(<tool_call>{"name": "put", "arguments": {)"},
      {"<tool_call>{", " "},
      {opening, " "},
      {opening, "<"},
      {opening, "</parameter>"},
      {opening, "</parameter><parameter=s>"},
      {opening, "<parameter=a></parameter>"}};
  const bool starts_in_reasoning = GENERATE(false, true);
  for (const auto& start_and_unit : starts_and_units) {
    CAPTURE(starts_in_reasoning, start_and_unit.first, start_and_unit.second);
    check_linear(450'000, [&](size_t bytes) {
      const std::string reply = start_and_unit.first + repeated(start_and_unit.second, bytes) + "The end.";
      size_t pieces = 0;
      chat::ReplyParser parser({chat::syntax_taught_by(""), tools, starts_in_reasoning},
                               [&](const chat::Piece&) { ++pieces; });
      for (size_t at = 0; at < reply.size(); at += 7) parser.push(std::string_view(reply).substr(at, 7));
      parser.finish(false);
      CHECK(pieces > 0);
    });
  }
}

TEST_CASE("reading a schema takes linear time") {
  const auto properties = [](size_t bytes, const std::string& each) {
    std::string text = R"("properties": {"": {})";
    for (size_t key = 0; key < bytes / 400; ++key) text += ",\"" + std::to_string(key) + "\":" + each;
    return text + "}";
  };
  const std::vector<std::function<std::string(size_t)>> members{
      [](size_t bytes) { return R"("enum": [)" + repeated("{},", bytes) + "1]"; },
      [](size_t bytes) {
        return R"("type": [)" + repeated("0,", bytes / 2) + R"("null"], "enum": [)" + repeated("1,", bytes / 2) +
               "null]";
      },
      [&](size_t bytes) { return R"("$ref": "#",)" + properties(bytes, R"({"$ref": "#"})"); },
      [&](size_t bytes) {
        return R"("long": {"enum": [)" + repeated("1,", bytes) + "1]}," + properties(bytes, R"({"$ref": "#/long"})");
      }};
  for (size_t kind = 0; kind < members.size(); ++kind) {
    CAPTURE(kind);
    check_linear(400'000, [&](size_t bytes) {
      const std::string schema = "{" + members[kind](bytes) + "}";
      grammar::Shortfall shortfall;
      CHECK(!document_grammar(grammar::compile_schema(schema), shortfall).empty());
    });
  }
}

TEST_CASE("following a document through a grammar takes linear time") {
  grammar::Shortfall shortfall;
  const grammar::Grammar grammar = grammar::compiled(
      document_grammar(grammar::compile_schema(R"({"items": {"anyOf": [{"type": "number"}, {}, {}]}})"), shortfall));
  for (const char* unit : {"1,", R"("a",)", "[[]],", "a"}) {
    CAPTURE(unit);
    check_linear(60'000, [&](size_t bytes) {
      CHECK(grammar::Matcher(grammar).accept((*unit == 'a' ? "[\"" : "[") + repeated(unit, bytes)));
    });
  }
}

}  // namespace strata::fuzz
