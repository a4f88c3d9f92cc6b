// Saved conversations are resumed by an engine that would have computed the same, and by no other.
#include "runtime/engine/engine.hpp"
#include "runtime/platform/files/file_watch.hpp"
#include "tests/engine/harness.hpp"
#include "tests/support/scratch_folder.hpp"

namespace strata::engine {
namespace {

namespace fs = std::filesystem;

// A copy of a model, with a folder for its conversations.
struct SavingModel {
  explicit SavingModel(const std::string& name = "tiny-qwen35moe") : options(options_for(ModelFixture(name))) {
    options.model = folder.write("model.gguf", read_whole_file(options.model, 1 << 24));
    options.prefix_cache.folder = folder / "conversations";
  }

  // In place, far from the start of a tensor, and with the file's time put back.
  static void change_one_weight(const fs::path& path) {
    const auto [offset, byte] = [&] {  // Windows lets nobody write while the file is open
      const gguf::ModelFile file(path);
      const auto largest = std::ranges::max(file.tensors(), {}, [](const auto& one) { return one.bytes.size(); });
      REQUIRE(largest.bytes.size() > 4096);
      return std::pair(largest.file_offset + 4000, largest.bytes[4000]);
    }();
    const auto modified = fs::last_write_time(path);
    std::fstream(path, std::ios::in | std::ios::out | std::ios::binary)
        .seekp(static_cast<std::streamoff>(offset))
        .put(static_cast<char>(~byte));
    fs::last_write_time(path, modified);
  }

  [[nodiscard]] uint32_t cached_tokens(const Options& with) const {
    return Engine(with).generate(request).cached_tokens;
  }

  test::ScratchFolder folder;
  Options options;
  Request request = greedy(words(40, 1), 1);
};

}  // namespace

TEST_CASE("saved conversations follow the weights, wherever their file is") {
  SavingModel model("tiny-qwen4exp");
  model.options.drafts.head =
      model.folder.write("head.gguf", read_whole_file(test::fixture("models/mtp-tiny-qwen4exp.gguf"), 1 << 24));
  CHECK(model.cached_tokens(model.options) == 0);
  Options copied = model.options;
  copied.model = model.folder / "copy.gguf";
  fs::copy_file(model.options.model, copied.model);
  CHECK(model.cached_tokens(copied) == 40);

  SavingModel::change_one_weight(GENERATE(false, true) ? copied.model : copied.drafts.head);
  CHECK(model.cached_tokens(copied) == 0);
}

TEST_CASE("saved conversations belong to the settings that change results, and to no others") {
  SavingModel model;
  model.options.memory.expert_cache_slots = 8;
  const auto cached_with = [&](const std::function<void(Options&)>& change) {
    Options options = model.options;
    change(options);
    return model.cached_tokens(options);
  };
  CHECK(cached_with([](Options& lossy) { lossy.experts.route_tail_skip = 1; }) == 0);
  CHECK(cached_with([](Options& lossy) { lossy.experts.route_tail_skip = 2; }) == 0);
  CHECK(model.cached_tokens(model.options) == 0);
  CHECK(cached_with([](Options& lossy) { lossy.experts.route_tail_skip = 1; }) == 40);
  CHECK(cached_with([](Options& other) { other.precision = Precision::fast; }) == 0);
  CHECK(cached_with([](Options& other) { other.cpu_isa = "portable"; }) == 0);
  CHECK(cached_with([](Options& same) {
          same.max_context = 512;
          same.parallel = 1;
          same.memory.expert_cache_slots = 12;
          same.memory.chunk_rows = 32;
        }) == 40);
}

// Windows lets nobody write to a file that is open.
TEST_CASE("once the model's file has changed, no request gets a token", "[posix]") {
  SavingModel model;
  if (GENERATE(false, true)) model.options.memory.expert_cache_slots = 8;
  Engine engine(model.options);
  engine.generate(model.request);
  Request running = greedy(words(10, 2), 20);
  running.filter = std::make_shared<TokenHook>([&, tokens = 0]() mutable {
    if (++tokens == 1) SavingModel::change_one_weight(model.options.model);
    if (tokens > 1) throw std::runtime_error("a token from mixed weights");
  });
  CHECK_THROWS_AS(engine.generate(running), FileChanged);
  CHECK_THROWS_AS(engine.generate(model.request), FileChanged);  // which is cached whole
}

TEST_CASE("a conversation that RAM cannot hold goes to the disk and back", "[waits]") {
  const SavingModel model(GENERATE("tiny-qwen35", "tiny-llama"));
  Options options = model.options;
  options.max_context = 2048;
  options.prefix_cache.cache_bytes = GENERATE(0, 1) * 2 * LoadPlan(options).layout.state_bytes;
  if (GENERATE(false, true)) options = in_stages(options, 2);
  Options forgetful = options;
  forgetful.prefix_cache = {.cache_bytes = 0};
  const Request first = greedy(words(1100, 1), 1);
  const Request second = greedy(first.prompt.tokens + words(5, 2), 1);
  const Request third = greedy(second.prompt.tokens + words(5, 3), 8);
  {
    Engine engine(options);
    engine.generate(first);
    engine.generate(greedy(turn(10, 4), 1));
    CHECK(engine.generate(second).cached_tokens == first.prompt.tokens.size());
  }
  const Result restarted = Engine(options).generate(third);
  CHECK(restarted.cached_tokens == second.prompt.tokens.size());
  CHECK(restarted.tokens == Engine(forgetful).generate(third).tokens);
}

}  // namespace strata::engine
