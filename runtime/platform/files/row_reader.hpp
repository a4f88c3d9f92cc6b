// Scattered rows of a table that is too large to load, such as the n-gram table.
#pragma once

#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "runtime/platform/files/batch_reader.hpp"
#include "runtime/platform/memory/host_memory.hpp"

namespace strata {

enum class RowIo : uint8_t {
  direct,  // past the page cache, many at once, behind a row cache; as `mmap` where the file system cannot
  mmap,    // through the page cache
  ram,     // from a copy of the whole table
};

// Adjacent rows of equal size in a file.
struct RowTable {
  uint64_t offset = 0;
  uint64_t row_count = 0;
  uint64_t row_bytes = 0;
};

// One thread at a time may use it.
class RowReader {
 public:
  // Throws FileError if the file ends before the table does.
  RowReader(const std::filesystem::path& path, const RowTable& table, RowIo io = RowIo::direct);

  // The most RAM that a reader takes.
  static uint64_t host_bytes(const RowTable& table, RowIo io);

  // Fills `out`, [rows.size(), row_bytes], in the file's format.
  void read(std::span<const uint64_t> rows, std::span<std::byte> out);

  // Starts reading rows that a `read` may soon want, where reads are direct. It does not wait.
  void read_ahead(std::span<const uint64_t> rows);

  // Rows that had to be read past the row cache.
  [[nodiscard]] uint64_t rows_read_directly() const { return rows_read_directly_; }

 private:
  using Arrivals = std::unordered_map<uint64_t, const std::byte*>;  // by row: its place in `blocks_`

  void check(std::span<const uint64_t> rows) const;
  void copy_from_memory(std::span<const uint64_t> rows, std::byte* out) const;
  void read_through_cache(std::span<const uint64_t> rows, std::byte* out);
  [[nodiscard]] bool is_cached(uint64_t row) const { return cached_rows_[row % cached_rows_.size()] == row; }
  [[nodiscard]] std::byte* cache_line(uint64_t row) const;
  void start_reads(std::span<const uint64_t> rows);
  Arrivals await_reads();
  void enter(const Arrivals& arrivals);

  RowTable table_;
  uint32_t threads_;
  std::optional<MappedFile> mapping_;
  const std::byte* in_memory_ = nullptr;  // the whole table, unless reads are direct
  HostMemory copy_;                       // the whole table, or the cached rows

  std::optional<File> direct_;
  std::vector<uint64_t> cached_rows_;  // row r can only be cached at r % size
  HostMemory blocks_;
  Arrivals under_way_;
  std::unique_ptr<BatchReader> reader_;
  uint64_t rows_read_directly_ = 0;
};

}  // namespace strata
