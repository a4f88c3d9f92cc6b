#include "runtime/library/hub/remote/download.hpp"

#include <fmt/core.h>

#include "runtime/library/hub/local/library.hpp"
#include "runtime/library/hub/remote/checksum.hpp"
#include "runtime/platform/files/file.hpp"

namespace strata::hub {
namespace {

std::filesystem::path made_folder(std::filesystem::path folder) {
  std::error_code failure;
  std::filesystem::create_directories(folder, failure);
  if (!failure) return folder;
  throw Error(fmt::format("cannot create {}: {}; choose another --models-dir", folder.string(), failure.message()));
}

// Returns the file's size.
uint64_t add_file(Checksum& checksum, const std::filesystem::path& path, const Observer& observer) {
  const File file(path);
  std::vector<char> buffer(size_t{1} << 20);
  for (uint64_t done = 0; done < file.size(); done += buffer.size()) {
    buffer.resize(std::min<uint64_t>(buffer.size(), file.size() - done));
    file.read(done, std::as_writable_bytes(std::span(buffer)));
    checksum.add({buffer.data(), buffer.size()});
    observer.progress(Observer::Step::checking, done, file.size());
  }
  return file.size();
}

}  // namespace

Downloader::Downloader(Client& client, const Repository& repository, std::filesystem::path folder, Observer observer)
    : client_(client),
      repository_(repository),
      folder_(made_folder(std::move(folder))),
      observer_(std::move(observer)),
      lock_(folder_,
            [this] { observer_.notice(fmt::format("waiting for another download into {}", folder_.string())); }) {}

void Downloader::fetch(std::span<const Entry> files, uint64_t spare_bytes) {
  std::vector<Entry> wanted;
  uint64_t total_bytes = 0;
  uint64_t missing_bytes = 0;
  for (const Entry& file : files) {
    if (is_present(file)) continue;
    wanted.push_back(file);
    total_bytes += file.bytes;
    missing_bytes += file.bytes - resumable_bytes(file);
  }
  if (const uint64_t free = std::filesystem::space(folder_).available; missing_bytes + spare_bytes > free) {
    throw Error(
        fmt::format("the model needs {} more, but the disk of {} has {} free; make room, or choose another "
                    "--models-dir",
                    download_size(missing_bytes + spare_bytes), folder_.string(), download_size(free)));
  }

  uint64_t done_bytes = 0;
  for (const Entry& file : wanted) {
    // What an earlier run left may have been spoilt by a crash, so that deserves a second attempt.
    for (bool may_retry = resumable_bytes(file) > 0; !complete_part(file, done_bytes, total_bytes); may_retry = false) {
      std::filesystem::remove(part_of(file));
      const std::string problem = fmt::format("{} does not have the checksum that the hub lists", file.path);
      if (!may_retry) throw Error(problem + ", and was discarded; try again, and check the proxy or the mirror");
      observer_.notice(problem + "; downloading it from the start");
    }
    done_bytes += file.bytes;
  }
  for (const Entry& file : wanted) std::filesystem::remove(folder_ / file.path);
  for (const Entry& file : wanted) std::filesystem::rename(part_of(file), folder_ / file.path);
}

std::filesystem::path Downloader::part_of(const Entry& file) const {
  return part_path(folder_ / file.path, file.digest);
}

bool Downloader::is_present(const Entry& file) const {
  Checksum checksum(file);
  std::error_code missing;
  const uint64_t bytes = std::filesystem::file_size(folder_ / file.path, missing);
  if (missing) return false;
  if (bytes == file.bytes && add_file(checksum, folder_ / file.path, observer_) == bytes && checksum.matches()) {
    return true;
  }
  observer_.notice(fmt::format("{} differs from the hub's, and will be replaced", file.path));
  return false;
}

uint64_t Downloader::resumable_bytes(const Entry& file) const {
  const std::filesystem::path part = part_of(file);
  uint64_t bytes = 0;
  std::error_code no_folder;
  for (const auto& other : std::filesystem::directory_iterator(part.parent_path(), no_folder)) {
    if (other.path() == part && other.file_size() <= file.bytes) {
      bytes = other.file_size();
    } else if (finished_path(other.path()) == folder_ / file.path) {
      std::filesystem::remove(other.path());
    }
  }
  return bytes;
}

bool Downloader::complete_part(const Entry& file, uint64_t bytes_before, uint64_t total_bytes) {
  const std::filesystem::path path = part_of(file);
  made_folder(path.parent_path());
  Checksum checksum(file);
  uint64_t bytes = std::filesystem::exists(path) ? add_file(checksum, path, observer_) : 0;
  const AppendFile part(path);
  if (bytes < file.bytes) {
    observer_.notice(fmt::format("downloading {} ({}){}", file.path, download_size(file.bytes),
                                 bytes > 0 ? ", from " + download_size(bytes) + " on" : ""));
  }
  client_.get_range(repository_.url_of(file), file.path, bytes, file.bytes, [&](std::string_view piece) {
    part.append(piece);
    checksum.add(piece);
    bytes += piece.size();
    observer_.progress(Observer::Step::downloading, bytes_before + bytes, total_bytes);
  });
  part.flush();
  return checksum.matches();
}

}  // namespace strata::hub
