#include "runtime/library/hub/local/stores.hpp"

#include <algorithm>
#include <utility>

#include "runtime/platform/environment.hpp"
#include "runtime/platform/files/file.hpp"
#include "runtime/text/ascii.hpp"
#include "runtime/text/json_view.hpp"

namespace strata::hub {
namespace {

namespace fs = std::filesystem;

// Empty if it cannot be read.
std::string small_file(const fs::path& path) {
  constexpr uint64_t most_bytes = uint64_t{1} << 20;
  try {
    return read_whole_file(path, most_bytes);
  } catch (const FileError&) {
    return {};
  }
}

JsonView member(JsonView object, std::string_view name) {
  if (object.kind() != JsonView::Kind::object) return {};
  for (auto parts = object.elements(); const auto key = parts.next();) {
    const JsonView value = parts.next().value_or(JsonView());
    if (key->string() == name) return value;
  }
  return {};
}

std::string text_member(JsonView object, std::string_view name) {
  const JsonView value = member(object, name);
  return value.kind() == JsonView::Kind::string ? value.string() : "";
}

fs::path folder_from(const char* name, const fs::path& otherwise) {
  const std::optional<std::string> named = variable(name);
  return named ? with_home(*named) : otherwise;
}

// The main branch's comes first. A download by commit leaves no reference.
std::vector<fs::path> snapshots_of(const fs::path& repository) {
  const std::string main(ascii::trim(small_file(repository / "refs" / "main")));
  std::vector<fs::path> snapshots = children(repository / "snapshots");
  std::stable_partition(snapshots.begin(), snapshots.end(),
                        [&](const fs::path& snapshot) { return snapshot.filename() == main; });
  return snapshots;
}

// Empty unless the manifest has weights.
std::string weights_blob(const fs::path& manifest) {
  const std::string text = small_file(manifest);
  const JsonView layers = member(JsonView::try_parse(text).value_or(JsonView()), "layers");
  for (auto items = layers.elements(); const auto layer = items.next();) {
    if (text_member(*layer, "mediaType") != "application/vnd.ollama.image.model") continue;
    std::string digest = text_member(*layer, "digest");
    std::ranges::replace(digest, ':', '-');
    return fs::path(digest).filename().string();
  }
  return {};
}

}  // namespace

std::vector<fs::path> children(const fs::path& folder) {
  std::vector<fs::path> paths;
  std::error_code unlisted;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, unlisted)) paths.push_back(entry.path());
  std::sort(paths.begin(), paths.end());
  return paths;
}

std::vector<Store> other_stores() {
  using enum Store::Layout;
  const std::string lm_studio = small_file(with_home("~/.lmstudio/settings.json"));
  const std::string moved = text_member(JsonView::try_parse(lm_studio).value_or(JsonView()), "downloadsFolder");
  std::vector<Store> stores{
      {"Hugging Face's cache", snapshots, folder_from("HF_HUB_CACHE", hugging_face_home() / "hub")},
      {"LM Studio", by_name, moved.empty() ? with_home("~/.lmstudio/models") : with_home(moved)},
      {"LM Studio", by_name, with_home("~/.cache/lm-studio/models")},
      {"llama.cpp", by_name, folder_from("LLAMA_CACHE", cache_home() / "llama.cpp")},
      {"Ollama", blobs, folder_from("OLLAMA_MODELS", with_home("~/.ollama/models"))},
      {"Ollama", blobs, service_home("ollama") / ".ollama" / "models"}};
  std::erase_if(stores, [](const Store& store) { return !store.folder.is_absolute(); });
  return stores;
}

fs::path hugging_face_home() { return folder_from("HF_HOME", xdg_cache_home() / "huggingface"); }

std::vector<Checkout> checkouts_in(const Store& store) {
  std::vector<Checkout> checkouts;
  const auto add = [&](const std::string& id, const fs::path& folder) {
    checkouts.push_back({parse_name("hf.co/" + id).value_or(Name{}), folder});
  };
  for (const fs::path& folder : children(store.folder)) {
    std::string name = folder.filename().string();
    if (store.layout == Store::Layout::by_name) {
      for (const fs::path& repository : children(folder)) add(name + "/" + repository.filename().string(), repository);
    }
    constexpr std::string_view prefix = "models--";
    const size_t gap = name.find("--", prefix.size());
    if (store.layout != Store::Layout::snapshots || !name.starts_with(prefix) || gap == std::string::npos) continue;
    name.replace(gap, 2, "/");
    for (const fs::path& snapshot : snapshots_of(folder)) add(name.substr(prefix.size()), snapshot);
  }
  return checkouts;
}

std::vector<Blob> blobs_in(const Store& store) {
  if (store.layout != Store::Layout::blobs) return {};
  std::vector<fs::path> manifests{store.folder / "manifests"};
  for (int level = 0; level < 4; ++level) {
    for (const fs::path& folder : std::exchange(manifests, {}))
      std::ranges::copy(children(folder), std::back_inserter(manifests));
  }
  std::vector<Blob> blobs;
  for (const fs::path& manifest : manifests) {
    const std::string blob = weights_blob(manifest);
    const fs::path model = manifest.parent_path();
    const std::string space = model.parent_path().filename().string();
    if (blob.empty()) continue;
    blobs.push_back(
        {(space == "library" ? "" : space + "/") + model.filename().string() + ":" + manifest.filename().string(),
         store.folder / "blobs" / blob});
  }
  return blobs;
}

}  // namespace strata::hub
