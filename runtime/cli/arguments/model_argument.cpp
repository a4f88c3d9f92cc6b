#include "runtime/cli/arguments/model_argument.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "runtime/cli/downloading.hpp"
#include "runtime/cli/messages.hpp"
#include "runtime/library/hub/remote/pull.hpp"
#include "runtime/model/draft_head.hpp"
#include "runtime/platform/c_library.hpp"
#include "runtime/platform/environment.hpp"

namespace strata::cli {
namespace {

namespace fs = std::filesystem;

bool is_there(const fs::path& path) {
  std::error_code reported_on_opening;
  return fs::symlink_status(path, reported_on_opening).type() != fs::file_type::not_found;
}

// Such as "; did you mean OWNER/REPO?".
std::string local_suggestion(std::string_view typed, const hub::Library& library) {
  std::vector<std::string> local;
  for (const hub::LocalModel& model : library.models()) {
    if (model.is_whole) local.push_back(model.argument());
  }
  const auto closest = settings::closest_name(typed, {local.begin(), local.end()});
  return closest ? fmt::format("; did you mean {}?", *closest) : "";
}

fs::path file_named(const hub::Name& name, const Command& command, const Settings& settings) {
  if (std::optional<fs::path> file = model_library(settings).find(name)) return *file;
  if (command.if_absent == IfAbsent::keep_name) return name.text();
  // Under a folder that exists, it is more likely a mistyped path.
  if (command.if_absent == IfAbsent::download && (!is_there(name.owner) || !name.tag.empty()))
    return pull_model(name, settings);
  throw std::runtime_error(fmt::format(
      "{0} is neither a file nor a model that has been downloaded; `strata pull {0}` gets it from Hugging Face",
      name.text()));
}

// What is none of these comes back as it is, for the GGUF reader to explain.
fs::path model_file(const fs::path& typed, const Command& command, const Settings& settings) {
  if (std::error_code unknown; fs::is_directory(typed, unknown)) return hub::model_in_folder(typed).value_or(typed);
  if (is_there(typed)) return typed;
  if (const auto name = hub::parse_name(typed.string())) return file_named(*name, command, settings);
  if (std::optional<fs::path> blob = model_library(settings).find_blob(typed.string())) return *blob;
  if (typed.has_parent_path() || typed.extension() == ".gguf") return typed;
  throw std::runtime_error(fmt::format("{}: no such file; pass a .gguf file, its folder, or OWNER/REPO[:QUANT]{}",
                                       typed.string(), local_suggestion(typed.string(), model_library(settings))));
}

// All that a table may call the model.
std::vector<std::string> model_names(const fs::path& typed, const fs::path& file, const hub::Library& library) {
  const auto stem_of = [](const fs::path& path) { return hub::variant_stem(path.filename().string()); };
  const fs::path whole = fs::absolute(file).lexically_normal();
  std::vector<std::string> names;
  for (const fs::path& name : {typed, whole, whole.parent_path(), whole.filename(), fs::path(stem_of(file))})
    names.push_back(name.string());
  if (const auto name = hub::parse_name(typed.string())) names.insert(names.end(), {name->id(), name->text()});
  for (const hub::LocalModel& model : library.models()) {
    std::error_code differs;
    if (stem_of(model.path) != stem_of(file) || !fs::equivalent(model.path.parent_path(), whole.parent_path(), differs))
      continue;
    if (!model.name.owner.empty()) names.insert(names.end(), {model.name.id(), model.name.text()});
    if (!model.blob_name.empty()) names.push_back(model.blob_name);
  }
  return names;
}

bool table_is_for(const settings::SettingsTable& table, std::span<const std::string> names) {
  std::string pattern = with_home(table.model).string();
  if (pattern.ends_with('/') || pattern.ends_with(fs::path::preferred_separator)) pattern.pop_back();
  return std::any_of(names.begin(), names.end(),
                     [&](const std::string& name) { return pattern == name || name_matches(name, pattern); });
}

void open_draft_head_name(const Command& command, Invocation& invocation) {
  const Settings& settings = invocation.settings;
  const auto name = settings.mtp && !is_there(*settings.mtp) ? hub::parse_name(settings.mtp->string()) : std::nullopt;
  if (!name || name->tag.empty() || settings.spec == 0) return;
  const settings::Setting& setting = *settings::find_setting("mtp");
  settings::SettingValue value = invocation.layers.values_of(setting).back();
  value.text = file_named(*name, command, settings).string();
  invocation.layers.set(setting, {value}, settings::Layer::command_line);
  invocation.settings = invocation.layers.typed();
}

// For the published model in files that came without their head. What is wrong with a file is for the engine to say.
void offer_draft_head(const fs::path& path, const Settings& settings) {
  constexpr uint32_t published_layers = 48;
  if (settings.mtp || settings.spec == 0) return;
  try {
    const gguf::ModelFile file(path);
    const model::Config config = model::read_config(file.metadata());
    if (config.streams == 1 || config.layer_count != published_layers || model::find_draft_head(file, {})) return;
    tell_user(fmt::format("the model has no draft head for speculative decoding; --mtp {} downloads the published one",
                          hub::published_draft_head));
  } catch (const std::runtime_error&) {
    return;
  }
}

}  // namespace

void open_model_argument(const Command& command, Invocation& invocation) {
  if (!takes_model(command) || invocation.argument.empty()) return;
  Settings& settings = invocation.settings;
  const fs::path typed = invocation.argument;
  invocation.argument = model_file(typed, command, settings);
  if (std::vector<settings::SettingsTable>& tables = invocation.file.models; !tables.empty()) {
    const std::vector<std::string> names = model_names(typed, invocation.argument, model_library(settings));
    for (settings::SettingsTable& table : tables) {
      if (table_is_for(table, names)) table.apply_to(invocation.layers, command.name);
    }
    settings = invocation.layers.typed();
  }
  open_draft_head_name(command, invocation);
  if (command.if_absent == IfAbsent::download) offer_draft_head(invocation.argument, settings);
}

Invocation serving_model(Invocation general, const fs::path& model, IfAbsent if_absent) {
  Command serve = *find_command("serve");
  serve.if_absent = if_absent;
  general.argument = model;
  open_model_argument(serve, general);
  return general;
}

}  // namespace strata::cli
