// The models on this machine. A downloaded one lies in FOLDER/OWNER/REPO, under its own path in the repository.
#pragma once

#include <filesystem>
#include <optional>

#include "runtime/library/hub/local/stores.hpp"
#include "runtime/library/hub/name.hpp"
#include "runtime/library/hub/variants.hpp"

namespace strata::hub {

// Such as the "0123456789ab" of "model.gguf.0123456789ab.part".
inline constexpr size_t part_digest_digits = 12;

// Where `file` is kept while it downloads. The digest in the name keeps another upload from being resumed.
std::filesystem::path part_path(const std::filesystem::path& file, std::string_view digest);
// The file that `part` will become, if it is such a path.
std::optional<std::filesystem::path> finished_path(const std::filesystem::path& part);

struct LocalModel {
  Name name;                   // without an owner if it was not downloaded, but put into the folder by hand
  std::filesystem::path path;  // of its first shard
  uint64_t bytes = 0;
  bool is_whole = true;
  bool is_draft_head = false;
  bool is_foreign = false;
  std::string keeper;     // the other program whose file it is
  std::string blob_name;  // what that one calls it, where the file's name says nothing

  // What to pass as MODEL.
  [[nodiscard]] std::string argument() const {
    if (!blob_name.empty()) return blob_name;
    return name.owner.empty() ? path.string() : name.text();
  }
};

class Library {
 public:
  explicit Library(std::filesystem::path folder, std::vector<Store> others = {})
      : folder_(std::move(folder)), others_(std::move(others)) {}

  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }
  [[nodiscard]] uint64_t free_disk_bytes() const;
  // It need not exist. Like the hub, this ignores letter case.
  [[nodiscard]] std::filesystem::path folder_of(const Name& name) const;

  // Its own by name, unfinished downloads included; then those that are whole in other programs' stores.
  [[nodiscard]] std::vector<LocalModel> models() const;
  // The first shard of a whole model. Throws if the name fits several.
  [[nodiscard]] std::optional<std::filesystem::path> find(const Name& name) const;
  // By a LocalModel::blob_name, in which ":latest" may be left out.
  [[nodiscard]] std::optional<std::filesystem::path> find_blob(const std::string& name) const;

 private:
  [[nodiscard]] std::vector<Store> stores() const;

  std::filesystem::path folder_;
  std::vector<Store> others_;
};

// Those in a folder and its subfolders, unfinished downloads included, under the names that their files will have.
std::vector<Variant> variants_under(const std::filesystem::path& folder);

// The one model in a folder, or else in its subfolders. Empty if there is none; throws if there are several.
std::optional<std::filesystem::path> model_in_folder(const std::filesystem::path& folder);

// The one variant that a name with no tag, or with an ambiguous one, stands for. Throws with the choices.
Variant choose_variant(std::span<const Variant> named, const Name& name);

}  // namespace strata::hub
