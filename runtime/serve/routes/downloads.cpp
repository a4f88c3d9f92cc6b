// The web page's downloads.
#include <algorithm>

#include "runtime/serve/routes/routes.hpp"
#include "runtime/text/json.hpp"

namespace strata::serve {

void list_downloads(const Visit& visit) {
  Json reply{{"choices", Json::array()}};
  if (const host::Downloader* downloader = visit.options.downloader) {
    for (const auto& choice : downloader->choices())
      reply["choices"].push_back({{"name", choice.name}, {"bytes", choice.bytes}});
    const host::Downloader::State state = downloader->state();
    reply["latest"] = {{"name", state.name},
                       {"is_running", state.is_running},
                       {"done_bytes", state.done_bytes},
                       {"total_bytes", state.total_bytes},
                       {"failure", state.failure}};
  }
  visit.answer(to_text(reply));
}

void start_download(const Visit& visit) {
  host::Downloader* downloader = visit.options.downloader;
  if (downloader == nullptr)
    throw http::Refusal(403, "pull_forbidden",
                        "this server downloads nothing; use `strata pull`, or start it with --allow-pull");
  const auto choice =
      std::ranges::find(downloader->choices(), visit.fields().required_text("model"), &host::Downloader::Choice::name);
  if (choice == downloader->choices().end()) throw bad_field("model", "must be one that GET /downloads lists");
  if (!downloader->start(*choice)) throw http::Refusal(409, "pull_running", "another download is running; wait for it");
  list_downloads(visit);
}

}  // namespace strata::serve
