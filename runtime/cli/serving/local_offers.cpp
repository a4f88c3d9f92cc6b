#include "runtime/cli/serving/local_offers.hpp"

#include <algorithm>

#include "runtime/cli/downloading.hpp"

namespace strata::cli {

std::vector<host::Offer> local_offers(const Settings& settings) {
  std::vector<host::Offer> offers;
  for (const hub::LocalModel& model : model_library(settings).models()) {
    if (!model.is_whole || model.is_draft_head || model.is_foreign) continue;
    const std::string stem = hub::variant_stem(model.path.filename().string());
    host::Offer offer{.name = model.argument(),
                      .aliases = {stem, model.path.stem().string(), model.path.filename().string()},
                      .file = model.path,
                      .bytes = model.bytes};
    if (!model.name.owner.empty()) {
      offer.aliases.push_back(model.name.id());
    } else if (model.blob_name.empty()) {
      // A path would tell every client the user's name, so it is only an alias.
      offer.aliases.push_back(std::exchange(offer.name, stem));
      for (int copy = 2; std::ranges::count(offers, offer.name, &host::Offer::name) > 0; ++copy)
        offer.name = stem + "-" + std::to_string(copy);
    }
    offers.push_back(std::move(offer));
  }
  return offers;
}

host::Offer given_offer(const Invocation& invocation) {
  const std::filesystem::path& file = invocation.argument;
  std::error_code reported_on_opening;
  host::Offer offer{
      .name = file.stem().string(), .file = file, .bytes = std::filesystem::file_size(file, reported_on_opening)};
  for (const hub::LocalModel& model : model_library(invocation.settings).models()) {
    if (model.path != file) continue;
    offer.bytes = model.bytes;
    if (!model.blob_name.empty()) offer.name = model.blob_name;
  }
  offer.name = invocation.settings.model_name.value_or(offer.name);
  return offer;
}

}  // namespace strata::cli
