// Brings files of a repository into a folder.
#pragma once

#include <filesystem>

#include "runtime/library/hub/remote/repository.hpp"
#include "runtime/platform/files/resumable.hpp"

namespace strata::hub {

struct Observer {
  enum class Step : uint8_t { checking, downloading };

  // Checking counts the bytes of one file, and downloading those of all that are asked for together.
  std::function<void(Step step, uint64_t done_bytes, uint64_t total_bytes)> progress;
  Notice notice;
};

// While one lives, no other process downloads into its folder.
class Downloader {
 public:
  // Creates the folder, and waits for it if it is taken.
  Downloader(Client& client, const Repository& repository, std::filesystem::path folder, Observer observer);

  // Keeps the files that are there and right, and resumes those that were begun. The others get their names together,
  // once all are checked, so that a model is never part old and part new. The disk must also have `spare_bytes`.
  void fetch(std::span<const Entry> files, uint64_t spare_bytes = 0);

 private:
  [[nodiscard]] std::filesystem::path part_of(const Entry& file) const;
  [[nodiscard]] bool is_present(const Entry& file) const;
  // Removes what was begun of other uploads, and returns how much there is of this one.
  [[nodiscard]] uint64_t resumable_bytes(const Entry& file) const;
  // Fills the file's part, and returns whether its checksum is right.
  bool complete_part(const Entry& file, uint64_t bytes_before, uint64_t total_bytes);

  Client& client_;
  const Repository& repository_;
  std::filesystem::path folder_;
  Observer observer_;
  FolderLock lock_;
};

}  // namespace strata::hub
