#include "runtime/cli/downloading.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "runtime/cli/messages.hpp"
#include "runtime/cli/progress.hpp"
#include "runtime/library/hub/remote/pull.hpp"
#include "runtime/platform/environment.hpp"
#include "runtime/text/ascii.hpp"

namespace strata::cli {
namespace {

std::optional<settings::SettingValue> variable_value(const char* name, const settings::Setting& form) {
  const std::optional<std::string> text = variable(name);
  return text ? std::optional(settings::checked_value(form, *text, name)) : std::nullopt;
}

// HF_TOKEN, or the one that `hf auth login` has stored.
std::string hub_token() {
  std::string source = "HF_TOKEN";
  std::string token = variable("HF_TOKEN").value_or("");
  if (token.empty()) {
    const std::filesystem::path file =
        with_home(variable("HF_TOKEN_PATH").value_or((hub::hugging_face_home() / "token").string()));
    source = file.string();
    if (std::error_code none; file.is_absolute() && std::filesystem::exists(file, none))
      token = ascii::trim(read_text(file));
  }
  if (std::all_of(token.begin(), token.end(), [](char letter) { return letter > ' ' && letter <= '~'; })) return token;
  throw UsageError(fmt::format("{} must hold one token and nothing else", source));
}

hub::Access hub_access(const Settings& settings) {
  hub::Access access{.token = hub_token(), .retries = settings.download_retries};
  access.endpoint = variable("HF_ENDPOINT").value_or(access.endpoint);
  while (access.endpoint.ends_with('/')) access.endpoint.pop_back();
  if (!hub::is_web_address(access.endpoint)) {
    throw UsageError("HF_ENDPOINT must be an address that starts with https:// or http://");
  }
  access.http.certificates = variable("CURL_CA_BUNDLE").value_or(variable("SSL_CERT_FILE").value_or(""));
  const settings::Setting seconds{
      .type = settings::SettingType::number, .unit = "seconds", .minimum = 0.1, .maximum = 86400};
  if (const auto timeout = variable_value("HF_HUB_DOWNLOAD_TIMEOUT", seconds)) {
    access.http.longest_silence = std::chrono::milliseconds(std::lround(timeout->number.value() * 1000));
  }
  return access;
}

// Words a download's progress, with its speed over the last few seconds.
class DownloadMeter {
 public:
  std::string describe(uint64_t done_bytes, uint64_t total_bytes) {
    constexpr double sample_seconds = 2;
    const auto now = std::chrono::steady_clock::now();
    const double seconds = std::chrono::duration<double>(now - sampled_at_).count();
    if (!sampled_bytes_ || seconds >= sample_seconds) {
      if (sampled_bytes_) bytes_per_second_ = static_cast<double>(done_bytes - *sampled_bytes_) / seconds;
      sampled_bytes_ = done_bytes;
      sampled_at_ = now;
    }
    std::string text = fmt::format("{} of {}", hub::download_size(done_bytes), hub::download_size(total_bytes));
    if (bytes_per_second_ < 1) return text;
    return fmt::format("{}, {}/s, {:.0f} min", text, hub::download_size(static_cast<uint64_t>(bytes_per_second_)),
                       std::ceil(static_cast<double>(total_bytes - done_bytes) / bytes_per_second_ / 60));
  }

  // The count may jump, as it does when a file is resumed.
  void restart() { sampled_bytes_.reset(); }

 private:
  std::chrono::steady_clock::time_point sampled_at_;
  std::optional<uint64_t> sampled_bytes_;
  double bytes_per_second_ = 0;
};

}  // namespace

hub::Library model_library(const Settings& settings) {
  if (const auto named = settings.models_dir) return hub::Library(*named, hub::other_stores());
  const std::filesystem::path cache = user_cache_folder();
  return hub::Library(cache.empty() ? cache : cache / "models", hub::other_stores());
}

std::filesystem::path pull_model(const hub::Name& name, const Settings& settings,
                                 const std::function<void(uint64_t done_bytes, uint64_t total_bytes)>& watch) {
  const auto offline = variable_value("HF_HUB_OFFLINE", {.type = settings::SettingType::flag});
  if (offline && offline->text == "true") {
    throw std::runtime_error(fmt::format("HF_HUB_OFFLINE forbids downloading {}; unset it", name.text()));
  }
  const hub::Library library = model_library(settings);
  if (library.folder().empty()) throw UsageError("HOME is not set, so name a folder for the model with --models-dir");
  Progress progress;
  DownloadMeter meter;
  const auto show = [&](hub::Observer::Step step, uint64_t done, uint64_t total) {
    if (watch) watch(done, total);
    const bool is_checking = step == hub::Observer::Step::checking;
    progress.show(is_checking ? "checking what is here" : meter.describe(done, total), done, total);
  };
  const auto tell = [&](const std::string& message) {
    meter.restart();
    progress.clear();
    tell_user(message);
  };
  return hub::pull(name, settings.revision, library, hub_access(settings), {show, tell});
}

}  // namespace strata::cli
