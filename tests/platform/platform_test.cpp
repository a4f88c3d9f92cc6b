#include <atomic>
#include <chrono>
#include <cstring>
#include <random>
#include <thread>

#include "runtime/platform/files/row_reader.hpp"
#include "runtime/platform/threads.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/scratch_folder.hpp"

namespace strata {
namespace {

namespace fs = std::filesystem;
using test::ScratchFolder;

std::string random_bytes(size_t count) {
  std::mt19937 random(1);
  std::string bytes(count, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

}  // namespace

TEST_CASE("a file that cannot be read is named, with the cause") {
  ScratchFolder folder;
  const std::string cause = fs::path::preferred_separator == '/' ? "No such file" : "not found";
  CHECK_THROWS_WITH(File(folder / "absent"), ContainsSubstring("absent") && ContainsSubstring(cause));
  CHECK_THROWS_WITH(File(folder.path()), ContainsSubstring("a folder"));

  const File file(folder.write("short", "abc"));
  std::array<std::byte, 3> bytes{};
  CHECK_THROWS_WITH(file.read(1, bytes), ContainsSubstring("short") && ContainsSubstring("truncated"));
  CHECK_THROWS_WITH(read_whole_file(file.path(), 2), ContainsSubstring("limit of 2"));
  CHECK(MappedFile(file).bytes()[2] == std::byte{'c'});
  CHECK(MappedFile(File(folder.write("empty", ""))).bytes().empty());
}

TEST_CASE("a file keeps its old contents until the new ones are committed") {
  const ScratchFolder folder;
  const fs::path path = folder / "new/file";
  write_file_atomically(path, "old");
  {
    AtomicFile abandoned(path);
    abandoned.append(std::as_bytes(std::span("new")));
    CHECK(read_whole_file(path, 100) == "old");
  }
  CHECK(std::distance(fs::directory_iterator(folder / "new"), {}) == 1);
  write_file_atomically(path, "newer");
  CHECK(read_whole_file(path, 100) == "newer");
  CHECK_THROWS_AS(write_file_atomically(path / "below-a-file", ""), FileError);
}

TEST_CASE("every kind of batch reader fills its buffers, reports a short file, and goes on") {
  ScratchFolder folder;
  const std::string contents = random_bytes(100'001);
  const File buffered(folder.write("data", contents));
  const std::optional<File> direct = buffered.reopen_direct();
  if (!direct) WARN("the temporary folder has no direct reads, so only buffered ones are tested");
  const File& file = GENERATE(false, true) && direct ? *direct : buffered;
  const auto reader = GENERATE(false, true) ? make_batch_reader() : make_threaded_reader();

  constexpr size_t count = 600;  // more than can be in flight
  const HostMemory blocks(count * 2 * direct_block_bytes);
  const FileRead past_the_end = whole_blocks(file, contents.size() - 10, 11, blocks.data());
  reader->start({&past_the_end, 1});
  CHECK_THROWS_AS(reader->wait(), FileError);

  std::vector<FileRead> reads;
  for (size_t i = 0; i < count; ++i) {
    reads.push_back(
        whole_blocks(file, contents.size() - 100 - i * 163, 100, blocks.data() + i * 2 * direct_block_bytes));
  }
  reader->start(std::span(reads).first(10));
  reader->start(std::span(reads).subspan(10));
  reader->wait();
  CHECK(std::all_of(reads.begin(), reads.end(), [&](const FileRead& read) {
    return std::memcmp(read.to.data(), &contents[read.offset], read.needed_bytes) == 0;
  }));
}

TEST_CASE("rows read the same in every mode, and a row read directly is cached") {
  ScratchFolder folder;
  const RowTable table{.offset = 192, .row_count = 5000, .row_bytes = 90};
  const std::string contents = random_bytes(table.offset + table.row_count * table.row_bytes);
  const fs::path path = folder.write("table", contents);
  const RowIo io = GENERATE(RowIo::direct, RowIo::mmap, RowIo::ram);
  RowReader reader(path, table, io);

  std::vector<uint64_t> rows{table.row_count - 1, 0, 0};
  for (uint64_t i = 0; i < 2500; ++i) rows.push_back(i * i % table.row_count);
  std::string wanted;
  for (const uint64_t row : rows) wanted += contents.substr(table.offset + row * table.row_bytes, table.row_bytes);
  const auto reads_right = [&] {
    std::string got(wanted.size(), '\0');
    reader.read(rows, std::as_writable_bytes(std::span(got)));
    return got == wanted;
  };
  reader.read_ahead(std::span(rows).first(GENERATE(0, 20, 2000)));
  CHECK(reads_right());
  const uint64_t first_reads = reader.rows_read_directly();
  CHECK((first_reads > 0) == (io == RowIo::direct && File(path).reopen_direct()));
  CHECK(reads_right());
  CHECK(reader.rows_read_directly() == first_reads);

  // What is under way is not read again, and may be left.
  const std::vector<uint64_t> unread{2, 3, 7};  // no squares
  std::vector<std::byte> row(table.row_bytes);
  reader.read_ahead(std::span(unread).first(2));
  reader.read(std::span(unread).first(1), row);
  CHECK(std::memcmp(row.data(), &contents[table.offset + 2 * table.row_bytes], row.size()) == 0);
  CHECK(reader.rows_read_directly() == first_reads + (first_reads > 0 ? 2 : 0));
  reader.read_ahead(unread);

  rows[5] = table.row_count;
  CHECK_THROWS_AS(reads_right(), std::out_of_range);
  CHECK_THROWS_AS(RowReader(path, {193, table.row_count, table.row_bytes}, io), FileError);
}

TEST_CASE("the steady clock is not the time of day, which may be set") {
  using namespace std::chrono;
  CHECK(system_clock::now().time_since_epoch() - steady_clock::now().time_since_epoch() > years(20));
}

TEST_CASE("a thread may end before the one that started it goes on") {
  std::atomic<int> ended = 0;
  parallel_for(8, 8, [&](size_t /*starter*/) {
    for (int i = 0; i < 2000; ++i) std::thread([&] { ++ended; }).join();
  });
  CHECK(ended == 16000);
}

TEST_CASE("parallel_for visits each index once, and passes on a failure") {
  std::vector<std::atomic<int>> visits(1000);
  parallel_for(visits.size(), 4, [&](size_t i) { ++visits[i]; });
  CHECK(std::all_of(visits.begin(), visits.end(), [](const auto& count) { return count == 1; }));
  parallel_for(0, 4, [](size_t) { FAIL("there is no index"); });
  const auto fail_at_500 = [](size_t i) {
    if (i == 500) throw std::runtime_error("index 500");
  };
  CHECK_THROWS_WITH(parallel_for(1000, 4, fail_at_500), "index 500");
}

}  // namespace strata
