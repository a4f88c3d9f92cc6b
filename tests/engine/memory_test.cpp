// The KV cache, the prompt's loan and the experts share one arena. Logits must not notice how.
#include <numeric>

#include "tests/engine/harness.hpp"

namespace strata::engine {
namespace {

constexpr uint32_t long_context = 1536;
constexpr size_t scored_rows = 16;

// The fixture's prompt over and over.
std::vector<Token> long_prompt(const ModelFixture& fixture) {
  std::vector<Token> tokens;
  while (tokens.size() < long_context) tokens.insert(tokens.end(), fixture.tokens.begin(), fixture.tokens.end());
  tokens.resize(long_context);
  return tokens;
}

// Reads all but the last tokens as a prompt, whose pieces go to `pieces`, and those in a decode step.
std::vector<float> closing_logits(Loaded& model, std::span<const Token> tokens, std::vector<size_t>& pieces) {
  model.runner.clear(0);
  pieces = model.absorb(tokens.first(tokens.size() - scored_rows));
  const std::span<const float> logits = model.step(tokens.last(scored_rows), scored_rows);
  return {logits.begin(), logits.end()};
}

// The smallest cap, in steps of 32 KiB, under which `options` are accepted.
uint64_t tightest_cap(Options options) {
  uint64_t refused = 0;
  uint64_t accepted = 4 * memory::gib;
  while (accepted - refused > 32 * 1024) {
    options.memory.device_cap_bytes = std::midpoint(refused, accepted);
    try {
      fit_model(options, {});
      accepted = std::midpoint(refused, accepted);
    } catch (const memory::PlanError&) {
      refused = std::midpoint(refused, accepted);
    }
  }
  return accepted;
}

TEST_CASE("the promised context is reached however the memory is squeezed", "[waits]") {
  const ModelFixture fixture("tiny-qwen35moe");
  const std::vector<Token> tokens = long_prompt(fixture);
  Options options = options_for(fixture);
  options.max_context = long_context;
  options.memory.chunk_rows = 512;
  Loaded roomy(options);
  std::vector<size_t> pieces;
  const std::vector<float> expected = closing_logits(roomy, tokens, pieces);

  if (roomy.runner.last_stage().device().query_memory().overhead_bytes == 0) {
    INFO("the loan steps down inside a prompt as the KV cache grows, and up again for the next");
    Options squeezed = options;
    squeezed.memory.chunk_rule = memory::ChunkRule::fixed;
    squeezed.memory.device_cap_bytes = tightest_cap(squeezed) - 2 * roomy.load_plan.layout.page_bytes;
    CHECK_THROWS_WITH(Loaded(squeezed), ContainsSubstring("--prefill auto"));
    squeezed.memory.chunk_rule = memory::ChunkRule::stepped;
    Loaded model(squeezed);
    check_logits(closing_logits(model, tokens, pieces), expected);
    CHECK(pieces.front() == 512);
    CHECK(std::count(pieces.begin(), pieces.end(), 256) > 0);
    closing_logits(model, std::span(tokens).first(600), pieces);
    CHECK(pieces.front() == 512);
  } else {
    WARN("skipped the loan's steps: this device's overhead varies by more than the fixture's size");
  }
  {
    INFO("most of the KV cache is in RAM, and most experts are in their file");
    options.memory.kv_resident_tokens = 512;
    options.memory.expert_cache_slots = 8;
    options.memory.ram_budget_bytes = roomy.runner.last_stage().tiers().plan().expert_bytes / 4;
    Loaded model(options);
    check_logits(closing_logits(model, tokens, pieces), expected);
    CHECK(model.runner.last_stage().tiers().plan().host_kv_pages == 4);
    CHECK(model.runner.last_stage().tiers().counters().file_read_bytes > 0);
  }
}

TEST_CASE("a long chunk mirrors the KV pages in RAM, wherever the experts are") {
  Options options = options_for(ModelFixture(GENERATE("tiny-qwen4exp", "tiny-qwen35")));
  options.max_context = 1536;
  options.memory.chunk_rows = 600;
  options.memory.device_cap_bytes = 4 * memory::gib;
  if (GENERATE(false, true)) options.memory.expert_cache_slots = 8;
  const Tokens tokens = words(1210, 1);
  std::vector<size_t> pieces;
  Loaded whole(options);
  const std::vector<float> expected = closing_logits(whole, tokens, pieces);

  options.memory.kv_resident_tokens = 256;
  Loaded mirrored(options);
  check_logits(closing_logits(mirrored, tokens, pieces), expected);
  const auto loan_bytes = [&](Loaded& model) {
    model.runner.clear(0);
    model.runner.prefill(0, tokens, UINT32_MAX, {});
    return model.runner.last_stage().arena().loan_bytes();
  };
  CHECK(loan_bytes(mirrored) > loan_bytes(whole));
}

TEST_CASE("each smaller KV format is coarser, but far from wrong") {
  const ModelFixture fixture = plain_fixture();
  double finer_rms = 0;
  size_t finer_page_bytes = SIZE_MAX;
  for (const KvFormat kv : {KvFormat::fp16, KvFormat::int8, KvFormat::k8v4, KvFormat::q4_0}) {
    Options options = options_for(fixture, Precision::fast);
    options.kv = kv;
    Loaded model(options);
    const double rms = test::Difference(model.read(fixture.tokens), fixture.logits).rms;
    CAPTURE(kv);
    CHECK(rms > finer_rms);
    CHECK(rms < 0.15);  // what attending to one block too few costs
    CHECK(model.load_plan.layout.page_bytes < finer_page_bytes);
    finer_rms = rms;
    finer_page_bytes = model.load_plan.layout.page_bytes;
  }
}

TEST_CASE("the n-gram table gives the same rows however it is read") {
  const ModelFixture fixture = plain_fixture();
  for (const RowIo io : {RowIo::mmap, RowIo::ram}) {
    Options options = options_for(fixture);
    options.ple_io = io;
    check_logits(Loaded(options).read(std::span(fixture.tokens).first(40)), fixture.rows(0, 40));
  }
}

}  // namespace
}  // namespace strata::engine
