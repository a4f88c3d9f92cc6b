#include "runtime/model/model.hpp"

#include <numbers>

#include "runtime/gguf/writer.hpp"
#include "runtime/model/ngram.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/model_fixture.hpp"
#include "tests/support/scratch_folder.hpp"

namespace strata::model {
namespace {

gguf::ModelFile open_fixture(const std::string& name) {
  return gguf::ModelFile(test::fixture("models/" + name + ".gguf"));
}

// The warnings of a fixture after `edit`.
std::vector<std::string> read_edited(const std::string& name, const std::function<void(gguf::Writer&)>& edit) {
  const gguf::ModelFile original = open_fixture(name);
  gguf::Writer writer(original);
  edit(writer);
  const test::ScratchFolder folder;
  writer.write(folder / "edited.gguf");
  const gguf::ModelFile file(folder / "edited.gguf");
  return Model(file).warnings;
}

template <class T>
Config config_with(const std::string& name, const std::string& key, const T& value) {
  gguf::Metadata metadata = open_fixture(name).metadata();
  metadata.set(key, value);
  return read_config(metadata);
}

TEST_CASE("n-gram rows equal the fixtures'") {
  for (const test::ModelFixture& fixture :
       {test::ModelFixture("tiny-qwen4exp"),
        test::ModelFixture("tiny-qwen4exp-mixed", "tiny-qwen4exp-mixed-00001-of-00002")}) {
    const NgramConfig ngram = read_config(gguf::ModelFile(fixture.model).metadata()).ngram.value_or(NgramConfig{});
    std::vector<uint64_t> rows(fixture.tokens.size() * ngram.heads());
    for (size_t position = 0; position < fixture.tokens.size(); ++position) {
      ngram_rows(ngram, std::span(fixture.tokens).first(position + 1),
                 std::span(rows).subspan(position * ngram.heads()));
    }
    const auto expected = fixture.array<int32_t>("ple-rows.i32");
    CHECK(rows == std::vector<uint64_t>(expected.begin(), expected.end()));
  }
}

TEST_CASE("n-gram rows with the published constants equal those of transformers") {
  const NgramConfig ngram{.size = 3,
                          .heads_per_order = 1,
                          .cut_token = 248044,
                          .multipliers = {23703573157769, 20109073645365, 8052911324071},
                          .head_rows = {20000003, 20000171},
                          .head_offsets = {0, 300001275}};
  const std::vector<Token> tokens{760, 6511, 248044, 314, 248319, 9338};
  const std::vector<std::array<uint64_t, 2>> expected{{19535898, 315261947}, {17430990, 306842449},
                                                      {9776276, 302685256},  {8260854, 310651623},
                                                      {185226, 310327382},   {19014262, 302089036}};
  for (size_t position = 0; position < tokens.size(); ++position) {
    std::array<uint64_t, 2> rows{};
    ngram_rows(ngram, std::span(tokens).first(position + 1), rows);
    CHECK(rows == expected[position]);
  }
}

TEST_CASE("every fixture is read without a warning") {
  const std::string name = GENERATE("qwen4exp", "qwen4exp-fused", "qwen4exp-mixed-00001-of-00002", "llama", "qwen3",
                                    "qwen3moe", "qwen35", "qwen35moe", "granitemoe");
  const gguf::ModelFile file = open_fixture("tiny-" + name);
  CHECK(Model(file).warnings.empty());
}

TEST_CASE("keys that cannot describe a model are refused by name") {
  const auto refused = [](const std::string& key, const auto& value) {
    CHECK_THROWS_WITH(config_with("tiny-qwen4exp", "qwen4exp." + key, value),
                      ContainsSubstring("tiny-qwen4exp.gguf") && ContainsSubstring(key));
  };
  refused("embedding_length", 0U);
  refused("block_count", 4'000'000'000U);
  refused("nextn_predict_layers", 8U);
  refused("attention.head_count_kv", 4U);
  refused("expert_used_count", 17U);
  refused("rope.dimension_count", 66U);
  refused("rope.scaling.type", std::string("spiral"));
  refused("attention.compress_ratios", std::vector<uint32_t>{0, 0, 0, 4, 0, 0, 0, 8});
  refused("ple.layer_multipliers", std::vector<uint64_t>{1, 2});
  refused("ple.head_vocab_sizes", std::vector<uint64_t>(16));
  CHECK_THROWS_WITH(config_with("tiny-llama", "general.architecture", std::string("mamba")),
                    ContainsSubstring("\"mamba\" is not supported; Strata runs qwen4exp"));
}

TEST_CASE("a tensor that is missing or misshapen is refused by name") {
  CHECK_THROWS_WITH(read_edited("tiny-llama", [](gguf::Writer& file) { file.erase_tensor("blk.1.ffn_up.weight"); }),
                    ContainsSubstring("blk.1.ffn_up.weight"));
  CHECK_THROWS_WITH(
      read_edited("tiny-llama", [](gguf::Writer& file) { file.metadata().set("llama.feed_forward_length", 7U); }),
      ContainsSubstring("blk.0.ffn_gate.weight has the shape"));
  CHECK_THROWS_WITH(read_edited("tiny-qwen4exp-fused",
                                [](gguf::Writer& file) {
                                  file.metadata().set("qwen4exp.ple.head_offsets", std::vector<uint64_t>(16, -5));
                                }),
                    ContainsSubstring("reaches past"));
  const gguf::ModelFile draft_head = open_fixture("mtp-tiny-qwen4exp");
  CHECK_THROWS_WITH(Model(draft_head), ContainsSubstring("a draft head without its model"));
}

TEST_CASE("tensors that would go unused are warned of") {
  const auto warnings = read_edited("tiny-qwen4exp-fused", [](gguf::Writer& file) {
    file.metadata().set("qwen4exp.attention.compress_ratios", std::vector<uint32_t>(9));
    file.set_tensor("blk.0.extra.weight", STRATA_TYPE_F32, {1}, std::vector<std::byte>(4));
  });
  REQUIRE(warnings.size() == 2);
  CHECK_THAT(warnings[0], ContainsSubstring("a compress ratio of 0"));
  CHECK_THAT(warnings[1], ContainsSubstring("blk.0.extra.weight"));
}

TEST_CASE("YaRN slows the slow pairs by its factor and leaves the fast ones") {
  gguf::Metadata metadata = open_fixture("tiny-qwen4exp").metadata();
  const RopeConfig plain = read_config(metadata).rope;
  metadata.set("qwen4exp.rope.scaling.type", "yarn");
  metadata.set("qwen4exp.rope.scaling.factor", 4.0F);
  metadata.set("qwen4exp.rope.scaling.original_context_length", 4096U);
  const RopeConfig scaled = read_config(metadata).rope;
  CHECK(scaled.frequencies.front() == plain.frequencies.front());
  CHECK(scaled.frequencies.back() == Approx(plain.frequencies.back() / 4));
  CHECK(scaled.magnitude == Approx(1 + 0.2 * std::numbers::ln2));
}

}  // namespace
}  // namespace strata::model
