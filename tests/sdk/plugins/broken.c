/* The example plugin as a later minor version, with the flaw that its option `flaw` names. */
#define strata_plugin_entry example_entry
#include "sdk/example/example.c" /* NOLINT(bugprone-suspicious-include) */
#undef strata_plugin_entry

#include <signal.h>

static char flaw[32];
static const strata_executable* last_launched;

static int has_flaw(const char* name) { return strcmp(flaw, name) == 0; }

static strata_status open_flawed(uint32_t index, const strata_option* options, uint32_t option_count,
                                 strata_device** device, strata_error* error) {
  if (option_count == 0 || strcmp(options[0].name, "flaw") != 0) {
    return open_device(index, options, has_flaw("any-option") ? 0 : option_count, device, error);
  }
  (void)snprintf(flaw, sizeof flaw, "%s", options[0].value);
  return open_device(index, NULL, 0, device, error);
}

static int supports_fewer_types(strata_type type) {
  return strata_reference_supports_type(type) && !(has_flaw("no-q4_k") && type == STRATA_TYPE_Q4_K);
}

static strata_status describe_flawed(uint32_t index, strata_device_info* info, strata_error* error) {
  if (has_flaw("ignores-sizes")) info->size = sizeof *info;
  return describe_device(index, info, error);
}

static void spoil_product(const strata_reference* program, const strata_op_matmul* op) {
  const strata_value* out = strata_reference_value(program, op->out);
  float* end = (float*)out->data + (size_t)out->rows * out->columns;
  if (has_flaw("last-value")) end[-1] += 1;
  if (has_flaw("overrun")) end[0] = 0;
  if (has_flaw("crash")) (void)raise(SIGSEGV);
}

static void destroy_flawed(strata_executable* executable) {
  last_launched = NULL;
  destroy_executable(executable);
}

static strata_status launch_flawed(strata_queue* queue, strata_executable* executable, uint32_t segment, uint32_t wave,
                                   strata_error* error) {
  const strata_reference* program = (const strata_reference*)executable;
  const strata_op* first = strata_reference_op(program, 0);
  if (has_flaw("no-replay") && executable == last_launched) return STRATA_OK;
  if (has_flaw("no-commit") && first->kind == STRATA_OP_STATE_COMMIT) return STRATA_OK;
  if (has_flaw("no-replay")) last_launched = executable;
  const strata_status status = launch(queue, executable, segment, has_flaw("one-wave") ? 0 : wave, error);
  if (first->kind == STRATA_OP_MATMUL) spoil_product(program, (const strata_op_matmul*)first);
  return status;
}

STRATA_PLUGIN_EXPORT const strata_plugin* strata_plugin_entry(uint16_t host_major, uint16_t host_minor) {
  static struct {
    strata_plugin table;
    void* later_entries[4];
  } grown;
  grown.table = *example_entry(host_major, host_minor);
  grown.table.size = sizeof grown;
  grown.table.abi_minor = host_minor + 1;
  grown.table.name = "broken";
  grown.table.supports_type = supports_fewer_types;
  grown.table.describe_device = describe_flawed;
  grown.table.open_device = open_flawed;
  grown.table.launch = launch_flawed;
  grown.table.destroy_executable = destroy_flawed;
  return &grown.table;
}
