#include "runtime/platform/c_library.hpp"

#include <algorithm>
#include <functional>

#include "runtime/text/ascii.hpp"

namespace strata {
namespace {

// How much of the pattern's start stands for that letter; 0 if it stands for others.
size_t match_letter(char letter, std::string_view pattern) {
  const size_t end = pattern.starts_with('[') ? pattern.find(']', 2) : std::string_view::npos;
  if (end == std::string_view::npos) return pattern.starts_with('?') || pattern.starts_with(letter) ? 1 : 0;
  const bool is_negated = pattern[1] == '!';
  bool is_listed = false;
  for (size_t at = is_negated ? 2 : 1; at < end; ++at) {
    const char first = pattern[at];
    if (at + 2 < end && pattern[at + 1] == '-') at += 2;
    is_listed |= letter >= first && letter <= pattern[at];
  }
  return is_listed != is_negated ? end + 1 : 0;
}

// After a mismatch, the last star takes one more letter.
bool matches(std::string_view text, std::string_view pattern) {
  size_t at = 0;
  size_t after_star = 0;
  size_t star_end = 0;
  for (size_t letter = 0; letter < text.size();) {
    if (at < pattern.size() && pattern[at] == '*') {
      after_star = ++at;
      star_end = letter;
    } else if (const size_t used = match_letter(text[letter], pattern.substr(at))) {
      at += used;
      ++letter;
    } else if (after_star > 0) {
      at = after_star;
      letter = ++star_end;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*', at) == std::string_view::npos;
}

}  // namespace

const bool ports_linger = false;

bool name_matches(const std::string& name, const std::string& pattern) {
  const auto plain = [](const std::string& text) {
    std::string lower = ascii::lower(text);
    std::ranges::replace(lower, '\\', '/');
    return lower;
  };
  return matches(plain(name), plain(pattern));
}

bool path_matches(const std::string& path, const std::string& pattern) {
  return std::ranges::count(path, '/') == std::ranges::count(pattern, '/') && matches(path, pattern);
}

size_t find_bytes(std::string_view bytes, std::string_view wanted, size_t from) {
  constexpr size_t short_bytes = 32;  // whose search costs less than the tables would
  if (wanted.size() <= short_bytes) return bytes.find(wanted, from);
  const auto found =
      std::search(bytes.begin() + from, bytes.end(), std::boyer_moore_searcher(wanted.begin(), wanted.end()));
  return found == bytes.end() ? std::string_view::npos : found - bytes.begin();
}

std::tm local_time_now() {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_s(&local, &now);
  return local;
}

}  // namespace strata
