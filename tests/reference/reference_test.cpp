// The formats and the program check. The ops are held to the model fixtures by the engine's tests.
#include <bit>
#include <cmath>
#include <cstring>
#include <random>
#include <strata/reference/cache.hpp>
#include <strata/reference/check.hpp>
#include <strata/reference/half.hpp>
#include <strata/reference/interpreter.hpp>
#include <strata/reference/weights.hpp>

#include "tests/support/catch.hpp"
#include "tests/support/paths.hpp"

namespace strata::reference {

TEST_CASE("every weight format decodes to its test vector, bit for bit") {
  for (const sdk::Format& format : sdk::weight_formats) {
    const std::string name = "quants/" + std::string(format.name);
    const auto expected = test::read_array<float>(test::fixture(name + ".f32"));
    std::vector<float> decoded(expected.size());
    decode_row(format.type, test::read_array<uint8_t>(test::fixture(name + ".bin")).data(), decoded);
    INFO(name);
    CHECK(std::memcmp(decoded.data(), expected.data(), expected.size() * sizeof(float)) == 0);
  }
}

TEST_CASE("narrowing keeps every F16 and BF16 number, and rounds a tie to the even one") {
  size_t wrong = 0;
  for (uint16_t bits = 0; bits < 0x7BFF; ++bits) {
    const float middle = (half_to_float(bits) + half_to_float(bits + 1)) / 2;
    wrong += float_to_half(half_to_float(bits)) != bits || float_to_half(-half_to_float(bits)) != (bits | 0x8000) ||
             float_to_half(middle) != bits + bits % 2 || float_to_half(std::nextafter(middle, 0.0F)) != bits ||
             float_to_bf16(bf16_to_float(bits)) != bits ||
             float_to_bf16(std::bit_cast<float>(uint32_t{bits} << 16 | 0x8000)) != bits + bits % 2;
  }
  CHECK(wrong == 0);
  CHECK(std::isinf(half_to_float(float_to_half(65520))));
  CHECK(std::isnan(half_to_float(float_to_half(NAN))));
  CHECK(std::isnan(bf16_to_float(float_to_bf16(NAN))));
}

TEST_CASE("INT4 rotates by the Hadamard matrix that the ABI states") {
  for (unsigned j = 0; j < 32; ++j) {
    std::array<float, 32> column{};
    column[j] = std::sqrt(32.0F);
    hadamard(column);
    for (unsigned i = 0; i < 32; ++i) REQUIRE(column[i] == Approx(std::popcount(i & j) % 2 == 0 ? 1 : -1));
  }
}

TEST_CASE("a cache cell returns its values to the precision of its type") {
  const std::array<double, 4> rms_bounds{0, 3e-4, 8e-3, 0.12};  // for values with a deviation of 1
  std::mt19937 random(1);
  std::vector<float> values(256);
  for (float& value : values) value = std::normal_distribution<float>()(random);
  std::fill_n(values.begin(), 32, 0.0F);
  for (strata_cache_type type = 0; type < rms_bounds.size(); ++type) {
    std::vector<std::byte> codes(sdk::cache_code_bytes(type, values.size()));
    std::vector<std::byte> scales(sdk::cache_scale_bytes(type, values.size()));
    std::vector<float> decoded(values.size());
    encode_cell(type, values, {codes.data(), scales.data()});
    decode_cell(type, {codes.data(), scales.data()}, decoded);
    double squares = 0;
    for (size_t i = 0; i < values.size(); ++i) squares += std::pow(decoded[i] - values[i], 2);
    CHECK(std::sqrt(squares / 256) <= rms_bounds[type]);
  }
}

TEST_CASE("a wrong program is refused with the op, the operand and both shapes") {
  const float anywhere = 0;
  sdk::Program program;
  const auto x = program.external(STRATA_TYPE_F32, 2, 64, &anywhere);
  const auto weight = program.external(STRATA_TYPE_Q8_0, 5, 64, &anywhere);
  std::string message;
  SECTION("shape") {
    program.add(strata_op_matmul{.x = x, .weight = weight, .out = program.temporary(2, 6)});
    message = "op 0 (matmul): out is F32 [2, 6], but must be F32 [2, 5]";
  }
  SECTION("missing operand") {
    program.add(strata_op_glu{.gate = x, .out = program.temporary(2, 64)});
    message = "up is missing";
  }
  SECTION("partial block") {
    program.add(strata_op_matmul{
        .x = x, .weight = program.external(STRATA_TYPE_Q4_K, 5, 64, &anywhere), .out = program.temporary(2, 5)});
    message = "is 64, but must be a positive multiple of 256";
  }
  SECTION("unwritten temporary") {
    program.add(strata_op_glu{.gate = x, .up = program.temporary(2, 64), .out = program.temporary(2, 64)});
    message = "no earlier op writes temporary 3";
  }
  SECTION("in place") {
    program.add(strata_op_glu{.gate = x, .up = x, .out = x});
    message = "both an input and an output";
  }
  CHECK_THROWS_WITH(check_program(program), ContainsSubstring(message));
}

TEST_CASE("temporaries share the workspace and survive a cut") {
  const std::vector<float> one(64, 1);
  std::vector<float> out(64);
  sdk::Program program;
  const auto step = program.external(STRATA_TYPE_F32, 1, 64, one.data());
  strata_value_id sum = step;
  for (int i = 0; i < 10; ++i) {
    const auto next = i < 9 ? program.temporary(1, 64) : program.external(STRATA_TYPE_F32, 1, 64, out.data());
    program.add(strata_op_add{.a = sum, .b = step, .out = next, .scale = 2});
    sum = next;
    if (i == 4) program.cut();
  }
  std::vector<std::byte> workspace(Interpreter::workspace_bytes(program));
  CHECK(workspace.size() == 512);
  CHECK_THROWS_WITH(Interpreter(program, {}), ContainsSubstring("needs a workspace of 512 bytes"));
  const Interpreter interpreter(program, workspace);
  interpreter.run(0);
  interpreter.run(1);
  CHECK(out == std::vector<float>(64, 21));
}

}  // namespace strata::reference
