// The keys of a GGUF file.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace strata::gguf {

// A model file that cannot be used. The message names the file, the cause and the remedy.
class Error : public std::runtime_error {
 public:
  Error(std::string_view file, std::string_view problem)
      : std::runtime_error(std::string(file).append(": ").append(problem)) {}
};

// Text from a file, made safe for a message: in quotes, cut short, and without control characters.
std::string printable(std::string_view text);

enum class ValueType : uint32_t { u8, i8, u16, i16, u32, i32, f32, boolean, string, array, u64, i64, f64 };

// The encoded size of one number or bool; 0 for the other types.
size_t scalar_bytes(ValueType type);

// One value, or an array of them, as the file encodes it.
struct Value {
  ValueType type = ValueType::u8;  // of the elements, so never `array`
  bool is_array = false;
  uint64_t count = 1;
  std::string encoded;
};

// T below is bool, uint16_t, a 32- or 64-bit integer, float, double, std::string, std::string_view (valid while the key
// is), or a std::vector of one of these. An integer reads as any type that holds it, and a single value reads as an
// array of one. A value of another kind, or one out of T's range, throws.
class Metadata {
 public:
  using Entries = std::map<std::string, Value, std::less<>>;

  // `origin` names the file in errors.
  explicit Metadata(std::string origin = "model") : origin_(std::move(origin)) {}

  template <class T>
  [[nodiscard]] std::optional<T> find(std::string_view key) const;

  template <class T>
  [[nodiscard]] T get(std::string_view key) const {
    require(key);
    return *find<T>(key);
  }

  template <class T>
  [[nodiscard]] T get_or(std::string_view key, T fallback) const {
    return find<T>(key).value_or(std::move(fallback));
  }

  // Adds or replaces a key. It is stored as exactly the type T.
  template <class T>
  void set(std::string_view key, const T& value);
  void set(std::string_view key, const char* text) { set<std::string_view>(key, text); }
  void set(std::string_view key, Value value) { entries_.insert_or_assign(std::string(key), std::move(value)); }
  void erase(std::string_view key) { entries_.erase(std::string(key)); }

  [[nodiscard]] bool contains(std::string_view key) const { return entries_.contains(key); }
  [[nodiscard]] const Entries& entries() const { return entries_; }
  [[nodiscard]] const std::string& origin() const { return origin_; }

 private:
  void require(std::string_view key) const;

  std::string origin_;
  Entries entries_;
};

}  // namespace strata::gguf
