// Conversations kept across restarts, under a size cap.
#pragma once

#include <functional>

#include "runtime/state/conversation_file.hpp"

namespace strata::state {

// It is a cache, so once it is open nothing here fails a request: `notice` hears the cause, and the conversation is
// computed again. It touches only its own kind of file. One thread at a time may use it.
class ConversationFolder {
 public:
  using Notice = std::function<void(const std::string&)>;

  // Creates the folder for its owner alone, or throws FileError. Files of another `identity` or version are not
  // offered, but count towards the cap.
  ConversationFolder(std::filesystem::path folder, uint64_t cap_bytes, std::string identity, Notice notice);

  // Valid until the next `save` or `load`.
  [[nodiscard]] const std::vector<SavedConversation>& entries() const { return entries_; }

  // Replaces the entries whose tokens this one starts with. To make room, the least recently used go.
  void save(std::span<const int32_t> tokens, std::span<const uint32_t> checkpoint_cells,
            std::span<const std::span<const std::byte>> parts);

  // If it fails, the entry is gone and the contents of `parts` are arbitrary.
  [[nodiscard]] bool load(const SavedConversation& entry, std::span<const std::span<std::byte>> parts);

 private:
  [[nodiscard]] std::vector<std::filesystem::path> own_files() const;
  [[nodiscard]] std::filesystem::path path_for(std::span<const int32_t> tokens) const;
  void make_room(uint64_t bytes, const std::vector<std::filesystem::path>& first_to_go);
  void discard(const std::filesystem::path& path, const std::exception& cause);
  void remove(const std::filesystem::path& path);

  std::filesystem::path folder_;
  uint64_t cap_bytes_;
  std::string identity_;
  Notice notice_;
  std::vector<SavedConversation> entries_;
};

}  // namespace strata::state
