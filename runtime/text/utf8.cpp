#include "runtime/text/utf8.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace strata::text {
namespace {

// The sequence at the start of some bytes.
struct Sequence {
  size_t well_formed;  // how many of its bytes are there and right
  size_t needed;

  [[nodiscard]] bool whole() const { return well_formed == needed; }
};

// Follows table 3-7 of the Unicode standard. `bytes` is not empty.
Sequence first_sequence(std::string_view bytes) {
  const auto lead = static_cast<uint8_t>(bytes[0]);
  if (lead < 0x80) return {1, 1};
  if (lead < 0xC2 || lead > 0xF4) return {0, 1};
  Sequence sequence{1, lead < 0xE0 ? 2U : lead < 0xF0 ? 3U : 4U};
  uint8_t least = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  uint8_t most = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  for (const char next : bytes.substr(1, sequence.needed - 1)) {
    if (static_cast<uint8_t>(next) < least || static_cast<uint8_t>(next) > most) break;
    ++sequence.well_formed;
    least = 0x80;
    most = 0xBF;
  }
  return sequence;
}

std::vector<int32_t> decompose(std::string_view text) {
  std::vector<int32_t> points;
  points.reserve(text.size());
  while (!text.empty()) {
    int32_t point = 0;
    text.remove_prefix(utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &point));
    std::array<int32_t, 4> parts{};  // no canonical decomposition is longer
    const auto count = utf8proc_decompose_char(point, parts.data(), parts.size(), UTF8PROC_DECOMPOSE, nullptr);
    points.insert(points.end(), parts.begin(), parts.begin() + count);
  }
  return points;
}

// utf8proc's own ordering takes quadratic time on a long run of marks.
void order_marks(std::span<int32_t> points) {
  const auto mark_class = [](int32_t point) { return utf8proc_get_property(point)->combining_class; };
  for (auto run = points.begin(); run != points.end();) {
    const auto end = std::find_if(run + 1, points.end(), [&](int32_t point) { return mark_class(point) == 0; });
    if (end - run > 1) std::stable_sort(run, end, [&](int32_t a, int32_t b) { return mark_class(a) < mark_class(b); });
    run = end;
  }
}

void append_composed(std::string& text, std::span<int32_t> points) {
  const auto options = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
  for (const int32_t point : points.first(utf8proc_normalize_utf32(points.data(), std::ssize(points), options))) {
    append_utf8(text, point);
  }
}

}  // namespace

size_t valid_utf8_bytes(std::string_view bytes) {
  size_t valid = 0;
  while (valid < bytes.size()) {
    const Sequence sequence = first_sequence(bytes.substr(valid));
    if (!sequence.whole()) break;
    valid += sequence.needed;
  }
  return valid;
}

size_t unfinished_utf8_bytes(std::string_view bytes) {
  for (size_t length = 1; length <= std::min<size_t>(3, bytes.size()); ++length) {
    const Sequence sequence = first_sequence(bytes.substr(bytes.size() - length));
    if (sequence.well_formed == length && !sequence.whole()) return length;
  }
  return 0;
}

std::string repair_utf8(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    const Sequence sequence = first_sequence(bytes);
    text += sequence.whole() ? bytes.substr(0, sequence.needed) : "\uFFFD";
    bytes.remove_prefix(std::max<size_t>(1, sequence.well_formed));
  }
  return text;
}

void append_utf8(std::string& text, int32_t character) {
  std::array<uint8_t, 4> bytes{};
  text.append(reinterpret_cast<const char*>(bytes.data()), utf8proc_encode_char(character, bytes.data()));
}

std::string to_nfc(std::string_view text) {
  constexpr uint8_t lead_of_first_mark = 0xCC;  // text below U+0300 is always normal
  if (std::all_of(text.begin(), text.end(), [](uint8_t byte) { return byte < lead_of_first_mark; })) {
    return std::string(text);
  }
  std::vector<int32_t> points = decompose(text);
  order_marks(points);
  // This Hangul vowel composes with nothing, but utf8proc 2.8 swallows it after a syllable.
  constexpr int32_t jungseong_o_yae = 0x11A7;
  std::string normal;
  for (auto part = points.begin(); part != points.end();) {
    const auto end = std::find(part + 1, points.end(), jungseong_o_yae);
    append_composed(normal, {part, end});
    part = end;
  }
  return normal;
}

}  // namespace strata::text
