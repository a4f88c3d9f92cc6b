#include "runtime/library/hub/local/library.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "runtime/library/hub/file_kind.hpp"
#include "runtime/platform/files/file.hpp"

namespace strata::hub {
namespace {

namespace fs = std::filesystem;

constexpr int deepest_in_repository = 4;
// What the hub's own pages take when a name has no tag.
constexpr std::string_view usual_quantisation = "Q4_K_M";

// The files of a folder and of `levels` levels of subfolders, links followed.
std::vector<Entry> files_under(const fs::path& folder, int levels) {
  std::vector<Entry> files;
  for (const fs::path& path : children(folder)) {
    std::error_code no_file;
    const uint64_t bytes = fs::file_size(path, no_file);
    if (!no_file) {
      files.push_back({.path = path.filename().string(), .bytes = bytes});
    } else if (levels > 0) {
      for (const Entry& file : files_under(path, levels - 1)) {
        files.push_back({.path = path.filename().string() + "/" + file.path, .bytes = file.bytes});
      }
    }
  }
  return files;
}

FileKind kind_of_path(const fs::path& path, const Entry& entry) {
  try {
    const File file(path);
    return kind_of_file(entry, [&](uint64_t end, std::string& start) {
      start.resize(end);
      file.read(0, std::as_writable_bytes(std::span(start)));
    });
  } catch (const FileError&) {
    return FileKind::model;  // such as an unfinished download
  }
}

std::vector<Variant> variants_in(const fs::path& folder, std::span<const Entry> files) {
  return group_variants(files, [&](const Entry& entry) { return kind_of_path(folder / entry.path, entry); });
}

fs::path child_named(const fs::path& folder, const std::string& name) {
  if (std::error_code unknown; fs::exists(folder / name, unknown)) return folder / name;
  for (const fs::path& child : children(folder)) {
    if (same_but_for_case(child.filename().string(), name)) return child;
  }
  return folder / name;
}

std::vector<Variant> variants_with_parts(const fs::path& folder, int levels) {
  std::vector<Entry> files = files_under(folder, levels);
  for (Entry& file : files) {
    const std::optional<fs::path> finished = finished_path(file.path);
    if (finished && !fs::exists(folder / *finished)) file.path = finished->generic_string();
  }
  return variants_in(folder, files);
}

void add_models(std::vector<LocalModel>& models, const fs::path& folder, int levels, const Name& repository) {
  for (const Variant& variant : variants_with_parts(folder, levels)) {
    const auto is_there = [&](const Entry& shard) { return fs::exists(folder / shard.path); };
    models.push_back(
        {.name = {repository.owner, repository.repository, variant.tag == repository.repository ? "" : variant.tag},
         .path = (folder / variant.shards.front().path).make_preferred(),
         .bytes = variant.bytes(),
         .is_whole = variant.is_whole() && std::all_of(variant.shards.begin(), variant.shards.end(), is_there),
         .is_draft_head = variant.is_draft_head,
         .is_foreign = variant.is_foreign});
  }
}

std::vector<LocalModel> models_in(const Store& store) {
  std::vector<LocalModel> models;
  if (store.layout == Store::Layout::by_name) add_models(models, store.folder, 1, {});
  for (const Checkout& checkout : checkouts_in(store))
    add_models(models, checkout.folder, deepest_in_repository, checkout.name);
  for (const Blob& blob : blobs_in(store)) {
    std::error_code missing;
    const Entry entry{.path = blob.name, .bytes = fs::file_size(blob.path, missing)};
    if (missing) continue;
    models.push_back({.path = blob.path,
                      .bytes = entry.bytes,
                      .is_foreign = kind_of_path(blob.path, entry) != FileKind::model,
                      .blob_name = blob.name});
  }
  return models;
}

}  // namespace

fs::path part_path(const fs::path& file, std::string_view digest) {
  return fmt::format("{}.{}.part", file.string(), digest.substr(0, part_digest_digits));
}

std::optional<fs::path> finished_path(const fs::path& part) {
  if (part.extension() != ".part" || part.stem().extension().string().size() != 1 + part_digest_digits) {
    return std::nullopt;
  }
  return part.parent_path() / part.stem().stem();
}

uint64_t Library::free_disk_bytes() const {
  std::error_code unknown;
  fs::path nearest = fs::current_path() / folder_;
  while (!fs::exists(nearest, unknown) && nearest.has_relative_path()) nearest = nearest.parent_path();
  return fs::space(nearest, unknown).available;
}

fs::path Library::folder_of(const Name& name) const {
  return child_named(child_named(folder_, name.owner), name.repository);
}

std::vector<Store> Library::stores() const {
  std::vector<Store> all{{.folder = folder_}};
  all.insert(all.end(), others_.begin(), others_.end());
  return all;
}

std::vector<LocalModel> Library::models() const {
  std::vector<LocalModel> models;
  for (const Store& store : stores()) {
    for (LocalModel& model : models_in(store)) {
      const auto hides_it = [&](const LocalModel& earlier) {
        return earlier.is_whole && earlier.argument() == model.argument();
      };
      if (!store.keeper.empty() && (!model.is_whole || std::ranges::any_of(models, hides_it))) continue;
      model.keeper = store.keeper;
      models.push_back(std::move(model));
    }
  }
  return models;
}

std::optional<fs::path> Library::find(const Name& name) const {
  std::vector<fs::path> folders{folder_of(name)};
  for (const Store& store : others_) {
    for (const Checkout& checkout : checkouts_in(store)) {
      if (same_but_for_case(checkout.name.id(), name.id())) folders.push_back(checkout.folder);
    }
  }
  for (const fs::path& folder : folders) {
    std::vector<Variant> found =
        variants_tagged(variants_in(folder, files_under(folder, deepest_in_repository)), name.tag);
    std::erase_if(found, [](const Variant& variant) { return !variant.is_whole(); });
    if (!found.empty()) return folder / choose_variant(found, name).shards.front().path;
  }
  return find_blob(name.text());
}

std::optional<fs::path> Library::find_blob(const std::string& name) const {
  for (const Store& store : others_) {
    for (const Blob& blob : blobs_in(store)) {
      if (same_but_for_case(blob.name, name) || same_but_for_case(blob.name, name + ":latest")) return blob.path;
    }
  }
  return std::nullopt;
}

std::vector<Variant> variants_under(const fs::path& folder) {
  return variants_with_parts(folder, deepest_in_repository);
}

std::optional<fs::path> model_in_folder(const fs::path& folder) {
  for (const int levels : {0, 1}) {
    const std::vector<Variant> found =
        prefer_runnable(variants_tagged(variants_in(folder, files_under(folder, levels)), ""));
    if (found.empty()) continue;
    if (found.size() == 1) return folder / found.front().shards.front().path;
    std::string choices;
    for (const Variant& variant : found) choices += "\n  " + (folder / variant.shards.front().path).string();
    throw Error(
        fmt::format("the folder {} holds {} models; pass one of them:{}", folder.string(), found.size(), choices));
  }
  return std::nullopt;
}

Variant choose_variant(std::span<const Variant> named, const Name& name) {
  const std::vector<Variant> candidates = prefer_runnable(named);
  if (candidates.size() == 1) return candidates.front();
  if (const auto usual = variants_tagged(candidates, usual_quantisation); name.tag.empty() && usual.size() == 1) {
    return usual.front();
  }
  throw Error(fmt::format("{} could be {} models; name one as in {}:{}. They are {}", name.text(), candidates.size(),
                          name.id(), candidates.front().tag, list_variants(candidates)));
}

}  // namespace strata::hub
