#include "runtime/state/conversation_folder.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "runtime/platform/file.hpp"
#include "runtime/state/checksum.hpp"

namespace strata::state {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view conversation_extension = ".strata-conversation";
// A temporary file that nobody has written to for this long was left by a process that was killed.
constexpr std::chrono::minutes abandoned_after{10};

bool is_finished(const fs::path& path) { return path.extension() == conversation_extension; }

bool is_temporary(const fs::path& path) { return path.extension() == ".tmp" && is_finished(path.stem().stem()); }

// A file that has gone counts as the oldest.
fs::file_time_type last_use(const fs::path& path) {
  std::error_code gone;
  return fs::last_write_time(path, gone);
}

void mark_used(const fs::path& path) {
  std::error_code only_the_order_suffers;
  fs::last_write_time(path, fs::file_time_type::clock::now(), only_the_order_suffers);
}

}  // namespace

ConversationFolder::ConversationFolder(fs::path folder, uint64_t cap_bytes, std::string identity, Notice notice)
    : folder_(std::move(folder)), cap_bytes_(cap_bytes), identity_(std::move(identity)), notice_(std::move(notice)) {
  try {
    if (fs::create_directories(folder_)) fs::permissions(folder_, fs::perms::owner_all);
    make_room(0, {});
  } catch (const fs::filesystem_error& error) {
    throw FileError(fmt::format("cannot keep conversations in {}: {}; choose another --conversation-dir",
                                folder_.string(), error.code().message()));
  }
  for (const fs::path& path : own_files()) {
    if (!is_finished(path)) continue;
    try {
      std::optional<SavedConversation> entry = read_conversation_header(path);
      if (!entry) notice_(fmt::format("{} is in another version's format, and is not used", path.string()));
      if (entry && entry->identity == identity_) entries_.push_back(std::move(*entry));
    } catch (const FileError& error) {
      discard(path, error);
    }
  }
}

void ConversationFolder::save(std::span<const int32_t> tokens, std::span<const uint32_t> checkpoint_cells,
                              std::span<const std::span<const std::byte>> parts) {
  SavedConversation saved{.path = path_for(tokens),
                          .identity = identity_,
                          .tokens = {tokens.begin(), tokens.end()},
                          .checkpoint_cells = {checkpoint_cells.begin(), checkpoint_cells.end()}};
  for (const std::span<const std::byte> part : parts) saved.state_bytes += part.size();
  if (saved.file_bytes() > cap_bytes_) {
    return notice_(fmt::format("a conversation of {} MiB was not saved; raise --conversation-dir-mib, which is {}",
                               (saved.file_bytes() >> 20) + 1, cap_bytes_ >> 20));
  }

  std::vector<fs::path> superseded;
  for (const SavedConversation& entry : entries_) {
    if (entry.tokens.size() <= tokens.size() && std::equal(entry.tokens.begin(), entry.tokens.end(), tokens.begin())) {
      superseded.push_back(entry.path);
    }
  }
  try {
    make_room(saved.file_bytes(), superseded);
    write_conversation(saved, parts);
  } catch (const std::runtime_error& error) {
    return notice_(fmt::format("a conversation was not saved: {}", error.what()));
  }
  mark_used(saved.path);
  std::erase(superseded, saved.path);
  for (const fs::path& path : superseded) remove(path);
  std::erase_if(entries_, [&](const SavedConversation& entry) { return entry.path == saved.path; });
  entries_.push_back(std::move(saved));
}

bool ConversationFolder::load(const SavedConversation& entry, std::span<const std::span<std::byte>> parts) {
  try {
    read_conversation_state(entry, parts);
    mark_used(entry.path);
    return true;
  } catch (const FileError& error) {
    discard(fs::path(entry.path), error);  // a copy, since the entry goes too
    return false;
  }
}

std::vector<fs::path> ConversationFolder::own_files() const {
  std::vector<fs::path> paths;
  for (const fs::directory_entry& file : fs::directory_iterator(folder_)) {
    if (file.is_regular_file() && (is_finished(file) || is_temporary(file))) paths.push_back(file);
  }
  return paths;
}

fs::path ConversationFolder::path_for(std::span<const int32_t> tokens) const {
  Checksum name;
  name.add(std::as_bytes(std::span(identity_)));
  name.add(std::as_bytes(tokens));
  return folder_ / fmt::format("{:016x}{}", name.value(), conversation_extension);
}

// Looks at the folder and not at the entries, because other models and processes may keep files there too.
void ConversationFolder::make_room(uint64_t bytes, const std::vector<fs::path>& first_to_go) {
  std::vector<std::tuple<bool, fs::file_time_type, fs::path, uint64_t>> files;  // sorts into the order of going
  for (const fs::path& path : own_files()) {
    if (is_finished(path)) {
      const bool is_wanted = std::find(first_to_go.begin(), first_to_go.end(), path) == first_to_go.end();
      bytes += std::get<uint64_t>(files.emplace_back(is_wanted, last_use(path), path, fs::file_size(path)));
    } else if (last_use(path) < fs::file_time_type::clock::now() - abandoned_after) {
      remove(path);
    }
  }
  std::sort(files.begin(), files.end());
  for (auto file = files.begin(); file != files.end() && bytes > cap_bytes_; ++file) {
    remove(std::get<fs::path>(*file));
    bytes -= std::get<uint64_t>(*file);
  }
}

void ConversationFolder::discard(const fs::path& path, const std::exception& cause) {
  notice_(fmt::format("a saved conversation is dropped, and will be computed again: {}", cause.what()));
  remove(path);
}

void ConversationFolder::remove(const fs::path& path) {
  std::error_code error;
  fs::remove(path, error);
  if (error)
    notice_(fmt::format("cannot remove {}: {}; check the folder's permissions", path.string(), error.message()));
  std::erase_if(entries_, [&](const SavedConversation& entry) { return entry.path == path; });
}

}  // namespace strata::state
