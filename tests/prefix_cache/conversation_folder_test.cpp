#include "runtime/prefix_cache/disk/conversation_folder.hpp"

#include <set>

#include "runtime/platform/files/file.hpp"
#include "runtime/prefix_cache/disk/checksum.hpp"
#include "runtime/prefix_cache/disk/first_checksum.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/scratch_folder.hpp"

namespace strata::prefix_cache {
namespace {

namespace fs = std::filesystem;
using Ids = std::vector<int32_t>;

struct SavedConversations {
  ConversationFolder open(uint64_t cap_bytes = 1 << 20, Identity identity = {1, 2, 3}) {
    return {folder,
            cap_bytes,
            {[identity] { return identity; }, "as the first release put it"},
            [this](const std::string& notice) { notices += notice + "\n"; }};
  }

  static void save(ConversationFolder& to, const Ids& tokens, std::string_view state) {
    const std::span<const std::byte> bytes = std::as_bytes(std::span(state));
    to.save({.tokens = tokens,
             .checkpoint_lengths = {1, static_cast<uint32_t>(tokens.size())},
             .state_bytes = bytes.size()},
            [&](const AppendBytes& append) {
              append(bytes.first(3));
              append(bytes.subspan(3));
            });
  }

  static std::optional<std::string> load(ConversationFolder& from, const Ids& tokens) {
    for (const ConversationFolder::Entry& entry : from.entries()) {
      if (entry->tokens != tokens) continue;
      std::string state(entry->state_bytes, '\0');
      const std::span<std::byte> bytes = std::as_writable_bytes(std::span(state));
      const bool is_loaded = from.load(entry, state.size(), [&](const ReadBytes& read) {
        read(bytes.first(1));
        read(bytes.subspan(1));
      });
      return is_loaded ? std::optional(state) : std::nullopt;
    }
    return std::nullopt;
  }

  static std::set<Ids> offered(const ConversationFolder& by) {
    std::set<Ids> all;
    for (const ConversationFolder::Entry& entry : by.entries()) all.insert(entry->tokens);
    return all;
  }

  test::ScratchFolder scratch;
  fs::path folder = scratch / "conversations";
  std::string notices;
};

}  // namespace

TEST_CASE("both checksums are fixed for good, however their bytes are split") {
  const std::string_view text = "Files hold it, so it must never change.";
  for (size_t cut = 0; cut <= text.size(); ++cut) {
    const auto value_of = [&](auto checksum) {
      checksum.add(std::as_bytes(std::span(text).first(cut)));
      checksum.add(std::as_bytes(std::span(text).subspan(cut)));
      return checksum.value();
    };
    REQUIRE(value_of(FirstChecksum()) == 0x00D8F258D546D133U);
    REQUIRE(value_of(Checksum()) == 0x176812BA74775B6AU);
  }
}

TEST_CASE_METHOD(SavedConversations, "a conversation survives a restart, for its own model alone") {
  ConversationFolder before = open();
  save(before, {1, 2, 3}, "the state of three tokens");
  for (const Identity other : {Identity{9, 2, 3}, {1, 2, 9}, {1, 9, 0}}) CHECK(open(1 << 20, other).entries().empty());
  for (const Identity same : {Identity{1, 9, 3}, {1, 2, 0}}) CHECK(open(1 << 20, same).entries().size() == 1);

  ConversationFolder after = open();
  CHECK(load(after, {1, 2, 3}) == "the state of three tokens");
  const SavedConversation entry = *after.entries().at(0);
  CHECK(entry.checkpoint_lengths == std::vector{1U, 3U});
  CHECK(fs::file_size(entry.path) == entry.file_bytes());
  CHECK(notices.empty());
}

TEST_CASE_METHOD(SavedConversations, "only its owner can read a conversation", "[posix]") {
  ConversationFolder saved = open();
  save(saved, {1, 2, 3}, "the state of three tokens");
  CHECK(fs::status(saved.entries().at(0)->path).permissions() == (fs::perms::owner_read | fs::perms::owner_write));
  CHECK(fs::status(folder).permissions() == fs::perms::owner_all);
}

TEST_CASE_METHOD(SavedConversations, "a conversation replaces its earlier turns, but not its branches") {
  ConversationFolder saved = open();
  save(saved, {1, 2}, "first turn");
  save(saved, {1, 7, 8}, "a branch");
  save(saved, {1, 2, 3}, "second turn");
  save(saved, {1, 2, 3}, "second turn again");
  CHECK(saved.entries().size() == 2);
  CHECK(offered(open()) == std::set<Ids>{{1, 2, 3}, {1, 7, 8}});
  CHECK(load(saved, {1, 2, 3}) == "second turn again");
}

// On Windows the C++ library gives a file's time in whole seconds.
TEST_CASE_METHOD(SavedConversations, "the least recently used go to keep the cap, and no file of the user's",
                 "[posix]") {
  const std::string state(1000, 's');
  ConversationFolder saved = open(2500);
  const fs::path notes = scratch.write("conversations/notes.tmp", std::string(5000, 'n'));
  const fs::path abandoned = scratch.write("conversations/0.strata-conversation.0.tmp", "cut short");
  for (const fs::path& old : {notes, abandoned}) {
    fs::last_write_time(old, fs::file_time_type::clock::now() - std::chrono::hours(1));
  }
  save(saved, {1}, state);
  save(saved, {2}, state);
  CHECK(load(saved, {1}) == state);
  save(saved, {3}, state);
  CHECK(offered(saved) == std::set<Ids>{{1}, {3}});
  save(saved, {3, 4}, state);
  CHECK(offered(saved) == std::set<Ids>{{1}, {3, 4}});

  save(saved, {5}, std::string(2500, 's'));
  CHECK_THAT(notices, ContainsSubstring("raise --conversation-dir-mib"));
  CHECK(offered(open(2500)) == std::set<Ids>{{1}, {3, 4}});
  CHECK(offered(open(1500)) == std::set<Ids>{{3, 4}});
  CHECK(fs::exists(notes));
  CHECK_FALSE(fs::exists(abandoned));
}

TEST_CASE_METHOD(SavedConversations, "a save that fails costs no file, also where the folder is full") {
  const std::string state(1000, 's');
  ConversationFolder saved = open(2500);
  save(saved, {1}, state);
  save(saved, {2}, state);
  saved.save({.tokens = {1, 2}, .state_bytes = 2000}, [](const AppendBytes&) { throw FileError("the disk is full"); });
  CHECK_THAT(notices, ContainsSubstring("was not saved: the disk is full"));
  CHECK(offered(open(2500)) == std::set<Ids>{{1}, {2}});
}

TEST_CASE_METHOD(SavedConversations, "a file of the first release belongs to the first owner that it fits") {
  for (const char* identity : {"as the first release put it", "of another model"}) {
    write_conversation({folder / (identity + std::string(".strata-conversation")), identity, {1, 2}, {2}, 5},
                       [](const AppendBytes& append) { append(std::as_bytes(std::span("state", 5))); });
  }
  for (int start = 0; start < 2; ++start) {
    ConversationFolder saved = open();
    CHECK(saved.entries().size() == 1);
    CHECK(load(saved, {1, 2}) == "state");
    CHECK(open(1 << 20, {9, 2, 3}).entries().empty());
    CHECK(open(1 << 20, {1, 9, 9}).entries().empty());
  }
  CHECK(fs::exists(folder / "of another model.strata-conversation"));
  CHECK(notices.empty());
}

TEST_CASE_METHOD(SavedConversations, "a file that is changed or cut anywhere is reported and never used") {
  ConversationFolder first = open();
  save(first, {1, 2, 3}, "nineteen bytes here");
  const fs::path path = first.entries().at(0)->path;
  const std::string whole = read_whole_file(path, 1 << 20);
  const bool cuts = GENERATE(false, true);
  for (size_t at = 0; at < whole.size(); ++at) {
    std::string damaged = whole.substr(0, cuts ? at : whole.size());
    if (!cuts) damaged[at] ^= 0x40;
    std::ofstream(path, std::ios::binary) << damaged;
    notices.clear();
    ConversationFolder saved = open();
    CAPTURE(cuts, at);
    REQUIRE_FALSE(load(saved, {1, 2, 3}));
    REQUIRE(saved.entries().empty());
    REQUIRE_THAT(notices, ContainsSubstring(path.string()));
    const bool is_another_version = !cuts && at >= 8 && at < 12;
    REQUIRE(fs::exists(path) == is_another_version);
  }
}

TEST_CASE_METHOD(SavedConversations, "a file with impossible checkpoints is damaged, whatever its checksum says") {
  const auto length = GENERATE(std::vector{2U, 1U}, std::vector{1U, 4U});
  write_conversation({folder / "0.strata-conversation", "model", {1, 2, 3}, length}, [](const AppendBytes&) {});
  CHECK(open().entries().empty());
  CHECK_THAT(notices, ContainsSubstring("checkpoints do not ascend"));
}

TEST_CASE_METHOD(SavedConversations, "a folder that cannot be used fails the start, and later only gives notice") {
  ConversationFolder saved = open();
  save(saved, {1}, "state");
  fs::remove_all(folder);
  scratch.write("conversations", "now a file");
  CHECK_FALSE(load(saved, {1}));
  save(saved, {2}, "state");
  CHECK_THAT(notices, ContainsSubstring("computed again") && ContainsSubstring("was not saved"));
  CHECK_THROWS_WITH(open(), ContainsSubstring("choose another --conversation-dir"));
}

}  // namespace strata::prefix_cache
