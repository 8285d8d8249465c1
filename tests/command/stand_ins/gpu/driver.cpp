// A fake libcuda.so.1 with one H100. This file has the device and its contexts.
#include "graphs.h"

// These take no arguments, so the header has no struct for them.
struct cuCtxSynchronize_params {};
struct cuProfilerStart_params {};
struct cuProfilerStop_params {};

// The stack limit of each.
static auto &all_contexts = lasting<Table<CUcontext, size_t, 0xa0000>>();
static CUcontext primary;
static int retained;

ON(cuInit) {
  static bool has_started;
  const char *tool = getenv("CUDA_INJECTION64_PATH");
  if (std::exchange(has_started, true) || !tool) return CUDA_SUCCESS;
  gpu.unlock(), ((int (*)())dlsym(dlopen(tool, RTLD_NOW), "InitializeInjection"))(), gpu.lock();
  return CUDA_SUCCESS;
}

ON(cuDriverGetVersion) {
  *p.driverVersion = 13000;
  return CUDA_SUCCESS;
}

ON(cuGetErrorName) {
  *p.pStr = nullptr;
  if (p.error == CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES) *p.pStr = "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES";
  if (p.error == CUDA_ERROR_ILLEGAL_ADDRESS) *p.pStr = "CUDA_ERROR_ILLEGAL_ADDRESS";
  return CUDA_SUCCESS;
}

ON(cuDeviceGetCount) {
  *p.count = getenv("FAKE_HAS_A100") ? 2 : 1;
  return CUDA_SUCCESS;
}

ON(cuDeviceGetName) {
  strncpy(p.name, p.dev ? "A100" : "H100", p.len);
  return CUDA_SUCCESS;
}

ON(cuDeviceGetAttribute) {
  NOTE("%d", p.attrib);
  *p.pi = p.attrib == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? 9 - p.dev : p.attrib == CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS;
  return CUDA_SUCCESS;
}

template <class Objects, class Owner>
static void erase_owned(Objects &objects, CUcontext context, Owner owner) {
  for (auto it = objects.begin(); it != objects.end();)
    it = owner(it->second) == context ? objects.erase(it) : std::next(it);
}

static CUresult destroy(CUcontext context) {
  FIND(found, all_contexts, context);
  tell_resource(CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING, context, nullptr);
  for (auto &[handle, module] : std::map<CUmodule, Module>(modules))
    if (module.context == context) unload(handle);
  erase_owned(allocations, context, [](Allocation &it) { return it.context; });
  erase_owned(streams, context, [](Stream &it) { return it.context; });
  erase_owned(events, context, [](CUcontext it) { return it; });
  all_contexts.erase(context);
  return CUDA_SUCCESS;
}

ON(cuCtxCreate_v4) {
  contexts[++depth] = *p.pctx = all_contexts.add(1024);
  if (p.dev) on_a100 = *p.pctx;
  return CUDA_SUCCESS;
}

ON(cuCtxDestroy_v2) {
  TRY(destroy(p.ctx));
  depth -= current() == p.ctx;
  return CUDA_SUCCESS;
}

// The primary context keeps its handle from one life to the next.
ON(cuDevicePrimaryCtxRetain) {
  if (!primary) primary = all_contexts.add(1024);
  all_contexts.emplace(primary, 1024);
  retained++;
  *p.pctx = primary;
  if (p.dev) on_a100 = primary;
  return CUDA_SUCCESS;
}

ON(cuDevicePrimaryCtxRelease_v2) { return --retained ? CUDA_SUCCESS : destroy(primary); }

ON(cuDevicePrimaryCtxReset_v2) {
  TRY(destroy(primary));
  has_faulted = false;
  return CUDA_SUCCESS;
}

// A green context has the same handle as a CUcontext.
ON(cuGreenCtxCreate) {
  *p.phCtx = (CUgreenCtx)all_contexts.add(1024);
  return CUDA_SUCCESS;
}

ON(cuCtxFromGreenCtx) {
  FIND(context, all_contexts, (CUcontext)p.hCtx);
  *p.pContext = (CUcontext)p.hCtx;
  return CUDA_SUCCESS;
}

ON(cuGreenCtxStreamCreate) {
  *p.phStream = streams.add({(CUcontext)p.greenCtx});
  return CUDA_SUCCESS;
}

ON(cuGreenCtxDestroy) { return destroy((CUcontext)p.hCtx); }

ON(cuCtxPushCurrent_v2) {
  FIND(context, all_contexts, p.ctx);
  contexts[++depth] = p.ctx;
  return CUDA_SUCCESS;
}

ON(cuCtxPopCurrent_v2) {
  NEEDS_CONTEXT;
  *p.pctx = contexts[depth--];
  return CUDA_SUCCESS;
}

ON(cuCtxGetDevice) {
  CHECK(current(), INVALID_CONTEXT);
  *p.device = current() == on_a100;
  return CUDA_SUCCESS;
}

ON(cuCtxGetLimit) {
  FIND(limit, all_contexts, current());
  NOTE("%d", p.limit);
  *p.pvalue = *limit;
  return CUDA_SUCCESS;
}

ON(cuCtxSetLimit) {
  FIND(limit, all_contexts, current());
  NOTE("%d to %zu", p.limit, p.value);
  *limit = p.value;
  return CUDA_SUCCESS;
}

ON(cuCtxSynchronize) {
  CHECK(!has_faulted, ILLEGAL_ADDRESS);
  ENDS_CAPTURES;
  return CUDA_SUCCESS;
}

ON(cuProfilerStart) { return CUDA_SUCCESS; }

ON(cuProfilerStop) { return CUDA_SUCCESS; }

#include "entries.inc"
