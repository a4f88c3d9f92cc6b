#include "runtime/platform/files/row_reader.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "runtime/platform/cleanup.hpp"
#include "runtime/platform/machine.hpp"
#include "runtime/platform/threads.hpp"

namespace strata {
namespace {

constexpr size_t rows_per_batch = 1024;

uint64_t cached_row_count(const RowTable& table) {
  constexpr uint64_t cache_bytes = uint64_t{96} << 20;
  return std::max<uint64_t>(1, std::min(table.row_count, cache_bytes / (table.row_bytes + sizeof(uint64_t))));
}

// The blocks that one row can touch.
uint64_t row_block_bytes(const RowTable& table) {
  return (table.row_bytes / direct_block_bytes + 2) * direct_block_bytes;
}

}  // namespace

RowReader::RowReader(const std::filesystem::path& path, const RowTable& table, RowIo io)
    : table_(table), threads_(usable_core_count()) {
  const File file(path);
  const uint64_t table_bytes = table.row_count * table.row_bytes;
  if (table.offset + table_bytes > file.size()) {
    throw FileError(fmt::format("{} ends within a table that reaches byte {}; download or copy it again", path.string(),
                                table.offset + table_bytes));
  }
  if (io == RowIo::direct) direct_ = file.reopen_direct();
  if (direct_) {
    cached_rows_.assign(cached_row_count(table), UINT64_MAX);
    copy_ = HostMemory(cached_rows_.size() * table.row_bytes);
    blocks_ = HostMemory(rows_per_batch * row_block_bytes(table));
    reader_ = make_batch_reader();
  } else if (io == RowIo::ram) {
    constexpr uint64_t piece_bytes = uint64_t{32} << 20;
    copy_ = HostMemory(table_bytes);
    parallel_for((table_bytes + piece_bytes - 1) / piece_bytes, threads_, [&](size_t piece) {
      const uint64_t begin = piece * piece_bytes;
      file.read(table.offset + begin, copy_.bytes().subspan(begin, std::min(piece_bytes, table_bytes - begin)));
    });
    in_memory_ = copy_.data();
  } else {
    mapping_.emplace(file).expect_scattered_reads();
    in_memory_ = mapping_->bytes().data() + table.offset;
  }
}

uint64_t RowReader::host_bytes(const RowTable& table, RowIo io) {
  if (io == RowIo::ram) return table.row_count * table.row_bytes;
  if (io == RowIo::mmap) return 0;
  return cached_row_count(table) * (table.row_bytes + sizeof(uint64_t)) + rows_per_batch * row_block_bytes(table);
}

void RowReader::check(std::span<const uint64_t> rows) const {
  if (std::any_of(rows.begin(), rows.end(), [&](uint64_t row) { return row >= table_.row_count; }))
    throw std::out_of_range(fmt::format("a read lies outside a table of {} rows", table_.row_count));
}

void RowReader::read_ahead(std::span<const uint64_t> rows) {
  check(rows);
  if (direct_) start_reads(rows.first(std::min(rows.size(), rows_per_batch - under_way_.size())));
}

void RowReader::read(std::span<const uint64_t> rows, std::span<std::byte> out) {
  check(rows);
  if (out.size() < rows.size() * table_.row_bytes) throw std::out_of_range("a table's rows do not fit their buffer");
  parallel_for((rows.size() + rows_per_batch - 1) / rows_per_batch, direct_ ? 1 : threads_, [&](size_t batch) {
    const size_t first = batch * rows_per_batch;
    const auto part = rows.subspan(first, std::min(rows_per_batch, rows.size() - first));
    if (direct_) {
      read_through_cache(part, out.data() + first * table_.row_bytes);
    } else {
      copy_from_memory(part, out.data() + first * table_.row_bytes);
    }
  });
}

void RowReader::copy_from_memory(std::span<const uint64_t> rows, std::byte* out) const {
  for (size_t i = 0; i < rows.size(); ++i) {
    std::memcpy(out + i * table_.row_bytes, in_memory_ + rows[i] * table_.row_bytes, table_.row_bytes);
  }
}

std::byte* RowReader::cache_line(uint64_t row) const {
  return copy_.data() + row % cached_rows_.size() * table_.row_bytes;
}

// New rows enter the cache last, since they may displace others that are wanted.
void RowReader::read_through_cache(std::span<const uint64_t> rows, std::byte* out) {
  if (under_way_.size() + rows.size() > rows_per_batch) enter(await_reads());
  start_reads(rows);
  const Arrivals arrivals = await_reads();
  for (const uint64_t row : rows)
    out = std::copy_n(is_cached(row) ? cache_line(row) : arrivals.at(row), table_.row_bytes, out);
  enter(arrivals);
}

void RowReader::start_reads(std::span<const uint64_t> rows) try {
  std::vector<FileRead> reads;
  for (const uint64_t row : rows) {
    if (is_cached(row) || under_way_.contains(row)) continue;
    std::byte* blocks = blocks_.data() + under_way_.size() * row_block_bytes(table_);
    reads.push_back(whole_blocks(*direct_, table_.offset + row * table_.row_bytes, table_.row_bytes, blocks));
    under_way_.emplace(row, blocks + reads.back().needed_bytes - table_.row_bytes);
  }
  rows_read_directly_ += reads.size();
  if (!reads.empty()) reader_->start(reads);
} catch (...) {
  ignoring_failure([&] { await_reads(); });  // or rows that were never read would count as under way
  throw;
}

RowReader::Arrivals RowReader::await_reads() {
  Arrivals arrivals = std::exchange(under_way_, {});  // also if one fails
  reader_->wait();
  return arrivals;
}

void RowReader::enter(const Arrivals& arrivals) {
  for (const auto& [row, bytes] : arrivals) {
    std::copy_n(bytes, table_.row_bytes, cache_line(row));
    cached_rows_[row % cached_rows_.size()] = row;
  }
}

}  // namespace strata
