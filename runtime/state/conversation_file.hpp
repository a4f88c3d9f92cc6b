// One saved conversation. All integers are little-endian.
//
//   "STRATACV", u32 version, u32 identity bytes, u32 tokens, u32 checkpoints, u64 state bytes
//   the identity, i32 tokens, u32 cells of each checkpoint, u64 checksum of all that
//   the state, u64 checksum of the state, seeded with the first checksum
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace strata::state {

struct SavedConversation {
  std::filesystem::path path;
  std::string identity;  // of the model and the state's layout
  std::vector<int32_t> tokens;
  std::vector<uint32_t> checkpoint_cells;
  uint64_t state_bytes = 0;

  [[nodiscard]] uint64_t file_bytes() const;
};

// All three throw FileError. The file appears whole or not at all, and only its owner can read it.
void write_conversation(const SavedConversation& conversation, std::span<const std::span<const std::byte>> parts);

// Reads all but the state. Empty if the file is of another version.
std::optional<SavedConversation> read_conversation_header(const std::filesystem::path& path);

// `parts` may be cut otherwise than they were for writing. After a failure their contents are arbitrary.
void read_conversation_state(const SavedConversation& conversation, std::span<const std::span<std::byte>> parts);

}  // namespace strata::state
