#include "runtime/platform/files/file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <random>
#include <system_error>
#include <utility>

namespace strata {
namespace {

constexpr const char* descriptor_links = "/proc/self/fd";

FileError file_error(std::string_view action, const std::filesystem::path& path, int code) {
  return FileError{fmt::format("cannot {} {}: {}", action, path.string(), std::generic_category().message(code))};
}

FileStamp stamp_of(const struct stat& status) {
  const auto nanoseconds = [](const timespec& time) {  // unsigned, since a file may have any date
    return static_cast<int64_t>(static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec);
  };
  return {status.st_ino, static_cast<uint64_t>(status.st_size), nanoseconds(status.st_mtim),
          nanoseconds(status.st_ctim)};
}

}  // namespace

// O_NONBLOCK keeps a named pipe from hanging the open. Delegating makes a throw close the descriptor.
File::File(std::filesystem::path path) : File(std::move(path), -1, {}) {
  descriptor_ = ::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  struct stat status {};
  if (descriptor_ < 0 || ::fstat(descriptor_, &status) != 0) throw file_error("open", path_, errno);
  if (!S_ISREG(status.st_mode)) {
    throw FileError(fmt::format("cannot open {}: it is {}", path_.string(),
                                S_ISDIR(status.st_mode) ? "a folder, not a file" : "not a regular file"));
  }
  ::fcntl(descriptor_, F_SETFL, 0);
  stamp_ = stamp_of(status);
}

File::~File() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

std::optional<File> File::reopen_direct() const {
  struct statfs system {};
  if (::fstatfs(descriptor_, &system) != 0 || system.f_type == TMPFS_MAGIC) return std::nullopt;
  File direct(path_, ::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_DIRECT), stamp_);
  // Some file systems accept the flag and then refuse the reads.
  alignas(direct_block_bytes) std::array<std::byte, direct_block_bytes> block{};
  if (direct.descriptor_ < 0 || ::pread(direct.descriptor_, block.data(), block.size(), 0) < 0) return std::nullopt;
  if (direct.current_stamp().inode != stamp_.inode) return std::nullopt;  // another file has taken its name
  direct.is_direct_ = true;
  return direct;
}

FileStamp File::current_stamp() const {
  struct stat status {};
  if (::fstat(descriptor_, &status) != 0) throw file_error("read", path_, errno);
  return stamp_of(status);
}

size_t File::read_some(uint64_t offset, std::span<std::byte> to) const {
  while (true) {
    const ssize_t got = ::pread(descriptor_, to.data(), to.size(), static_cast<off_t>(offset));
    if (got >= 0) return static_cast<size_t>(got);
    if (errno != EINTR) throw file_error("read", path_, errno);
  }
}

MappedFile::MappedFile(const File& file) {
  if (file.size() == 0) return;
  const void* address = ::mmap(nullptr, file.size(), PROT_READ, MAP_SHARED, file.descriptor(), 0);
  if (address == MAP_FAILED) throw file_error("map", file.path(), errno);
  bytes_ = {static_cast<const std::byte*>(address), file.size()};
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) ::munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size());
}

void MappedFile::expect_scattered_reads() const {
  ::madvise(const_cast<std::byte*>(bytes_.data()), bytes_.size(), MADV_RANDOM);
}

void release_mapped_pages(std::span<const std::byte> range) {
  const auto page_bytes = static_cast<size_t>(::sysconf(_SC_PAGESIZE));
  const size_t lead = -reinterpret_cast<uintptr_t>(range.data()) % page_bytes;
  if (range.size() < lead + page_bytes) return;
  ::madvise(const_cast<std::byte*>(range.data()) + lead, (range.size() - lead) / page_bytes * page_bytes,
            MADV_DONTNEED);
}

AtomicFile::AtomicFile(std::filesystem::path path, Readers readers)
    : path_(std::move(path)), temporary_(fmt::format("{}.{:08x}.tmp", path_.string(), std::random_device{}())) {
  std::error_code reported_by_the_open;
  std::filesystem::create_directories(path_.parent_path(), reported_by_the_open);
  const mode_t mode = readers == Readers::owner ? 0600 : 0666;
  // Where the system allows it, the file has no name until it is whole, so a process that is killed leaves nothing.
  if (::access(descriptor_links, X_OK) == 0) {
    descriptor_ = ::open((path_.parent_path() / ".").c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, mode);
  }
  if (descriptor_ < 0) descriptor_ = ::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  if (descriptor_ < 0) throw file_error("write", path_, errno);
}

AtomicFile::~AtomicFile() {
  ::close(descriptor_);
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

void AtomicFile::append(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) throw file_error("write", path_, errno);
    if (written > 0) bytes = bytes.subspan(static_cast<size_t>(written));
  }
}

void AtomicFile::commit() {
  const std::string link = fmt::format("{}/{}", descriptor_links, descriptor_);
  const auto give_name = [&] {
    return ::access(temporary_.c_str(), F_OK) == 0 ||
           ::linkat(AT_FDCWD, link.c_str(), AT_FDCWD, temporary_.c_str(), AT_SYMLINK_FOLLOW) == 0;
  };
  if (::fsync(descriptor_) != 0 || !give_name() || ::rename(temporary_.c_str(), path_.c_str()) != 0) {
    throw file_error("write", path_, errno);
  }
  temporary_.clear();
}

}  // namespace strata
