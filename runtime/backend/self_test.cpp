#include "runtime/backend/self_test.hpp"

#include <fmt/core.h>

#include "runtime/platform/cleanup.hpp"
#include "runtime/platform/environment.hpp"
#include "runtime/platform/files/file.hpp"
#include "runtime/platform/graphics_cards.hpp"
#include "runtime/platform/programs.hpp"
#include "runtime/platform/shared_library.hpp"
#include "runtime/text/ascii.hpp"

namespace strata::backend {

std::optional<SelfTestFailure> run_self_test(const std::filesystem::path& plugin, uint32_t device_index) {
  constexpr std::chrono::seconds patience{120};
  const ProgramOutcome outcome =
      run_captured({.words = {program_path().string(), "check-plugin", plugin.string(), "--device-index",
                              std::to_string(device_index), "--cases", "chain/"}},
                   patience);
  if (!outcome.status) return SelfTestFailure{fmt::format("it did not end within {} s", patience.count()), true};
  if (outcome.status == 0) return std::nullopt;
  const std::string_view said = ascii::trim(outcome.output);
  const size_t first_failed = said.find("FAILED ");
  const std::string_view line =
      said.substr(first_failed != std::string_view::npos ? first_failed : said.rfind('\n') + 1);
  return SelfTestFailure{
      fmt::format("status {}, after \"{}\"", *outcome.status, ascii::trim(line.substr(0, line.find('\n')))),
      outcome.status != 1};
}

std::optional<SelfTestFailure> run_first_self_test(const std::filesystem::path& plugin, uint32_t device_index) {
  const FileStamp stamp = File(plugin).stamp();
  const std::string subject = fmt::format("{} {} {}", stamp.bytes, stamp.modified_ns, graphics_drivers());
  const std::filesystem::path record =
      user_cache_folder() / "self-tests" / fmt::format("{}.{}", plugin.stem().string(), device_index);
  bool has_passed = false;
  if (record.is_absolute()) ignoring_failure([&] { has_passed = read_whole_file(record, subject.size()) == subject; });
  if (has_passed) return std::nullopt;
  std::optional<SelfTestFailure> failure = run_self_test(plugin, device_index);
  if (!failure && record.is_absolute()) ignoring_failure([&] { write_file_atomically(record, subject); });
  return failure;
}

}  // namespace strata::backend
