/* A driver that computes nothing. $STUB_KERNELS lists the kernels' names and the sizes of their arguments. As on
 * Windows, a graph is held back until its stream is queried; it aborts if anything else comes first. */
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { most_kernels = 512, not_found = 500 };

static struct strata_stub_kernel {
  char name[256];
  size_t argument_bytes;
} kernels[most_kernels];
static unsigned kernel_count;
static __thread int holds_graph;

static int answer(void) {
  if (holds_graph) abort();
  return 0;
}

static int retained_contexts; /* devices are opened and closed by one thread at a time */

#define GIVE(name, type, value) \
  int name(type* result) { return *result = (value), answer(); }
#define ACCEPT(name) \
  int name(void) { return answer(); }

/* NOLINTBEGIN(readability-identifier-naming) */
/* clang-format off */
GIVE(cuDriverGetVersion, int, 13000) GIVE(cuDeviceGetCount, int, 1) GIVE(cuDeviceGet, int, 0) GIVE(cuCtxGetDevice, int, 0)
GIVE(cuDeviceTotalMem_v2, size_t, 12ULL << 30)
GIVE(cuStreamCreate, void*, kernels) GIVE(cuEventCreate, void*, kernels) GIVE(cuModuleLoadData, void*, kernels)
GIVE(cuGraphInstantiateWithFlags, void*, kernels) GIVE(cuModuleGetFunctionCount, unsigned, kernel_count)
ACCEPT(cuCtxSetLimit) ACCEPT(cuMemHostRegister_v2) ACCEPT(cuMemHostUnregister)
ACCEPT(cuStreamDestroy_v2) ACCEPT(cuStreamSynchronize) ACCEPT(cuStreamWaitEvent) ACCEPT(cuStreamBeginCapture_v2)
ACCEPT(cuEventDestroy_v2) ACCEPT(cuEventSynchronize) ACCEPT(cuEventRecord) ACCEPT(cuGraphDestroy)
ACCEPT(cuGraphExecDestroy) ACCEPT(cuLaunchKernel) ACCEPT(cuFuncSetAttribute)

int cuDevicePrimaryCtxRetain(void** context) { return *context = kernels, ++retained_contexts, answer(); }
int cuDevicePrimaryCtxRelease_v2(void) { return --retained_contexts, answer(); }
int cuCtxSetCurrent(void) { return retained_contexts > 0 ? answer() : 709; }
int cuGraphLaunch(void) { return holds_graph = 1, 0; }
int cuStreamQuery(void) { return holds_graph = 0; }
int cuStreamEndCapture(void* stream, void** graph) { return *graph = kernels, answer(); }
int cuGetErrorString(int status, const char** text) { return *text = "the stub refuses", 0; }
int cuDeviceGetName(char* name, int bytes) { return snprintf(name, bytes, "Stub card"), 0; }
int cuMemGetInfo_v2(size_t* free_bytes, size_t* bytes) { return *free_bytes = *bytes = 12ULL << 30, 0; }
int cuMemAlloc_v2(void** address, size_t bytes) { return (*address = _aligned_malloc(bytes, 256)) ? answer() : 2; }
int cuMemHostAlloc(void** address, size_t bytes) { return cuMemAlloc_v2(address, bytes); }
int cuMemFree_v2(void* address) { return _aligned_free(address), answer(); }
int cuMemFreeHost(void* address) { return cuMemFree_v2(address); }
int cuMemHostGetDevicePointer_v2(void** on_device, void* address) { return *on_device = address, answer(); }
int cuMemcpyAsync(void* to, const void* from, size_t bytes) { return memmove(to, from, bytes), answer(); }
int cuFuncGetName(const char** name, struct strata_stub_kernel* kernel) { return *name = kernel->name, 0; }
/* clang-format on */

int cuInit(void) {
  FILE* file = fopen(getenv("STUB_KERNELS"), "r");
  for (struct strata_stub_kernel* next = kernels; fscanf(file, "%255s %zu", next->name, &next->argument_bytes) == 2;
       ++next)
    ++kernel_count;
  return fclose(file);
}

int cuDeviceGetAttribute(int* value, int attribute) {
  enum { multiprocessors = 16, watchdog = 17, block_shared_bytes = 97 };
  *value = attribute == multiprocessors ? 28 : attribute == block_shared_bytes ? 99 << 10 : attribute == watchdog;
  return 0;
}

int cuModuleEnumerateFunctions(struct strata_stub_kernel** listed, unsigned count) {
  for (unsigned i = 0; i < count; ++i) listed[i] = &kernels[i];
  return 0;
}

int cuModuleGetFunction(struct strata_stub_kernel** found, void* code, const char* name) {
  for (*found = kernels; *found < kernels + kernel_count; ++*found) {
    if (strcmp((*found)->name, name) == 0) return 0;
  }
  return not_found;
}

int cuFuncGetParamInfo(struct strata_stub_kernel* kernel, size_t index, size_t* offset, size_t* bytes) {
  *bytes = kernel->argument_bytes;
  return 0;
}
/* NOLINTEND(readability-identifier-naming) */
