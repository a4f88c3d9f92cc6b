// Typed access to a request's JSON. It views the body, which must outlive it, and builds no tree.
#pragma once

#include <fmt/format.h>

#include <iterator>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <vector>

#include "runtime/serve/http/exchange.hpp"
#include "runtime/text/ascii.hpp"
#include "runtime/text/json_view.hpp"

namespace strata::serve {

// Status 400, with the message "`field` PROBLEM".
http::Refusal bad_field(const std::string& field, const std::string& problem, std::string code = "invalid_value");

// The fields of an object. One that is null counts as absent; one of the wrong type throws http::Refusal.
class Fields {
 public:
  class List;
  struct Member {
    std::string name;
    JsonView value;
  };

  explicit Fields(JsonView object, std::string path = {});

  // From the request's root, such as messages[2].content.
  [[nodiscard]] std::string path(const std::string& name) const { return path_ + name; }
  [[nodiscard]] std::span<const Member> members() const { return members_; }
  [[nodiscard]] std::optional<JsonView> find(std::string_view name) const;
  [[nodiscard]] bool has(std::string_view name) const { return find(name).has_value(); }
  [[nodiscard]] bool is_text(std::string_view name) const;
  // Whether it has been asked for. Only a request's root keeps track.
  [[nodiscard]] bool was_read(std::string_view name) const { return root_ && root_->read_names.contains(name); }

  // An object that is absent has no fields, and a list that is absent no items.
  [[nodiscard]] Fields object(const std::string& name) const;
  [[nodiscard]] List objects(const std::string& name) const;
  [[nodiscard]] std::optional<std::string> text(const std::string& name) const;
  [[nodiscard]] std::string required_text(const std::string& name) const;
  // The field as JSON text. Its reader may build a tree of it, so it has a lower limit on values than the body.
  [[nodiscard]] std::optional<std::string> json(const std::string& name, size_t most_values = 250'000) const;
  [[nodiscard]] std::optional<bool> flag(const std::string& name) const;
  [[nodiscard]] std::optional<float> number(const std::string& name) const;
  // Both take 3.0 for 3. A value beyond the type's range becomes its largest or smallest.
  [[nodiscard]] std::optional<int64_t> integer(const std::string& name, int64_t minimum = INT64_MIN) const;
  [[nodiscard]] std::optional<uint32_t> count(const std::string& name, int64_t minimum = 0) const;

  // For a field whose neglect would give an answer that looks right and is not. `harmless` values are given as JSON.
  void refuse_unless(const std::string& name, std::initializer_list<std::string_view> harmless) const;
  [[nodiscard]] http::Refusal missing(const std::string& name) const;

 private:
  friend Fields parse_request_body(std::string_view body);
  struct Root {
    std::string mended_body;  // if the one given had to be
    std::set<std::string, std::less<>> read_names;
  };

  [[nodiscard]] std::optional<JsonView> of_kind(const std::string& name, JsonView::Kind kind,
                                                std::string_view expected) const;

  std::vector<Member> members_;
  std::string path_;
  std::shared_ptr<Root> root_;
};

// A list of objects, for one pass of a `for` loop. Only the current one takes memory.
class Fields::List {
 public:
  List(JsonView list, std::string path) : rest_(list.elements()), path_(std::move(path)) { ++*this; }

  [[nodiscard]] List begin() const { return *this; }
  [[nodiscard]] static std::default_sentinel_t end() { return {}; }
  const Fields& operator*() const { return current_.value(); }
  List& operator++();
  bool operator==(std::default_sentinel_t /*end*/) const { return !current_; }

 private:
  JsonView::Elements rest_;
  std::string path_;
  size_t next_index_ = 0;
  std::optional<Fields> current_;
};

// The meaning of the word in a field, whatever its case.
template <class Meaning>
Meaning meaning_of(const Fields& fields, const std::string& name, const std::map<std::string, Meaning>& meanings) {
  const auto found = meanings.find(ascii::lower(fields.required_text(name)));
  if (found != meanings.end()) return found->second;
  std::vector<std::string> words;
  words.reserve(meanings.size());
  for (const auto& entry : meanings) words.push_back(entry.first);
  throw bad_field(fields.path(name), fmt::format("must be one of {}", fmt::join(words, ", ")));
}

// Throws http::Refusal unless `body` is a JSON object within the limits.
Fields parse_request_body(std::string_view body);

}  // namespace strata::serve
