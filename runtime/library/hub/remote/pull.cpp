#include "runtime/library/hub/remote/pull.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "runtime/library/convert/config.hpp"
#include "runtime/library/convert/convert.hpp"
#include "runtime/library/convert/tokenizer_keys.hpp"
#include "runtime/library/hub/remote/remote_models.hpp"
#include "runtime/model/draft_head.hpp"
#include "runtime/platform/c_library.hpp"

namespace strata::hub {
namespace {

std::vector<Entry> files_named(const Repository& repository, std::initializer_list<const char*> patterns) {
  std::vector<Entry> found;
  for (const Entry& file : repository.files()) {
    const auto fits = [&](const char* pattern) { return path_matches(file.path, pattern); };
    if (std::any_of(patterns.begin(), patterns.end(), fits)) found.push_back(file);
  }
  return found;
}

// Only the heads of this architecture are used.
bool needs_separate_draft_head(const gguf::ModelFile& model) {
  const auto is_of_head = [](const gguf::Tensor& tensor) { return tensor.name.ends_with(".nextn.eh_proj.weight"); };
  return model.metadata().find<std::string>("general.architecture") == "qwen4exp" &&
         std::ranges::none_of(model.tensors(), is_of_head);
}

gguf::ModelFile checked_before_download(const RemoteModels& models, const Variant& variant, const Name& name) {
  try {
    return models.check(variant);
  } catch (const gguf::Error& error) {
    throw Error(fmt::format("{} cannot be run, so it is not downloaded. {}", name.text(), error.what()));
  }
}

// Returns whether the repository has one for the model. It goes where the engine looks for it, under `folder`.
bool pull_draft_head(Client& client, const Repository& repository, const gguf::ModelFile& model,
                     const std::filesystem::path& folder, const Observer& observer) {
  const std::optional<Variant> head = RemoteModels(client, repository).draft_head_for(model);
  if (head) Downloader(client, repository, folder, observer).fetch(head->shards);
  return head.has_value();
}

void pull_tower(const RemoteModels& models, Downloader downloader, const gguf::ModelFile& model,
                const Observer& observer) {
  try {
    if (const std::optional<Entry> tower = models.tower_for(model)) downloader.fetch(std::vector{*tower});
  } catch (const gguf::Error& error) {
    observer.notice(fmt::format("no vision tower is downloaded: {}", error.what()));
  }
}

// The model is whole by now and runs without a head, so another repository's faults are only told.
void pull_published_draft_head(Access access, const gguf::ModelFile& model, const std::filesystem::path& folder,
                               const Observer& observer) {
  const Name published = parse_name(published_draft_head).value();
  observer.notice(fmt::format("the repository has no draft head, so one is looked for in {}", published.id()));
  try {
    Client client(std::move(access), observer.notice);
    if (pull_draft_head(client, Repository(client, published, "main"), model, folder, observer)) return;
    observer.notice("none there fits this model, which runs without one");
  } catch (const Error& error) {
    observer.notice(
        fmt::format("{}. The model runs without a draft head; --mtp {} adds it", error.what(), published.text()));
  }
}

// Whatever is wrong with the small files is found before the weights are downloaded.
void require_convertible(Downloader& downloader, const Repository& repository, const std::filesystem::path& folder) {
  using convert::Json;
  downloader.fetch(files_named(repository, {"config.json"}));
  const Json config = Json::read(folder / "config.json");
  const uint32_t vocabulary = convert::Config(config).vocabulary;
  downloader.fetch(files_named(repository, {"tokenizer.json", "tokenizer_config.json", "generation_config.json"}));
  gguf::Metadata keys;
  convert::write_tokenizer_keys(keys, convert::read_tokenizer_files(folder, config), vocabulary);
}

// The checkpoint is kept, so that a later pull can tell whether the hub's has changed.
void pull_checkpoint(Downloader& downloader, const Repository& repository, const std::filesystem::path& model,
                     const Observer& observer) {
  const std::filesystem::path folder = model.parent_path();
  require_convertible(downloader, repository, folder);

  const std::vector<Entry> files =
      files_named(repository, {"config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json",
                               "chat_template.jinja", "model.safetensors.index.json", "model*.safetensors"});
  std::error_code missing;
  const auto converted_at = std::filesystem::last_write_time(model, missing);
  downloader.fetch(files, missing ? Variant{.shards = files}.bytes() : 0);
  const auto is_newer = [&](const Entry& file) {
    return std::filesystem::last_write_time(folder / file.path) > converted_at;
  };
  if (!missing && std::none_of(files.begin(), files.end(), is_newer)) return;
  observer.notice(fmt::format("converting the checkpoint to {}", model.filename().string()));
  convert::convert_checkpoint(folder, model);
}

}  // namespace

std::filesystem::path pull(const Name& name, const std::string& revision, const Library& library, const Access& access,
                           const Observer& observer) {
  Client client(access, observer.notice);
  const Repository repository(client, name, revision);
  const std::filesystem::path folder = library.folder_of(name);
  const RemoteModels models(client, repository);
  const std::optional<Variant> variant = models.choose(name);
  if (!variant) {
    if (!name.tag.empty() || files_named(repository, {"model*.safetensors"}).empty()) {
      throw Error(
          fmt::format("{} has no model in GGUF; {}look for a repository whose name ends in -GGUF", name.id(),
                      name.tag.empty() ? "" : "leave out the :" + name.tag + " to convert its checkpoint, or "));
    }
    Downloader downloader(client, repository, folder, observer);
    std::filesystem::path model = folder / (folder.filename().string() + ".gguf");
    pull_checkpoint(downloader, repository, model, observer);
    return model;
  }

  const gguf::ModelFile model = checked_before_download(models, *variant, name);
  Downloader(client, repository, folder, observer).fetch(variant->shards);
  if (!variant->is_draft_head) pull_tower(models, Downloader(client, repository, folder, observer), model, observer);
  std::filesystem::path first_shard = (folder / variant->shards.front().path).make_preferred();
  if (!variant->is_draft_head && needs_separate_draft_head(model) &&
      !pull_draft_head(client, repository, model, folder, observer) &&
      !model::find_draft_head(gguf::ModelFile(first_shard), {})) {
    pull_published_draft_head(access, model, folder, observer);
  }
  return first_shard;
}

}  // namespace strata::hub
