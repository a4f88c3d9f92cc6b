// A tiny model with a prompt and the logits that it must give, and how far from them each precision may be.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <iterator>
#include <span>
#include <sstream>
#include <string>
#include <vector>

#include "tests/support/paths.hpp"

namespace strata::test {

struct ModelFixture {
  static constexpr size_t vocabulary_size = 384;

  // `file_name` is for a second spelling of the same model.
  explicit ModelFixture(const std::string& name, const std::string& file_name = "")
      : stem(fixture("models/" + name).string()),
        model(fixture("models/" + (file_name.empty() ? name : file_name) + ".gguf")),
        logits(array<float>("logits.f32")) {
    std::ifstream file(stem + ".json");
    std::string json{std::istreambuf_iterator<char>(file), {}};
    json.erase(0, json.find('[', json.find("\"tokens\"")) + 1);
    std::replace(json.begin(), json.end(), ',', ' ');
    std::istringstream numbers(json);
    tokens.assign(std::istream_iterator<int32_t>(numbers), {});
  }

  template <class Element>
  [[nodiscard]] std::vector<Element> array(const std::string& suffix) const {
    return read_array<Element>(stem + "." + suffix);
  }

  [[nodiscard]] std::span<const float> rows(size_t first, size_t count) const {
    return std::span(logits).subspan(first * vocabulary_size, count * vocabulary_size);
  }

  std::string stem;
  std::filesystem::path model;
  std::vector<float> logits;
  std::vector<int32_t> tokens;
};

// Between two arrays of logits. A NaN, or a difference in size, makes all three infinite.
struct Difference {
  Difference(std::span<const float> actual, std::span<const float> expected) {
    if (actual.size() != expected.size() || actual.empty()) return;
    std::vector<double> row_largest(actual.size() / ModelFixture::vocabulary_size);
    double squares = 0;
    for (size_t i = 0; i < actual.size(); ++i) {
      const double difference = std::abs(actual[i] - expected[i]);
      if (std::isnan(difference)) return;
      double& in_row = row_largest[i / ModelFixture::vocabulary_size];
      in_row = std::max(in_row, difference);
      squares += difference * difference;
    }
    std::sort(row_largest.begin(), row_largest.end());
    largest = row_largest.back();
    median_row_largest = row_largest[row_largest.size() / 2];
    rms = std::sqrt(squares / static_cast<double>(actual.size()));
  }

  double largest = HUGE_VAL;
  double median_row_largest = HUGE_VAL;
  double rms = HUGE_VAL;
};

}  // namespace strata::test
