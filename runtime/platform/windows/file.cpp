#include "runtime/platform/files/file.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <array>
#include <cstring>
#include <random>
#include <utility>
#include <vector>

#include "runtime/platform/windows/win32.hpp"

namespace strata {
namespace {

FileError file_error(std::string_view action, const std::filesystem::path& path, DWORD code = GetLastError()) {
  return FileError{fmt::format("cannot {} {}: {}", action, path.string(), win32::error_text(code))};
}

// Nobody can write to it meanwhile. Overlapped, so that threads' reads do not wait for each other.
int open_to_read(const std::filesystem::path& path, DWORD flags) {
  return HandleToLong(CreateFileW(win32::long_path(path).c_str(), GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_DELETE,
                                  nullptr, OPEN_EXISTING, FILE_FLAG_OVERLAPPED | flags, nullptr));
}

bool set_deleted_on_close(int descriptor, bool is_deleted) {
  FILE_DISPOSITION_INFO fate{static_cast<BOOLEAN>(is_deleted)};
  return SetFileInformationByHandle(LongToHandle(descriptor), FileDispositionInfo, &fate, sizeof fate) != 0;
}

// Only the first way replaces a file that is open, and only NTFS has it.
bool rename_over(HANDLE file, const std::filesystem::path& path) {
  constexpr DWORD replace_as_posix = 3;  // FILE_RENAME_FLAG_REPLACE_IF_EXISTS and FILE_RENAME_FLAG_POSIX_SEMANTICS
  const std::wstring name = win32::long_path(path);
  std::vector<FILE_RENAME_INFO> room(2 + name.size() * sizeof(wchar_t) / sizeof(FILE_RENAME_INFO));
  const auto room_bytes = static_cast<DWORD>(room.size() * sizeof(FILE_RENAME_INFO));
  room[0].FileNameLength = static_cast<DWORD>(name.size() * sizeof(wchar_t));
  std::memcpy(room[0].FileName, name.data(), room[0].FileNameLength);
  room[0].Flags = replace_as_posix;
  if (SetFileInformationByHandle(file, FileRenameInfoEx, room.data(), room_bytes) != 0) return true;
  room[0].ReplaceIfExists = TRUE;
  return SetFileInformationByHandle(file, FileRenameInfo, room.data(), room_bytes) != 0;
}

// A security descriptor that lets only this process's user in, whatever the folder would pass on.
std::shared_ptr<void> access_for_user_alone(const std::filesystem::path& path) {
  struct {
    TOKEN_USER token;
    std::array<std::byte, SECURITY_MAX_SID_SIZE> sid;
  } user{};
  DWORD bytes = 0;
  wchar_t* sid = nullptr;
  if (GetTokenInformation(GetCurrentProcessToken(), TokenUser, &user, sizeof user, &bytes) == 0 ||
      ConvertSidToStringSidW(user.token.User.Sid, &sid) == 0)
    throw file_error("write", path);
  const std::wstring rule = L"D:P(A;;FA;;;" + std::wstring(sid) + L")";
  LocalFree(sid);
  PSECURITY_DESCRIPTOR access = nullptr;
  if (ConvertStringSecurityDescriptorToSecurityDescriptorW(rule.c_str(), SDDL_REVISION_1, &access, nullptr) == 0)
    throw file_error("write", path);
  return {access, LocalFree};
}

}  // namespace

// Delegating makes a throw close the handle.
File::File(std::filesystem::path path) : File(std::move(path), -1, {}) {
  descriptor_ = open_to_read(path_, 0);
  if (descriptor_ == -1) {
    const DWORD code = GetLastError();
    if (std::error_code unknown; std::filesystem::is_directory(path_, unknown))
      throw FileError(fmt::format("cannot open {}: it is a folder, not a file", path_.string()));
    throw file_error("open", path_, code);
  }
  if (GetFileType(LongToHandle(descriptor_)) != FILE_TYPE_DISK)
    throw FileError(fmt::format("cannot open {}: it is not a regular file", path_.string()));
  stamp_ = current_stamp();
}

File::~File() {
  if (descriptor_ != -1) CloseHandle(LongToHandle(descriptor_));
}

std::optional<File> File::reopen_direct() const {
  File direct(path_, open_to_read(path_, FILE_FLAG_NO_BUFFERING), stamp_);
  if (direct.descriptor_ == -1 || direct.current_stamp().inode != stamp_.inode) return std::nullopt;
  // A disk with larger sectors refuses it.
  alignas(direct_block_bytes) std::array<std::byte, direct_block_bytes> block{};
  win32::Read trial(LongToHandle(direct.descriptor_), 0, block.data(), block.size());
  trial.finish();
  if (trial.error() != 0) return std::nullopt;
  direct.is_direct_ = true;
  return direct;
}

FileStamp File::current_stamp() const {
  BY_HANDLE_FILE_INFORMATION facts{};
  FILE_BASIC_INFO times{};
  if (GetFileInformationByHandle(LongToHandle(descriptor_), &facts) == 0 ||
      GetFileInformationByHandleEx(LongToHandle(descriptor_), FileBasicInfo, &times, sizeof times) == 0)
    throw file_error("read", path_);
  const auto nanoseconds = [](LARGE_INTEGER time) {  // since 1970; unsigned, since a file may have any date
    constexpr uint64_t ticks_before_1970 = 116'444'736'000'000'000;
    return static_cast<int64_t>((static_cast<uint64_t>(time.QuadPart) - ticks_before_1970) * 100);
  };
  return {uint64_t{facts.nFileIndexHigh} << 32 | facts.nFileIndexLow,
          uint64_t{facts.nFileSizeHigh} << 32 | facts.nFileSizeLow, nanoseconds(times.LastWriteTime),
          nanoseconds(times.ChangeTime)};
}

size_t File::read_some(uint64_t offset, std::span<std::byte> to) const {
  win32::Read read(LongToHandle(descriptor_), offset, to.data(), to.size());
  const size_t got = read.finish();
  if (read.error() != 0) throw file_error("read", path_, read.error());
  return got;
}

MappedFile::MappedFile(const File& file) {
  if (file.size() == 0) return;
  const win32::Handle section(
      CreateFileMappingW(LongToHandle(file.descriptor()), nullptr, PAGE_READONLY, 0, 0, nullptr));
  const void* address = section ? MapViewOfFile(section.get(), FILE_MAP_READ, 0, 0, 0) : nullptr;
  if (address == nullptr) throw file_error("map", file.path());
  bytes_ = {static_cast<const std::byte*>(address), file.size()};
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) UnmapViewOfFile(bytes_.data());
}

void MappedFile::expect_scattered_reads() const {}  // a view takes no such hint

// Unlocking pages that are not locked takes them out of the working set.
void release_mapped_pages(std::span<const std::byte> range) {
  VirtualUnlock(const_cast<std::byte*>(range.data()), range.size());
}

AtomicFile::AtomicFile(std::filesystem::path path, Readers readers)
    : path_(std::move(path)), temporary_(fmt::format("{}.{:08x}.tmp", path_.string(), std::random_device{}())) {
  std::error_code reported_by_the_open;
  std::filesystem::create_directories(path_.parent_path(), reported_by_the_open);
  const std::shared_ptr<void> access = readers == Readers::owner ? access_for_user_alone(path_) : nullptr;
  SECURITY_ATTRIBUTES security{.nLength = sizeof security, .lpSecurityDescriptor = access.get()};
  descriptor_ = HandleToLong(CreateFileW(win32::long_path(temporary_).c_str(), GENERIC_WRITE | DELETE,
                                         FILE_SHARE_READ | FILE_SHARE_DELETE, &security, CREATE_NEW,
                                         FILE_ATTRIBUTE_NORMAL, nullptr));
  if (descriptor_ == -1) throw file_error("write", path_);
  set_deleted_on_close(descriptor_, true);  // so a process that is ended leaves nothing
}

AtomicFile::~AtomicFile() {
  if (temporary_.empty()) return;
  CloseHandle(LongToHandle(descriptor_));
  DeleteFileW(win32::long_path(temporary_).c_str());
}

void AtomicFile::append(std::span<const std::byte> bytes) {
  for (DWORD written = 0; !bytes.empty(); bytes = bytes.subspan(written)) {
    const auto piece_bytes = static_cast<DWORD>(std::min<size_t>(bytes.size(), size_t{1} << 30));
    if (WriteFile(LongToHandle(descriptor_), bytes.data(), piece_bytes, &written, nullptr) == 0)
      throw file_error("write", path_);
  }
}

void AtomicFile::commit() {
  if (FlushFileBuffers(LongToHandle(descriptor_)) == 0 || !set_deleted_on_close(descriptor_, false) ||
      !rename_over(LongToHandle(descriptor_), path_))
    throw file_error("write", path_);
  CloseHandle(LongToHandle(descriptor_));
  temporary_.clear();
}

}  // namespace strata
