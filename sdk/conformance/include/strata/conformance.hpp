// Checks any plugin against the reference ops, through the C ABI alone.
#pragma once

#include <strata/plugin.h>

#include <functional>
#include <string>
#include <vector>

namespace strata::conformance {

enum class Outcome {
  passed,
  failed,
  declined  // the plugin said that it lacks an op, a format, a shape or an extension
};

struct Result {
  std::string name;  // such as "matmul/Q4_K/rows=5/rounded"
  Outcome outcome = Outcome::passed;
  std::string detail;  // what differs and by how much, or what was declined
  // From time_plugin: the time of one launch, and the memory that it must read or write at the least.
  double seconds = 0;
  uint64_t bytes = 0;
};

struct Options {
  uint32_t device_index = 0;
  std::vector<strata_option> device_options;
  // Runs the cases whose names contain this text. Commas separate alternatives, and spaces parts that must all
  // occur: "matmul/ rows=1/,experts".
  std::string filter;
  // A folder with FORMAT.bin for every weight format. Without it, the cases that use those vectors are left out.
  std::string vectors_folder;
  std::function<void(const std::string& name)> on_start;
  std::function<void(const Result&)> on_result;
};

bool passes_filter(const std::string& name, const std::string& filter);

// Runs every case, whatever fails. Throws sdk::Error if the device cannot be opened.
std::vector<Result> check_plugin(const strata_plugin& plugin, const Options& options);

// Times each op at the shapes of Qwen3.8-Flash-Next, without checking it. The launches repeat on the same data, so
// operands that fit in a cache come from there.
std::vector<Result> time_plugin(const strata_plugin& plugin, const Options& options);

}  // namespace strata::conformance
