// The JSON Schema Test Suite, which `scripts/test-deep json-suite` fetches.
#include <fmt/core.h>

#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>

#include "runtime/grammar/schema/schema_writer.hpp"
#include "runtime/platform/environment.hpp"
#include "tests/grammar/grammars.hpp"
#include "tests/support/catch.hpp"

namespace strata::grammar {
namespace {

TEST_CASE("a document that breaks its schema is refused, or the client is warned", "[.json-suite]") {
  std::array<int, 2> cases{};  // invalid, valid
  std::array<int, 2> accepted{};
  for (const auto& file : std::filesystem::directory_iterator(variable("STRATA_JSON_SUITE").value_or(""))) {
    if (!file.is_regular_file()) continue;
    for (const auto& group : nlohmann::ordered_json::parse(std::ifstream(file.path()))) {
      Shortfall shortfall;
      const Grammar grammar = compiled(document_grammar(compile_schema(group["schema"].dump()), shortfall));
      for (const auto& test : group["tests"]) {
        const bool is_valid = test["valid"];
        const bool is_accepted = is_whole_text(grammar, test["data"].dump());
        CAPTURE(group["schema"].dump(), test["data"].dump());
        if (is_accepted && !is_valid) CHECK(!shortfall.describe().empty());
        ++cases.at(is_valid ? 1 : 0);
        accepted.at(is_valid ? 1 : 0) += is_accepted ? 1 : 0;
      }
    }
  }
  fmt::print("{} of {} valid documents can be written; {} of {} invalid ones are refused\n", accepted[1], cases[1],
             cases[0] - accepted[0], cases[0]);
}

}  // namespace
}  // namespace strata::grammar
