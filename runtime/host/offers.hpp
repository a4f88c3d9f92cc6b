// Which model a request means by a name.
#pragma once

#include <filesystem>
#include <functional>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "runtime/platform/stopwatch.hpp"

namespace strata::host {

// A model that is on this machine.
struct Offer {
  std::string name;
  std::vector<std::string> aliases;  // which others may have too
  std::filesystem::path file;
  uint64_t bytes = 0;
};

// Its message holds none of the request's text.
class UnknownModel : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Any thread may use it.
class Offers {
 public:
  // If a model is `given`, that is the only one on offer. It answers to any name but another local model's.
  Offers(std::optional<Offer> given, std::function<std::vector<Offer>()> list_local)
      : given_(std::move(given)), list_local_(std::move(list_local)) {}

  [[nodiscard]] const std::optional<Offer>& given() const { return given_; }
  [[nodiscard]] std::vector<Offer> all() const;
  // An empty name means the only one. Throws UnknownModel.
  [[nodiscard]] Offer find(const std::string& name) const;

 private:
  [[nodiscard]] std::vector<Offer> local(double oldest_seconds) const;

  std::optional<Offer> given_;
  std::function<std::vector<Offer>()> list_local_;
  mutable std::mutex mutex_;
  mutable std::vector<Offer> listed_;
  mutable std::optional<Stopwatch> listed_age_;
};

}  // namespace strata::host
