// One case's programs and data, run by the reference and by the plugin.
//
// Every launch starts from the reference's memory, so errors do not add up. Afterwards the outputs must agree
// within their tolerances, and every other byte exactly.
#pragma once

#include <functional>
#include <strata/program.hpp>
#include <strata/reference/frame.hpp>
#include <string>
#include <vector>

#include "sdk/conformance/mirror.hpp"
#include "sdk/conformance/random.hpp"
#include "sdk/conformance/tolerance.hpp"

namespace strata::conformance {

using Value = strata_value_id;
using Floats = reference::Matrix<float>;
using Integers = reference::Matrix<int32_t>;

class Trial {
 public:
  Trial(const Target& under_test, const std::string& name, bool is_exact, bool measures_time);
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;
  ~Trial();

  const Target target;
  const bool is_timed;
  Mirror memory;
  Random random;
  sdk::Program program;  // with the reference's addresses
  std::vector<std::string> failures;
  double launch_seconds = 0;  // of a timed trial

  // ---- Values. Each is aligned no better than the ABI promises. ----

  // Poisoned, and expected to stay as the case fills it.
  Value blank(const std::string& name, strata_type type, size_t rows, size_t columns,
              strata_memory_kind kind = STRATA_MEMORY_DEVICE);
  Value constant(size_t rows, size_t columns, float deviation, float mean);
  Value norm(size_t columns) { return constant(1, columns, 0.2F, 1); }
  Value weight(strata_type type, size_t rows, size_t columns);
  // Inputs are drawn anew, and outputs poisoned, before each launch.
  Value input(size_t rows, size_t columns, float deviation = 1);
  Value float_input(size_t rows, size_t columns, const std::function<void(Floats)>& draw);
  Value integer_input(size_t rows, size_t columns, const std::function<void(Integers)>& draw);
  Value output(const std::string& name, size_t rows, size_t columns, Tolerance tolerance = {},
               strata_memory_kind kind = STRATA_MEMORY_DEVICE);
  Value integer_output(const std::string& name, size_t rows, size_t columns,
                       strata_memory_kind kind = STRATA_MEMORY_DEVICE);
  // The reference keeps its contents, for the case to look at.
  Value temporary(size_t rows, size_t columns, strata_type type = STRATA_TYPE_F32);

  [[nodiscard]] Floats floats(Value value) const;
  [[nodiscard]] Integers integers(Value value) const;

  // What the program's mode allows for a product with such weights, and for numbers passed on as F16.
  [[nodiscard]] double product_noise(strata_type type) const;
  [[nodiscard]] double passing_noise() const { return program.is_exact() ? f32_noise : f16_noise; }

  // ---- Running ----

  void before_launch(std::function<void()> step) { preparations_.push_back(std::move(step)); }
  // A check calls `accept` or `expect_near` for the bytes that it answers for.
  void after_launch(std::function<void()> check) { checks_.push_back(std::move(check)); }
  void expect_near(const std::string& name, Floats expected, Tolerance tolerance);
  void accept(const void* expected, size_t bytes);
  void report(const std::string& name, const std::optional<std::string>& fault);

  // Launches `program` this many times. More than once, and with few rows, it is marked as replayed. A timed
  // trial launches it as often as the clock needs, and checks nothing.
  void run(size_t launches, size_t rows);

  // The steps of a launch, for cases that act between them. `prepare` returns the executable for a program.
  strata_executable* prepare(const sdk::Program& prepared);
  strata_executable* prepare_lent(const strata_program& lent);  // which has the device's addresses
  void start();
  static void run_reference(const sdk::Program& prepared, uint32_t waves = 1);
  void launch(strata_executable* executable, uint32_t segment = 0, uint32_t wave = 0) const;
  void finish();

 private:
  Value place(const std::string& name, strata_value shape, strata_memory_kind kind, size_t guard_bytes);
  Value poisoned_output(const std::string& name, strata_value shape, strata_memory_kind kind);

  std::vector<std::function<void()>> preparations_;
  std::vector<std::function<void()>> checks_;
  std::vector<std::vector<float>> temporaries_;
  std::vector<strata_executable*> executables_;
  size_t launch_count_ = 0;
};

}  // namespace strata::conformance
