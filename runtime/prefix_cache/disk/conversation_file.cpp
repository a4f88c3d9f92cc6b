#include "runtime/prefix_cache/disk/conversation_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "runtime/platform/files/file.hpp"
#include "runtime/prefix_cache/disk/checksum.hpp"
#include "runtime/prefix_cache/disk/first_checksum.hpp"

namespace strata::prefix_cache {
namespace {

static_assert(std::endian::native == std::endian::little);

struct FilePrefix {
  std::array<char, 8> magic{'S', 'T', 'R', 'A', 'T', 'A', 'C', 'V'};
  uint32_t version = 0;
  uint32_t identity_bytes = 0;
  uint32_t tokens = 0;
  uint32_t checkpoints = 0;
  uint64_t state_bytes = 0;

  [[nodiscard]] uint64_t state_offset() const {
    return sizeof(FilePrefix) + identity_bytes + (uint64_t{tokens} + checkpoints) * sizeof(uint32_t) + sizeof(uint64_t);
  }
  [[nodiscard]] uint64_t file_bytes() const { return state_offset() + state_bytes + sizeof(uint64_t); }
};

constexpr uint64_t largest_header_bytes = uint64_t{128} << 20;

FilePrefix prefix_of(const SavedConversation& conversation) {
  return {.version = conversation.version,
          .identity_bytes = static_cast<uint32_t>(conversation.identity.size()),
          .tokens = static_cast<uint32_t>(conversation.tokens.size()),
          .checkpoints = static_cast<uint32_t>(conversation.checkpoint_lengths.size()),
          .state_bytes = conversation.state_bytes};
}

std::array<std::span<const std::byte>, 4> header_parts(const FilePrefix& prefix, const SavedConversation& saved) {
  return {std::as_bytes(std::span(&prefix, 1)), std::as_bytes(std::span(saved.identity)),
          std::as_bytes(std::span(saved.tokens)), std::as_bytes(std::span(saved.checkpoint_lengths))};
}

// Of the bytes that `feed` gives, as that version of the file computes it.
uint64_t checksum_in(uint32_t version, uint64_t seed, const StateWriter& feed) {
  const auto compute = [&](auto checksum) {
    feed([&](std::span<const std::byte> part) { checksum.add(part); });
    return checksum.value();
  };
  return version == 1 ? compute(FirstChecksum(seed)) : compute(Checksum(seed));
}

uint64_t header_checksum(const SavedConversation& conversation) {
  const FilePrefix prefix = prefix_of(conversation);
  return checksum_in(conversation.version, 0, [&](const AppendBytes& add) {
    for (const std::span<const std::byte> part : header_parts(prefix, conversation)) add(part);
  });
}

// Returns the checksum, which it also appends.
uint64_t append_with_checksum(AtomicFile& file, uint64_t seed, const StateWriter& write) {
  Checksum checksum(seed);
  write([&](std::span<const std::byte> part) {
    checksum.add(part);
    file.append(part);
  });
  const uint64_t value = checksum.value();
  file.append(std::as_bytes(std::span(&value, 1)));
  return value;
}

// Reads a file's fields in their order.
class FieldReader {
 public:
  FieldReader(const std::filesystem::path& path, uint64_t offset) : file_(path), offset_(offset) {}

  [[nodiscard]] uint64_t file_bytes() const { return file_.size(); }

  template <class Element>
  void read(std::span<Element> field) {
    file_.read(offset_, std::as_writable_bytes(field));
    offset_ += field.size_bytes();
  }

  void expect_checksum(uint64_t expected) {
    uint64_t stored = 0;
    read(std::span(&stored, 1));
    require(stored == expected, "its checksum does not match");
  }

  void require(bool holds, std::string_view otherwise) const {
    if (!holds) throw FileError(fmt::format("{} is damaged: {}", file_.path().string(), otherwise));
  }

 private:
  File file_;
  uint64_t offset_;
};

}  // namespace

uint64_t SavedConversation::file_bytes() const { return prefix_of(*this).file_bytes(); }

void write_conversation(const SavedConversation& conversation, const StateWriter& write_state) {
  AtomicFile file(conversation.path, AtomicFile::Readers::owner);
  const FilePrefix prefix = prefix_of(conversation);
  const uint64_t seed = append_with_checksum(file, 0, [&](const AppendBytes& append) {
    for (const std::span<const std::byte> part : header_parts(prefix, conversation)) append(part);
  });
  append_with_checksum(file, seed, write_state);
  file.commit();
}

std::optional<SavedConversation> read_conversation_header(const std::filesystem::path& path) {
  FieldReader reader(path, 0);
  FilePrefix prefix;
  reader.read(std::span(&prefix, 1));
  reader.require(prefix.magic == FilePrefix{}.magic, "it does not start as a saved conversation does");
  if (prefix.version < 1 || prefix.version > SavedConversation::newest_version) return std::nullopt;
  reader.require(prefix.state_offset() <= largest_header_bytes && prefix.state_bytes <= reader.file_bytes() &&
                     prefix.file_bytes() == reader.file_bytes(),
                 "its size is not what its header says");

  SavedConversation conversation{.path = path,
                                 .identity = std::string(prefix.identity_bytes, '\0'),
                                 .tokens = std::vector<int32_t>(prefix.tokens),
                                 .checkpoint_lengths = std::vector<uint32_t>(prefix.checkpoints),
                                 .state_bytes = prefix.state_bytes,
                                 .version = prefix.version};
  reader.read(std::span(conversation.identity));
  reader.read(std::span(conversation.tokens));
  reader.read(std::span(conversation.checkpoint_lengths));
  reader.expect_checksum(header_checksum(conversation));
  const std::vector<uint32_t>& length = conversation.checkpoint_lengths;
  reader.require(std::is_sorted(length.begin(), length.end()) && (length.empty() || length.back() <= prefix.tokens),
                 "its checkpoints do not ascend within its tokens");
  return conversation;
}

void read_conversation_state(const SavedConversation& conversation, uint64_t state_bytes,
                             const StateReader& read_state) {
  FieldReader reader(conversation.path, prefix_of(conversation).state_offset());
  reader.require(state_bytes == conversation.state_bytes, "its state has another size than this model's");
  reader.expect_checksum(checksum_in(conversation.version, header_checksum(conversation), [&](const AppendBytes& add) {
    read_state([&](std::span<std::byte> part) {
      reader.read(part);
      add(part);
    });
  }));
}

}  // namespace strata::prefix_cache
