// The models of a repository, chosen and checked by their headers before any weight is downloaded.
#pragma once

#include "runtime/gguf/model_file.hpp"
#include "runtime/library/hub/file_kind.hpp"
#include "runtime/library/hub/remote/repository.hpp"

namespace strata::hub {

class RemoteModels {
 public:
  RemoteModels(Client& client, const Repository& repository) : client_(client), repository_(repository) {}

  // The whole variant that `name` stands for. Empty if the repository has no model; throws if it has others.
  [[nodiscard]] std::optional<Variant> choose(const Name& name) const;
  // Its keys and shapes. Throws gguf::Error for whatever loading it would refuse.
  [[nodiscard]] gguf::ModelFile check(const Variant& variant) const;
  // The smallest that fits.
  [[nodiscard]] std::optional<Variant> draft_head_for(const gguf::ModelFile& model) const;
  // The vision tower that the engine would choose among them. Throws gguf::Error if that is in doubt.
  [[nodiscard]] std::optional<Entry> tower_for(const gguf::ModelFile& model) const;

 private:
  [[nodiscard]] ReadStart reader_of(const Entry& file) const;
  [[nodiscard]] gguf::ModelFile read_headers(const Variant& variant) const;

  Client& client_;
  const Repository& repository_;
};

}  // namespace strata::hub
