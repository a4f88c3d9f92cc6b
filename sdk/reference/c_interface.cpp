#include <strata/reference.h>

#include <memory>
#include <strata/reference/interpreter.hpp>
#include <strata/reference/weights.hpp>

namespace sdk = strata::sdk;

struct strata_reference : strata::reference::Interpreter {
  using Interpreter::Interpreter;
};

int strata_reference_supports_op(uint32_t kind) { return sdk::is_known_op(kind); }

int strata_reference_supports_type(strata_type type) { return sdk::is_weight_format(type) || type == STRATA_TYPE_I32; }

int strata_reference_supports_cache_type(strata_cache_type type) { return type <= STRATA_CACHE_INT4; }

strata_status strata_reference_workspace_bytes(const strata_program* program, uint64_t* bytes, strata_error* error) {
  return sdk::guarded(error, [&] { *bytes = strata_reference::workspace_bytes(sdk::Program(*program)); });
}

strata_status strata_reference_prepare(const strata_program* program, void* workspace, uint64_t workspace_bytes,
                                       strata_reference** reference, strata_error* error) {
  return sdk::guarded(error, [&] {
    const std::span memory(static_cast<std::byte*>(workspace), workspace_bytes);
    *reference = std::make_unique<strata_reference>(sdk::Program(*program), memory).release();
  });
}

void strata_reference_destroy(strata_reference* reference) { const std::unique_ptr<strata_reference> owner(reference); }

strata_status strata_reference_segment(const strata_reference* reference, uint32_t segment, uint32_t* first,
                                       uint32_t* end, strata_error* error) {
  return sdk::guarded(error, [&] { std::tie(*first, *end) = reference->program().segment(segment); });
}

const strata_op* strata_reference_op(const strata_reference* reference, uint32_t index) {
  return std::visit([](const auto& known) { return &known.op; }, reference->program().ops()[index]);
}

const strata_value* strata_reference_value(const strata_reference* reference, strata_value_id id) {
  return id == STRATA_NO_VALUE ? nullptr : &reference->values()[id - 1];
}

strata_status strata_reference_run(const strata_reference* reference, uint32_t index, uint32_t wave,
                                   strata_error* error) {
  return sdk::guarded(error, [&] { reference->run_op(index, wave); });
}

strata_status strata_reference_decode(strata_type type, const void* blocks, float* out, size_t count,
                                      strata_error* error) {
  return sdk::guarded(error, [&] { strata::reference::decode_row(type, blocks, {out, count}); });
}
