#include <fmt/format.h>

#include <random>
#include <regex>

#include "runtime/grammar/regex.hpp"
#include "runtime/grammar/schema/numbers.hpp"
#include "tests/grammar/grammars.hpp"
#include "tests/support/catch.hpp"

namespace strata::grammar {
namespace {

Grammar grammar_of(const Regex& regex) {
  Ebnf ebnf;
  const std::string root = write_regex(ebnf, regex, Spelling::plain);
  return compiled(ebnf.with_root(root));
}

std::string random_pattern(std::mt19937& random, int depth = 0) {
  const std::vector<std::string> atoms{"a", "b", ".", "[ab]", "[^a]", "\\d", "\\.", "[a-c1]", "\\W"};
  const std::vector<std::string> quantifiers{"", "", "", "*", "+", "?", "{2}", "{0,2}", "{1,}", "+?"};
  std::string pattern;
  for (size_t count = 1 + random() % 3; count > 0; --count) {
    pattern += depth < 2 && random() % 4 == 0
                   ? fmt::format("(?:{}|{})", random_pattern(random, depth + 1), random_pattern(random, depth + 1))
                   : atoms[random() % atoms.size()];
    pattern += quantifiers[random() % quantifiers.size()];
  }
  return pattern;
}

TEST_CASE("a pattern matches what the standard library's matches, within the lengths that it is narrowed to") {
  std::mt19937 random(2);
  int narrowed = 0;
  for (int round = 0; round < 200; ++round) {
    const std::string pattern = (round % 2 == 0 ? "^" : "") + random_pattern(random) + (round % 3 == 0 ? "" : "$");
    Regex regex = parse_regex(pattern, Match::anywhere).regex;
    const bool is_narrowed = round % 4 == 2 && narrow_length(regex, 2, 3);
    narrowed += is_narrowed ? 1 : 0;
    const Grammar grammar = grammar_of(regex);
    const std::regex oracle(pattern);
    for (int trial = 0; trial < 30; ++trial) {
      std::string text;
      for (size_t length = random() % 6; length > 0; --length) text += "aabb1."[random() % 6];
      CAPTURE(pattern, text, is_narrowed);
      REQUIRE(is_whole_text(grammar, text) ==
              (std::regex_search(text, oracle) && (!is_narrowed || text.size() / 2 == 1)));
    }
  }
  CHECK(narrowed > 3);
}

TEST_CASE("a pattern that cannot be followed says why") {
  for (const char* pattern : {"(a", "a)", "[a", "*", "a{3,1}", "a\\", "(a)\\1", "(?i)a", "\\p{Nonsense}", "\\xZZ",
                              "[^\\s\\S]", "a{99999999999}"}) {
    CAPTURE(pattern);
    CHECK_THROWS_AS(parse_regex(pattern, Match::whole), RegexError);
  }
  CHECK_THROWS_WITH(parse_regex(std::string(99, '('), Match::whole), ContainsSubstring("nests"));
  CHECK(parse_regex("(?!0)\\d", Match::whole).is_looser);
  CHECK(
      is_whole_text(grammar_of(parse_regex(R"(\p{Lu}\u00e9[\x41-\x43\n-]+{a}\t)", Match::whole).regex), "ÉéB\n-{a}\t"));
}

TEST_CASE("each format takes its values, and no others") {
  using Texts = std::vector<std::string>;
  const auto check = [](std::string_view format, const Texts& valid, const Texts& invalid) {
    const Grammar grammar = grammar_of(parse_regex(pattern_of_format(format).value(), Match::whole).regex);
    for (const std::string& text : valid) CHECK(std::pair(text, is_whole_text(grammar, text)) == std::pair(text, true));
    for (const std::string& text : invalid)
      CHECK(std::pair(text, is_whole_text(grammar, text)) == std::pair(text, false));
  };
  check("date", {"2024-02-29", "2000-02-29", "1999-12-31"}, {"2023-02-29", "1900-02-29", "2024-04-31", "0000-01-01"});
  check("time", {"23:59:59Z", "00:00:00.5-08:00"}, {"24:00:00Z", "12:00:00", "12:60:00Z"});
  check("date-time", {"2024-01-02T03:04:05+01:00"}, {"2024-01-02", "2024-01-02 03:04:05Z"});
  check("duration", {"P1Y2M3DT4H5M6S", "PT30M", "P2W"}, {"P", "PT", "P1H", "P1W1D"});
  check("email", {"a.b+c@example.org"}, {"a@b", "a..b@example.org", "@example.org"});
  check("hostname", {"localhost", "a-b.example.org"}, {"-a", "a..b", "a_b"});
  check("ipv4", {"192.0.2.255"}, {"192.0.2.256", "01.0.2.1", "1.2.3"});
  check("ipv6", {"::", "::1", "2001:db8::1:2", "1:2:3:4:5:6:7:8", "::ffff:192.0.2.1"},
        {":::", "1::2::3", "1:2:3:4::5:6:7:8"});
  check("uri", {"https://example.org:8080/a%20b?c=d#e", "mailto:a@example.org", "file:///a"},
        {"example.org", "https://a b"});
  check("uuid", {"123e4567-e89b-12d3-a456-426614174000"}, {"123e4567e89b12d3a456426614174000"});
}

TEST_CASE("a grammar of numbers has exactly those within its bounds that are multiples of its step") {
  constexpr Decimal hundredth = decimal_one / 100;
  std::mt19937 random(3);
  const auto some_hundredths = [&] { return static_cast<int>(random() % (random() % 2 == 0 ? 400 : 40000)) - 150; };
  for (int round = 0; round < 150; ++round) {
    Numbers numbers{.step = round % 2 == 0 ? decimal_one : 1, .are_integers = round % 2 == 0};
    if (round % 5 != 0) numbers.least = some_hundredths() * hundredth;
    if (round % 7 != 0) numbers.most = some_hundredths() * hundredth;
    REQUIRE(numbers.narrow_to_multiples_of(std::array{1, 5, 25, 100, 300, 7, 1000}[random() % 7] * hundredth));
    if (numbers.is_empty()) continue;
    Ebnf ebnf;
    const std::string root = write_numbers(ebnf, numbers);
    const Grammar grammar = compiled(ebnf.with_root(root));
    for (int trial = 0; trial < 200; ++trial) {
      const int near = static_cast<int>(
          std::clamp<Decimal>((trial % 2 == 0 ? numbers.least : numbers.most) / hundredth, -999, 99999));
      const int value = (trial < 40 ? near + trial / 2 - 10 : some_hundredths()) / (trial % 3 == 0 ? 100 : 1) *
                        (trial % 3 == 0 ? 100 : 1);
      const std::string text = value % 100 == 0 ? std::to_string(value / 100) : fmt::format("{:.2f}", value / 100.0);
      CAPTURE(round, text);
      REQUIRE(is_whole_text(grammar, text) == numbers.contains(value * hundredth));
    }
  }
}

TEST_CASE("a mask agrees with trying each token") {
  const Grammar grammar = compiled(R"(root ::= "t" [a-z ]{1,5} "." [^]*)");
  for (const char* text : {"", "t", "the", "the t", "t a."}) {
    Matcher many(grammar);
    REQUIRE(many.accept(text));
    for (int pass = 0; pass < 4; ++pass) {
      for (Token token = 0; token < static_cast<Token>(tiny_tokenizer().size()); ++token) {
        Matcher fresh(grammar);
        fresh.accept(text);
        REQUIRE(many.allows(token) == fresh.allows(token));
      }
    }
  }
}

TEST_CASE("a faulty grammar is refused") {
  for (const std::string& source : {std::string("root ::= missing"), std::string("root ::= ("),
                                    "root ::= " + std::string(200'000, '('), std::string(5 << 20, ' ')})
    CHECK_THROWS_AS(compiled(source), std::invalid_argument);
}

}  // namespace
}  // namespace strata::grammar
