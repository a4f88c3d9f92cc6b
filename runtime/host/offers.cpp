#include "runtime/host/offers.hpp"

#include <fmt/format.h>
#include <algorithm>

#include "runtime/text/ascii.hpp"

namespace strata::host {
namespace {

// Listing reads every file's header, which a quick series of requests need not repeat.
constexpr double kept_list_seconds = 5;

// Ollama's clients add a tag to every name.
std::string plain(std::string_view name) {
  constexpr std::string_view usual_tag = ":latest";
  if (name.ends_with(usual_tag)) name.remove_suffix(usual_tag.size());
  for (const std::string_view site : {"hf.co/", "huggingface.co/"}) {
    if (name.starts_with(site)) name.remove_prefix(site.size());
  }
  return ascii::lower(name);
}

// Those that have the name, or else those that have it as an alias.
std::vector<Offer> those_called(const std::string& name, std::vector<Offer> offers) {
  const auto is_it = [wanted = plain(name)](const std::string& other) { return plain(other) == wanted; };
  const bool is_a_name = std::ranges::any_of(offers, is_it, &Offer::name);
  std::erase_if(offers, [&](const Offer& offer) {
    return is_a_name ? !is_it(offer.name) : std::ranges::none_of(offer.aliases, is_it);
  });
  return offers;
}

std::string some_names(const std::vector<Offer>& offers) {
  constexpr size_t most_names = 8;
  std::vector<std::string> names;
  for (size_t i = 0; i < std::min(offers.size(), most_names); ++i) names.push_back(offers[i].name);
  return fmt::format("{}{}", fmt::join(names, ", "), offers.size() > most_names ? ", ..." : "");
}

}  // namespace

std::vector<Offer> Offers::local(double oldest_seconds) const {
  const std::lock_guard lock(mutex_);
  if (!listed_age_ || listed_age_->seconds() >= oldest_seconds) {
    listed_ = list_local_();
    listed_age_.emplace();
  }
  return listed_;
}

std::vector<Offer> Offers::all() const { return given_ ? std::vector{*given_} : local(0); }

Offer Offers::find(const std::string& name) const {
  if (given_) {
    if (name.empty() || plain(name) == plain(given_->name)) return *given_;
    const std::vector<Offer> named = those_called(name, local(kept_list_seconds));
    const auto is_given = [&](const Offer& offer) {
      std::error_code differs;
      return std::filesystem::equivalent(offer.file, given_->file, differs);
    };
    if (named.empty() || std::ranges::any_of(named, is_given)) return *given_;
    throw UnknownModel(fmt::format(
        "this server has {}, not {}; ask for that, or start `strata serve` without a model to switch between them",
        given_->name, named.front().name));
  }
  std::vector<Offer> named = those_called(name, local(kept_list_seconds));
  if (named.size() == 1) return named.front();
  const std::vector<Offer> everything = all();
  named = name.empty() ? everything : those_called(name, everything);
  if (named.size() == 1) return named.front();
  if (everything.empty())
    throw UnknownModel("no model is on this machine; `strata models` lists what `strata pull` can get");
  throw UnknownModel(named.empty() ? "no model here has that name, and a request downloads none; there are " +
                                         some_names(everything)
                                   : "the model could be any of " + some_names(named) + "; name one");
}

}  // namespace strata::host
