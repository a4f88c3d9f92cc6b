#include "runtime/library/hub/remote/repository.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "runtime/gguf/metadata.hpp"
#include "runtime/library/convert/json.hpp"
#include "runtime/text/encoding.hpp"

namespace strata::hub {
namespace {

using convert::Json;

constexpr size_t most_files = 100'000;
constexpr int most_pages = 1000;
constexpr uint64_t largest_file_bytes = uint64_t{1} << 46;  // so that no sum overflows

// On Windows too.
bool stays_in_folder(const std::string& path) {
  const std::string parts = "/" + path + "/";
  return parts.find("//") == std::string::npos && parts.find("/../") == std::string::npos &&
         std::none_of(path.begin(), path.end(),
                      [](unsigned char byte) { return byte < ' ' || byte == '\\' || byte == ':'; });
}

// A large file is listed with its SHA-256, and a small one with its id in git.
Entry read_entry(const Json& item) {
  Entry file{.path = item["path"].text(),
             .bytes = item["size"].integer(0, largest_file_bytes),
             .digest = item["lfs"]["oid"].otherwise(item["oid"]).text()};
  if (stays_in_folder(file.path)) return file;
  throw Error(fmt::format("the hub lists the file {}, which would lie outside the model's folder; check HF_ENDPOINT",
                          gguf::printable(file.path)));
}

// From a header such as `<URL>; rel="next"`. Empty on the last page.
std::string next_page(const std::string& link) {
  const size_t relation = link.find("rel=\"next\"");
  if (relation == std::string::npos) return {};
  const size_t start = link.rfind('<', relation) + 1;
  return link.substr(start, link.find('>', start) - start);
}

}  // namespace

Repository::Repository(Client& client, const Name& name, const std::string& revision) try {
  const std::string api = fmt::format("{}/api/models/{}", client.endpoint(), name.id());
  std::string text;
  client.get_text(fmt::format("{}/revision/{}", api, text::percent_encoded(revision)), name.id(), text);
  const std::string commit = text::percent_encoded(Json::parse(text, name.id())["sha"].text());
  files_url_ = fmt::format("{}/{}/resolve/{}/", client.endpoint(), name.id(), commit);

  std::string page = fmt::format("{}/tree/{}?recursive=true", api, commit);
  for (int pages = 0; !page.empty(); ++pages) {
    page = next_page(client.get_text(page, name.id(), text).header("link"));
    for (const Json& item : Json::parse(text, name.id()).items()) {
      if (item["type"].text() == "file") files_.push_back(read_entry(item));
    }
    if (files_.size() > most_files || pages >= most_pages) {
      throw Error(fmt::format("the list of {} has over {} files or {} pages; download the model by other means",
                              name.id(), most_files, most_pages));
    }
  }
} catch (const gguf::Error&) {
  throw Error(
      fmt::format("the answer about {} is not the hub's; check HF_ENDPOINT and the proxy, and whether this "
                  "network wants you to sign in",
                  name.id()));
}

std::string Repository::url_of(const Entry& file) const { return files_url_ + text::percent_encoded(file.path, "/"); }

}  // namespace strata::hub
