// The files of one commit of a repository on the hub.
#pragma once

#include "runtime/library/hub/name.hpp"
#include "runtime/library/hub/remote/client.hpp"
#include "runtime/library/hub/variants.hpp"

namespace strata::hub {

class Repository {
 public:
  // `revision` is a branch, a tag or a commit. It is fixed here, so that all shards are of one upload.
  Repository(Client& client, const Name& name, const std::string& revision);

  // Their paths stay within a folder.
  [[nodiscard]] const std::vector<Entry>& files() const { return files_; }
  [[nodiscard]] std::string url_of(const Entry& file) const;

 private:
  std::string files_url_;
  std::vector<Entry> files_;
};

}  // namespace strata::hub
