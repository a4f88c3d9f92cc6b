#include <algorithm>
#include <random>

#include "runtime/gguf/encoding.hpp"
#include "runtime/gguf/header.hpp"
#include "runtime/gguf/model_file.hpp"
#include "runtime/gguf/writer.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/paths.hpp"
#include "tests/support/scratch_folder.hpp"

namespace strata::gguf {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;

fs::path mixed_shard(int number) {
  return test::fixture("models/tiny-qwen4exp-mixed-0000" + std::to_string(number) + "-of-00002.gguf");
}

bool same_bytes(std::span<const std::byte> a, std::span<const std::byte> b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end());
}

template <class... Fields>
std::string encoded(const Fields&... fields) {
  std::string bytes;
  (append_encoded(bytes, fields), ...);
  return bytes;
}

std::string file_start(uint64_t tensors, uint64_t keys) { return "GGUF" + encoded(3U, tensors, keys); }

std::string file_with_matrix(uint64_t columns, uint64_t rows, strata_type type, uint64_t offset) {
  return file_start(1, 0) + encoded("w"s, 2U, columns, rows, type, offset) + std::string(256, '\0');
}

// The message with which opening `path` is refused.
std::string refusal(const fs::path& path) {
  try {
    const ModelFile model(path);
  } catch (const Error& error) {
    return error.what();
  }
  return "accepted";
}

void add_vector(Writer& writer, const std::string& name) {
  const std::array<float, 3> values{1, 2, 3};
  writer.set_tensor(name, STRATA_TYPE_F32, {3}, std::as_bytes(std::span(values)));
}

void write_shard(const fs::path& path, uint16_t index, uint16_t count, const std::vector<std::string>& tensors) {
  Writer writer;
  if (index == 0) writer.metadata().set("general.architecture", "sharded");
  writer.metadata().set("split.no", index);
  writer.metadata().set("split.count", count);
  writer.metadata().set("split.tensors.count", 2);
  for (const std::string& name : tensors) add_vector(writer, name);
  writer.write(path);
}

TEST_CASE("any shard opens the whole model, and a tensor's bytes are where it says") {
  const ModelFile model(mixed_shard(GENERATE(1, 2)));
  CHECK(model.shard_count() == 2);
  CHECK(model.path() == mixed_shard(1));
  CHECK(model.metadata().get<std::string>("general.architecture") == "qwen4exp");
  CHECK(model.tensors().size() == model.metadata().get<size_t>("split.tensors.count"));
  CHECK(model.tensor("token_embd.weight").shape == Shape{256, 384, 1, 1});
  CHECK(model.find_tensor("token_embd") == nullptr);
  CHECK_THROWS_WITH(model.tensor("blk.8.attn_q.weight"), ContainsSubstring("'blk.8.attn_q.weight' is missing"));

  const Tensor& table = model.tensor("per_layer_token_embd.weight");
  CHECK(table.shard == 1);
  std::vector<std::byte> read(table.bytes.size());
  model.file(table.shard).read(table.file_offset, read);
  CHECK(same_bytes(read, table.bytes));
}

TEST_CASE("shards must all be there and belong together") {
  const test::ScratchFolder folder;
  const fs::path first = folder / "m-00001-of-00003.gguf";
  const fs::path last = folder / "m-00003-of-00003.gguf";
  write_shard(first, 0, 3, {});
  write_shard(folder / "m-00002-of-00003.gguf", 1, 3, {"a"});
  CHECK_THAT(refusal(first), ContainsSubstring(last.string() + ": shard 3 of 3 is missing"));
  write_shard(last, 2, 4, {"b"});
  CHECK_THAT(refusal(first), ContainsSubstring("this is shard 3 of 4"));
  write_shard(last, 2, 3, {"a"});
  CHECK_THAT(refusal(first), ContainsSubstring("'a' occurs twice"));
  write_shard(last, 2, 3, {});
  CHECK_THAT(refusal(first), ContainsSubstring("hold 1 tensors, but the model has 2"));

  write_shard(last, 2, 3, {"b"});
  const ModelFile model(last);
  CHECK(model.metadata().get<std::string_view>("general.architecture") == "sharded");
  CHECK(model.tensor("b").shard == 2);

  fs::rename(first, folder / "renamed.gguf");
  CHECK_THAT(refusal(folder / "renamed.gguf"), ContainsSubstring("name it NAME-00001-of-00003.gguf"));
}

TEST_CASE("a key reads as any type that holds its value, and as no other") {
  Metadata keys("m.gguf");
  keys.set("small", uint16_t{7});
  keys.set("large", uint64_t{23703573157769});
  keys.set("negative", -1);
  keys.set("real", 0.5F);
  keys.set("flags", std::vector<bool>{true, false});
  keys.set("words", std::vector<std::string>{"a", "", "bc"});

  CHECK(keys.get<int64_t>("small") == 7);
  CHECK(keys.get<float>("small") == 7);
  CHECK(keys.get<std::vector<uint32_t>>("small") == std::vector<uint32_t>{7});
  CHECK(keys.get<int64_t>("large") == 23703573157769);
  CHECK(keys.get<double>("real") == 0.5);
  CHECK(keys.get<std::vector<bool>>("flags") == std::vector<bool>{true, false});
  CHECK(keys.get<std::vector<std::string>>("words") == std::vector<std::string>{"a", "", "bc"});
  CHECK(keys.get_or("absent", 3) == 3);

  CHECK_THROWS_WITH(keys.get<uint32_t>("large"), ContainsSubstring("m.gguf: the key 'large' holds 23703573157769"));
  CHECK_THROWS_WITH(keys.get<uint64_t>("negative"), ContainsSubstring("holds -1"));
  CHECK_THROWS_WITH(keys.get_or("real", 1), ContainsSubstring("a real number where an integer is needed"));
  CHECK_THROWS_WITH(keys.get<std::string>("small"), ContainsSubstring("an integer where text is needed"));
  CHECK_THROWS_WITH(keys.get<bool>("flags"), ContainsSubstring("2 values where one is needed"));
  CHECK_THROWS_WITH(keys.get<bool>("absent"), ContainsSubstring("'absent' is missing"));
}

TEST_CASE("a file that is not a usable model is refused with its name and the cause") {
  const uint64_t huge = uint64_t{1} << 62;
  const std::string key = encoded("k"s, ValueType::u32, 1U);
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "is empty"},
      {"GG", "is truncated"},
      {"hello, world", "not a GGUF file"},
      {"<!DOCTYPE html>", "a web page"},
      {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
      {encoded("{\"a\":{}}"s), "strata convert"},
      {"GGUF" + encoded(0x03000000U), "big-endian"},
      {"GGUF" + encoded(1U), "version 1 is not supported"},
      {file_start(huge, 0), "4611686018427387904 tensors"},
      {file_start(0, huge), "4611686018427387904 keys"},
      {file_start(0, 1) + encoded(~uint64_t{0}), "a header's limit is 128 MiB"},
      {file_start(0, 1) + encoded("k"s, ValueType::array, ValueType::u64, huge), "array elements"},
      {file_start(0, 1) + encoded("k"s, ValueType::array, ValueType::array), "nests arrays"},
      {file_start(0, 1) + encoded("\x1b[2J"s, 13U), "'\\x1b[2J' has the unknown type 13"},
      {file_start(0, 2) + key + key, "occurs twice"},
      {file_start(0, 1) + encoded("general.alignment"s, ValueType::u32, 0U), "general.alignment is 0"},
      {file_start(1, 0) + encoded("w"s, 5U), "5 dimensions"},
      {file_with_matrix(32, 1, 34, 0), "unsupported type 34"},
      {file_with_matrix(33, 1, STRATA_TYPE_Q8_0, 0), "impossible for Q8_0"},
      {file_with_matrix(4, 0, STRATA_TYPE_F32, 0), "impossible for F32"},
      {file_with_matrix(huge, 4, STRATA_TYPE_F32, 0), "impossible for F32"},
      {file_with_matrix(4, 1, STRATA_TYPE_F32, 4), "impossible offset"},
      {file_with_matrix(4, 1, STRATA_TYPE_F32, ~uint64_t{31}), "impossible offset"},
      {file_with_matrix(256, 1, STRATA_TYPE_F32, 0), "it has 321 bytes, but its tensors need 1120"},
  };
  test::ScratchFolder folder;
  for (const auto& [contents, cause] : cases) {
    CHECK_THAT(refusal(folder.write("bad.gguf", contents)),
               ContainsSubstring("bad.gguf: ") && ContainsSubstring(cause));
  }
  CHECK_THAT(refusal(folder / "absent.gguf"), ContainsSubstring("absent.gguf: no such file"));
  CHECK_THAT(refusal(folder.path()), ContainsSubstring("this is a folder; pass the .gguf file"));
  folder.write("config.json", "{}");
  CHECK_THAT(refusal(folder.path()), ContainsSubstring("strata convert"));
}

TEST_CASE("a cut or corrupted header never gives a tensor outside the file") {
  const fs::path path = test::fixture("models/tiny-llama.gguf");
  auto file = test::read_array<std::byte>(path);
  const uint64_t header_bytes = ModelFile(path).tensors().front().file_offset;
  std::mt19937_64 random(1);
  int accepted = 0;
  for (int round = 0; round < 2000; ++round) {
    const std::vector cut(file.begin(), file.begin() + static_cast<ptrdiff_t>(1 + random() % header_bytes));
    REQUIRE_THROWS_WITH(parse_header(cut, "cut"), ContainsSubstring("is truncated"));

    std::byte& victim = file[random() % header_bytes];
    const std::byte original = std::exchange(victim, static_cast<std::byte>(random()));
    try {
      const Header header = parse_header(file, "corrupted");
      REQUIRE(std::all_of(header.tensors.begin(), header.tensors.end(), [&](const Tensor& tensor) {
        return tensor.bytes.size() == tensor_bytes(tensor.type, tensor.shape) &&
               tensor.file_offset + tensor.bytes.size() <= file.size();
      }));
      ++accepted;
    } catch (const Error&) {
    }
    victim = original;
  }
  CHECK((accepted > 0 && accepted < 2000));
}

TEST_CASE("a written copy has the model's keys and tensors, and the changes made to it") {
  const test::ScratchFolder folder;
  const ModelFile original(mixed_shard(1));
  Writer writer(original);
  writer.metadata().set("general.alignment", 64U);
  writer.erase_tensor("output_hc_norm.weight");
  add_vector(writer, "token_embd.weight");
  writer.write(folder / "copy.gguf");

  const ModelFile copy(folder / "copy.gguf");
  CHECK(copy.tensors().size() == original.tensors().size() - 1);
  CHECK(copy.tensor("token_embd.weight").shape == Shape{3, 1, 1, 1});
  for (const Tensor& tensor : copy.tensors()) {
    if (tensor.name == "token_embd.weight") continue;
    const Tensor& source = original.tensor(tensor.name);
    REQUIRE((tensor.type == source.type && tensor.shape == source.shape && same_bytes(tensor.bytes, source.bytes)));
  }
  for (const auto& [key, value] : original.metadata().entries()) {
    if (!key.starts_with("split.")) REQUIRE(copy.metadata().entries().at(key).encoded == value.encoded);
  }
}

TEST_CASE("a write that fails leaves the old file and nothing else") {
  test::ScratchFolder folder;
  const fs::path path = folder.write("m.gguf", "old");
  Writer writer;
  writer.set_tensor("w", STRATA_TYPE_F32, {4}, std::vector<std::byte>(15));
  CHECK_THROWS_WITH(writer.write(path), ContainsSubstring("15 bytes do not make the F32 tensor 'w'"));
  CHECK(read_whole_file(path, 100) == "old");
  CHECK(std::distance(fs::directory_iterator(folder.path()), {}) == 1);
}

}  // namespace
}  // namespace strata::gguf
