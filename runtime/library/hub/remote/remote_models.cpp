#include "runtime/library/hub/remote/remote_models.hpp"

#include <fmt/core.h>

#include "runtime/library/hub/local/library.hpp"
#include "runtime/model/draft_head.hpp"
#include "runtime/model/vision/tower_choice.hpp"
#include "runtime/tokenizer/tokenizer.hpp"

namespace strata::hub {

std::optional<Variant> RemoteModels::choose(const Name& name) const {
  const auto kind_of = [&](const Entry& file) { return kind_of_file(file, reader_of(file)); };
  // Each file that is looked into costs a request, so the others are spared if the name is that of one model.
  std::vector<Variant> candidates = variants_tagged(group_variants(repository_.files()), name.tag);
  if (candidates.size() != 1 || kind_of(candidates.front().shards.front()) != FileKind::model) {
    const std::vector<Variant> variants = group_variants(repository_.files(), kind_of);
    if (variants.empty()) return std::nullopt;
    candidates = variants_tagged(variants, name.tag);
    if (candidates.empty()) {
      throw Error(fmt::format("{} has no model{}{}; name one of {}", name.id(), name.tag.empty() ? "" : " ", name.tag,
                              list_variants(variants)));
    }
  }
  Variant variant = choose_variant(candidates, name);
  if (variant.is_whole()) return variant;
  throw Error(fmt::format("the hub has only {} of the {} shards of {}; try later, or choose another",
                          variant.shards.size(), variant.shard_count, name.text()));
}

gguf::ModelFile RemoteModels::check(const Variant& variant) const {
  gguf::ModelFile file = read_headers(variant);
  if (variant.is_draft_head) {
    model::read_config(file.metadata());
  } else {
    const model::Model trunk(file);
    const tokenizer::Tokenizer tokenizer(file.metadata());
  }
  return file;
}

std::optional<Variant> RemoteModels::draft_head_for(const gguf::ModelFile& model) const {
  const model::Config trunk = model::read_config(model.metadata());
  for (const Variant& variant : group_variants(repository_.files())) {
    if (!variant.is_draft_head || !variant.is_whole()) continue;
    try {
      model::WeightList weights;
      model::read_draft_head(read_headers(variant), trunk, weights);
      return variant;
    } catch (const gguf::Error&) {
      continue;  // another model's
    }
  }
  return std::nullopt;
}

std::optional<Entry> RemoteModels::tower_for(const gguf::ModelFile& model) const {
  if (model::read_config(model.metadata()).rope.axis_pairs.empty()) return std::nullopt;
  std::vector<Entry> files;
  std::vector<gguf::ModelFile> headers;
  for (const Entry& file : repository_.files()) {
    if (!model::is_named_like_a_tower(file.path)) continue;
    try {
      headers.push_back(read_headers({.shards = {file}}));
      files.push_back(file);
    } catch (const gguf::Error&) {
      continue;  // no tower after all
    }
  }
  const std::optional<size_t> chosen = model::choose_tower(model, headers);
  return chosen ? std::optional(files[*chosen]) : std::nullopt;
}

ReadStart RemoteModels::reader_of(const Entry& file) const {
  return [this, &file](uint64_t end, std::string& start) {
    client_.get_start(repository_.url_of(file), file.path, end, file.bytes, start);
  };
}

gguf::ModelFile RemoteModels::read_headers(const Variant& variant) const {
  std::vector<gguf::Header> headers;
  headers.reserve(variant.shards.size());
  for (const Entry& shard : variant.shards) headers.push_back(read_header(shard, reader_of(shard)));
  return gguf::ModelFile(std::move(headers));
}

}  // namespace strata::hub
