#include "runtime/library/hub/local/removal.hpp"

#include <fmt/format.h>
#include <algorithm>

#include "runtime/platform/c_library.hpp"
#include "runtime/platform/files/real_path.hpp"
#include "runtime/platform/files/resumable.hpp"

namespace strata::hub {
namespace {

namespace fs = std::filesystem;

bool is_called(const LocalModel& model, const std::string& typed) {
  const std::optional<Name> name = parse_name(typed);
  if (name && same_but_for_case(model.name.id(), name->id()))
    return name->tag.empty() ? !model.is_draft_head : same_but_for_case(model.name.tag, name->tag);
  return same_but_for_case(model.argument(), typed) || model.blob_name == typed + ":latest" ||
         fs::absolute(typed).lexically_normal() == fs::absolute(model.path).lexically_normal();
}

LocalModel only_own_model(const Library& library, const std::string& typed) {
  std::vector<LocalModel> named = library.models();
  std::erase_if(named, [&](const LocalModel& model) { return !is_called(model, typed); });
  if (named.empty()) throw Error(fmt::format("there is no model {}; `strata models` lists them", typed));
  if (!named.front().keeper.empty())
    throw Error(fmt::format("{} belongs to {}; remove it there", typed, named.front().keeper));
  std::erase_if(named, [](const LocalModel& model) { return !model.keeper.empty(); });
  if (named.size() > 1)
    throw Error(
        fmt::format("{} could be {} models; name one, such as {}", typed, named.size(), named.front().argument()));
  const fs::path inside = real_path(named.front().path.parent_path()).lexically_relative(real_path(library.folder()));
  if (inside.empty() || *inside.begin() == "..") {
    throw Error(
        fmt::format("{} lies in a folder that is only linked here; remove the link, or the files, by hand", typed));
  }
  return named.front();
}

// Unfinished ones count by the name that they would get. A link goes, but not what it points to.
template <class Test>
uint64_t remove_files(const fs::path& folder, const Test& is_doomed) {
  uint64_t bytes = 0;
  for (const fs::path& file : children(folder)) {
    if (fs::is_directory(file) || !is_doomed(finished_path(file).value_or(file))) continue;
    if (!fs::is_symlink(file)) bytes += fs::file_size(file);
    fs::remove(file);
  }
  return bytes;
}

uint64_t remove_variant(const fs::path& first_shard) {
  const std::string stem = variant_stem(first_shard.filename().string());
  return remove_files(first_shard.parent_path(), [&](const fs::path& file) {
    return name_matches(file.filename().string(), "*.gguf") && variant_stem(file.filename().string()) == stem;
  });
}

void remove_if_empty(fs::path folder, const fs::path& top) {
  for (std::error_code is_not; folder.has_relative_path() && !fs::equivalent(folder, top, is_not) &&
                               !fs::is_symlink(folder) && fs::remove(folder, is_not);)
    folder = folder.parent_path();
}

}  // namespace

uint64_t remove_model(const Library& library, const std::string& typed) {
  const LocalModel model = only_own_model(library, typed);
  if (model.name.owner.empty()) return remove_variant(model.path);
  const fs::path repository = library.folder_of(model.name);
  std::vector<fs::path> emptied{model.path.parent_path(), repository};
  uint64_t bytes = 0;
  {
    const FolderLock lock(
        repository, [&] { throw Error(fmt::format("{} is being downloaded; stop that first", model.name.id())); });
    bytes = remove_variant(model.path);
    const std::vector<Variant> left = variants_under(repository);
    if (!model.is_draft_head && std::ranges::all_of(left, &Variant::is_draft_head)) {
      for (const Variant& head : left) {
        const fs::path file = repository / head.shards.front().path;
        bytes += remove_variant(file);
        emptied.push_back(file.parent_path());
      }
      for (const fs::path& folder : emptied)
        bytes += remove_files(
            folder, [](const fs::path& file) { return name_matches(file.filename().string(), "*mmproj*.gguf"); });
    }
  }
  for (const fs::path& folder : emptied) remove_if_empty(folder, library.folder());
  return bytes;
}

}  // namespace strata::hub
