// Files opened for reading, their mappings, and whole-file reads and writes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

namespace strata {

// Its message names the file and the cause.
class FileError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Direct reads need their offset, length and buffer aligned to this.
inline constexpr uint64_t direct_block_bytes = 4096;

// Tells one version of a file from another without reading it. It leaves out the device, whose number may differ
// after a reboot.
struct FileStamp {
  uint64_t inode = 0;
  uint64_t bytes = 0;
  int64_t modified_ns = 0;
  int64_t changed_ns = 0;  // also by a new name, owner or mode; no program can set it back

  bool operator==(const FileStamp&) const = default;
};

// A regular file, open for reading. Any number of threads may read at once.
class File {
 public:
  // Throws FileError if it is missing, unreadable or not a regular file.
  explicit File(std::filesystem::path path);
  File(File&& other) noexcept;
  File& operator=(File&& other) noexcept;
  ~File();

  // The same file, read past the page cache. Empty where the file system cannot do that, or is itself in RAM.
  [[nodiscard]] std::optional<File> reopen_direct() const;

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] uint64_t size() const { return stamp_.bytes; }
  // As it was when the file was opened, and as it is now.
  [[nodiscard]] const FileStamp& stamp() const { return stamp_; }
  [[nodiscard]] FileStamp current_stamp() const;
  // On Windows a HANDLE, of which only 32 bits count.
  [[nodiscard]] int descriptor() const { return descriptor_; }

  // Fills `to`, or throws FileError.
  void read(uint64_t offset, std::span<std::byte> to) const;
  // Reads into `to` until it holds `needed_bytes` or more, or throws FileError. Direct reads use it, because their
  // last block may reach past the end of the file.
  void read_at_least(uint64_t offset, std::span<std::byte> to, uint64_t needed_bytes) const;
  // Asserts that a read suits a direct file, which not every file system would notice.
  void check_alignment(uint64_t offset, std::span<const std::byte> to) const;

 private:
  File(std::filesystem::path path, int descriptor, const FileStamp& stamp);
  // 0 at the file's end.
  [[nodiscard]] size_t read_some(uint64_t offset, std::span<std::byte> to) const;

  std::filesystem::path path_;
  int descriptor_ = -1;
  FileStamp stamp_;
  bool is_direct_ = false;
};

// A whole file, mapped read-only. Pages are read when first touched. Moving it keeps the addresses.
class MappedFile {
 public:
  explicit MappedFile(const File& file);
  MappedFile(MappedFile&& other) noexcept;
  MappedFile& operator=(MappedFile&& other) noexcept;
  ~MappedFile();

  [[nodiscard]] std::span<const std::byte> bytes() const { return bytes_; }
  void expect_scattered_reads() const;

 private:
  std::span<const std::byte> bytes_;
};

// Takes the whole pages of a range of a MappedFile out of the process's resident set. They stay readable.
void release_mapped_pages(std::span<const std::byte> range);

// Throws FileError if the file is larger than `limit_bytes`.
std::string read_whole_file(const std::filesystem::path& path, uint64_t limit_bytes);

// Writes a file so that readers, and a crash, see either its old contents or all of the new. Creates its folder.
class AtomicFile {
 public:
  enum class Readers : uint8_t { usual, owner };  // the usual ones are up to the umask, or on Windows the folder

  explicit AtomicFile(std::filesystem::path path, Readers readers = Readers::usual);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  // Without a commit, leaves nothing behind.
  ~AtomicFile();

  void append(std::span<const std::byte> bytes);
  void commit();

 private:
  std::filesystem::path path_;
  std::filesystem::path temporary_;  // empty once committed
  int descriptor_ = -1;
};

void write_file_atomically(const std::filesystem::path& path, std::string_view contents);

}  // namespace strata
