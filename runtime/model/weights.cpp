#include "runtime/model/weights.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <strata/reference/weights.hpp>

namespace strata::model {
namespace {

// Writers differ in where they put dimensions of 1.
gguf::Shape without_ones(gguf::Shape shape) {
  std::fill(std::remove(shape.begin(), shape.end(), 1), shape.end(), 1);
  return shape;
}

}  // namespace

Matrix TensorReader::matrix(const std::string& name, uint64_t rows, uint32_t columns, uint32_t count) {
  const gguf::Tensor& tensor = file_.tensor(name);
  const gguf::Shape expected{columns, rows, count, 1};
  if (without_ones(tensor.shape) != without_ones(expected)) {
    fail(fmt::format("the tensor {} has the shape {}, but the model's keys call for {}", name,
                     gguf::to_string(tensor.shape), gguf::to_string(expected)));
  }
  if (!sdk::is_weight_format(tensor.type)) fail(fmt::format("the tensor {} holds integers, not weights", name));
  read_.insert(name);
  return {tensor.type, rows * count, columns, tensor.bytes.data(), tensor.shard, tensor.file_offset};
}

std::vector<Matrix> TensorReader::parts(const std::string& merged_name, std::initializer_list<Part> parts,
                                        uint32_t columns) {
  std::vector<Matrix> found;
  if (!has(merged_name)) {
    for (const Part& part : parts) found.push_back(matrix(part.name, part.rows, columns));
    return found;
  }
  uint64_t rows = 0;
  for (const Part& part : parts) rows += part.rows;
  const Matrix merged = matrix(merged_name, rows, columns);
  uint64_t first_row = 0;
  for (const Part& part : parts) {
    found.push_back(merged.slice(first_row, part.rows));
    first_row += part.rows;
  }
  return found;
}

void TensorReader::fail(const std::string& problem) const {
  throw gguf::Error(file_.path().string(), problem + "; download or convert the model again");
}

Weight WeightList::add(const Matrix& matrix) {
  return {matrix.type, static_cast<uint32_t>(matrix.rows), matrix.columns, append(matrix.bytes(), true)};
}

Weight WeightList::add(std::span<const float> values, uint32_t rows) {
  return {STRATA_TYPE_F32, rows, static_cast<uint32_t>(values.size() / rows), add_copy(std::as_bytes(values))};
}

uint32_t WeightList::add_copy(std::span<const std::byte> bytes) {
  return append(owned_.emplace_back(bytes.begin(), bytes.end()), false);
}

uint32_t WeightList::append(std::span<const std::byte> bytes, bool is_mapped) {
  entries_.push_back({bytes, is_mapped, total_bytes_});
  total_bytes_ += sdk::round_up(bytes.size(), 256);
  return static_cast<uint32_t>(entries_.size() - 1);
}

std::vector<float> decode(const Matrix& matrix) {
  std::vector<float> values(matrix.rows * matrix.columns);
  reference::decode_row(matrix.type, matrix.data, values);
  return values;
}

}  // namespace strata::model
