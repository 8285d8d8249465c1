// A program for the fake driver. Its argument names a scenario. It prints each result that is not success, and its sum.
//
// A launch of N blocks has N warps and adds N, so the log and the results tell each launch by one number.
#define _GNU_SOURCE
#include <cuda.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

extern typeof(cuLaunchKernel) cuLaunchKernel_ptsz;
extern CUresult cuProfilerStart(void), cuProfilerStop(void);

#define DO(call) \
  ({ \
    CUresult result = call; \
    if (result) printf("%.*s gave %d\n", (int)strcspn(#call, "("), #call, result); \
  })
#define ARGUMENTS(n) ((void *[]){&sum, &(cuuint64_t){n}})
#define SHAPE(n) n, 1, 1, 32, 1, 1, 0

static char cubin[1 << 20];
static CUcontext context;
static CUmodule module;
static CUfunction add, slow;
static CUstream stream;
static CUdeviceptr sum;
static int repeats;

static void launch(CUfunction kernel, unsigned n) { DO(cuLaunchKernel(kernel, SHAPE(n), stream, ARGUMENTS(n), NULL)); }

static void load(void) {
  DO(cuModuleLoadData(&module, cubin));
  DO(cuModuleGetFunction(&add, module, "add"));
  DO(cuModuleGetFunction(&slow, module, "slow"));
}

static void set_up(void) {
  load();
  DO(cuStreamCreate(&stream, 0));
  DO(cuMemAlloc(&sum, 8));
  DO(cuMemcpyHtoD(sum, &(cuuint64_t){0}, 8));
}

static void print_sum(void) {
  cuuint64_t value;
  DO(cuCtxSynchronize());
  DO(cuMemcpyDtoH(&value, sum, 8));
  printf("sum %lu\n", value);
}

static CUfunction from_library(CUlibrary *library) {
  CUkernel kernel;
  DO(cuLibraryLoadData(library, cubin, NULL, NULL, 0, NULL, NULL, 0));
  DO(cuLibraryGetKernel(&kernel, *library, "add"));
  return (CUfunction)kernel;
}

static void launches(void) {
  launch(add, 1);
  cuuint64_t packed[] = {sum, 2};
  void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &(size_t){16},
                   CU_LAUNCH_PARAM_END};
  DO(cuLaunchKernel(add, SHAPE(2), NULL, NULL, extra));
  DO(cuLaunchCooperativeKernel(add, SHAPE(3), stream, ARGUMENTS(3)));
  CUlaunchAttribute cluster = {CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, .value.clusterDim = {2, 1, 1}};
  DO(cuLaunchKernelEx(&(CUlaunchConfig){SHAPE(4), stream, &cluster, 1}, add, ARGUMENTS(4), NULL));
  DO(cuLaunchKernel_ptsz(add, SHAPE(5), NULL, ARGUMENTS(5), NULL));
  CUlibrary library;
  CUfunction kernel = from_library(&library);
  launch(kernel, 6);
  packed[1] = 7;
  DO(cuLaunchKernelEx(&(CUlaunchConfig){SHAPE(7), stream}, kernel, NULL, extra));
  DO(cuFuncSetAttribute(add, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 100000));
  DO(cuFuncSetCacheConfig(add, CU_FUNC_CACHE_PREFER_L1));
  DO(cuLaunchKernel(add, 8, 1, 1, 32, 1, 1, 100000, stream, ARGUMENTS(8), NULL));
}

static void mistakes(void) {
  DO(cuLaunchKernel(add, SHAPE(1), stream, NULL, NULL));
  cuuint64_t packed[] = {sum, 2, 0, 0};
  void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &(size_t){32},
                   CU_LAUNCH_PARAM_END};
  DO(cuLaunchKernel(add, SHAPE(2), stream, NULL, extra));
  DO(cuLaunchKernelEx(NULL, add, ARGUMENTS(3), NULL));
  DO(cuLaunchKernel(add, 4, 1, 1, 32, 1, 1, 100000, stream, ARGUMENTS(4), NULL));
  launch(add, 5);
}

// Of `first`, `slow` and a memset.
static CUgraph capture(CUfunction first, unsigned n, CUdeviceptr other) {
  CUgraph graph;
  DO(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  launch(first, n);
  launch(slow, n + 1);
  DO(cuMemsetD8Async(other, 1, 8, stream));
  DO(cuStreamEndCapture(stream, &graph));
  return graph;
}

static void graphs(void) {
  CUdeviceptr other;
  CUlibrary library;
  CUgraphExec exec;
  CUgraphNode nodes[4];
  size_t count = 4;
  CUfunction kernel = from_library(&library);
  DO(cuMemAlloc(&other, 8));
  launch(kernel, 9);
  CUgraph graph = capture(kernel, 1, other);
  DO(cuGraphGetNodes(graph, nodes, &count));
  printf("%zu nodes\n", count);
  DO(cuGraphInstantiate(&exec, graph, 0));
  DO(cuGraphLaunch(exec, stream));
  DO(cuGraphLaunch(exec, NULL));
  DO(cuGraphExecKernelNodeSetParams(exec, nodes[0], &(CUDA_KERNEL_NODE_PARAMS){add, SHAPE(3), ARGUMENTS(3)}));
  DO(cuGraphExecNodeSetParams(
      exec, nodes[1], &(CUgraphNodeParams){CU_GRAPH_NODE_TYPE_KERNEL, .kernel = {slow, SHAPE(4), ARGUMENTS(4)}}));
  DO(cuGraphLaunch(exec, stream));
  for (size_t bytes = 8; bytes <= 9; bytes++)
    DO(cuGraphExecMemsetNodeSetParams(exec, nodes[2], &(CUDA_MEMSET_NODE_PARAMS){other, 0, 1, 1, bytes, 1}, context));
  DO(cuGraphNodeSetEnabled(exec, nodes[0], 0));
  DO(cuGraphLaunch(exec, stream));
  DO(cuGraphNodeSetEnabled(exec, nodes[0], 1));
  DO(cuGraphDestroy(graph));
  graph = capture(add, 5, other);
  DO(cuGraphExecUpdate(exec, graph, &(CUgraphExecUpdateResultInfo){0}));
  DO(cuGraphDestroy(graph));
  DO(cuGraphLaunch(exec, stream));
  DO(cuStreamSynchronize(stream));
  DO(cuGraphExecDestroy(exec));
}

static void ranges(void) {
  CUgraphExec exec;
  nvtxRangePushA("model"), nvtxRangePushA("aten::mm, seq = 3");
  launch(add, 7);
  CUgraph graph = capture(add, 1, sum);
  nvtxRangePop();
  DO(cuGraphInstantiate(&exec, graph, 0));
  nvtxRangePushA("decode");
  DO(cuGraphLaunch(exec, stream));
  nvtxRangePop(), nvtxRangePop();
  DO(cuGraphLaunch(exec, stream));
}

static void allocations(void) {
  static char host[4096];
  CUdeviceptr plain, pitched, pooled, base, table;
  size_t size, pitch;
  void *pinned;
  DO(cuMemAlloc(&plain, 1000));
  DO(cuMemAllocPitch(&pitched, &pitch, 100, 3, 4));
  DO(cuMemAllocAsync(&pooled, 64, stream));
  DO(cuMemHostAlloc(&pinned, 64, 0));
  DO(cuModuleGetGlobal(&table, NULL, module, "table"));
  DO(cuMemcpyHtoD(table, host, 400));
  DO(cuMemGetAddressRange(&base, &size, plain + 5));
  printf("%zu bytes\n", size);
  launch(add, 1);
  DO(cuMemcpyHtoD(plain, host, 1000));
  DO(cuMemcpyHtoD(plain, host, 1001));
  CUDA_MEMCPY2D rows = {.srcMemoryType = CU_MEMORYTYPE_HOST,
                        .srcHost = host,
                        .srcPitch = 100,
                        .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                        .dstDevice = pitched,
                        .dstPitch = pitch,
                        .WidthInBytes = 100,
                        .Height = 4};
  DO(cuMemcpy2D(&rows));
  printf("%s\n", rows.dstDevice == pitched ? "unchanged" : "changed");
  DO(cuMemFree(plain));
  DO(cuMemcpyDtoH(host, plain, 8));
  DO(cuMemFree(plain));
  DO(cuMemFree(pitched));
  DO(cuMemFreeAsync(pooled, stream));
  DO(cuMemFreeHost(pinned));
}

// cuProfilerStop waits for the tool's results, after which it has no use for a kernel's instrumented copy.
static void code(void) {
  CUlibrary library;
  launch(add, 1);
  DO(cuProfilerStop());
  DO(cuModuleUnload(module));
  DO(cuModuleLoad(&module, "kernels.cubin"));
  DO(cuModuleGetFunction(&add, module, "add"));
  launch(add, 2);
  launch(from_library(&library), 3);
  DO(cuProfilerStop());
  DO(cuLibraryUnload(library));
}

static void *launch_on_thread(void *n) {
  DO(cuCtxPushCurrent(context));
  launch(add, (size_t)n);
  return NULL;
}

static void contexts(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, launch_on_thread, (void *)1);
  pthread_join(thread, NULL);
  fflush(stdout);
  if (fork() == 0) exit(0);
  wait(NULL);
  print_sum();
  DO(cuStreamDestroy(stream));
  DO(cuCtxPopCurrent(&context));
  DO(cuDevicePrimaryCtxRelease(0));
  DO(cuCtxCreate(&context, NULL, 0, 0));
  set_up();
  launch(add, 2);
  print_sum();
  DO(cuCtxDestroy(context));
  DO(cuDevicePrimaryCtxRetain(&context, 0));
  DO(cuCtxPushCurrent(context));
  set_up();
  launch(add, 3);
}

static void two_gpus(void) {
  launch(add, 1);
  print_sum();
  DO(cuCtxCreate(&context, NULL, 0, 1));
  fread(cubin, 1, sizeof cubin, fopen("kernels80.cubin", "re"));
  set_up();
  launch(add, 2);
}

static void green(void) {
  CUgreenCtx green;
  CUcontext as_context;
  DO(cuGreenCtxCreate(&green, NULL, 0, 0));
  DO(cuGreenCtxStreamCreate(&stream, green, 0, 0));
  launch(add, 1);
  DO(cuCtxFromGreenCtx(&as_context, green));
  DO(cuCtxPushCurrent(as_context));
  launch(add, 2);
  DO(cuCtxPopCurrent(&as_context));
  DO(cuGreenCtxDestroy(green));
  stream = NULL;
  launch(add, 3);
}

static void fault(void) {
  launch(add, 1);
  DO(cuProfilerStop());
  sum = 0;
  launch(add, 2);
  DO(cuCtxSynchronize());
  launch(add, 3);
  DO(cuDevicePrimaryCtxReset(0));
  DO(cuDevicePrimaryCtxRetain(&context, 0));
  set_up();
  launch(add, 4);
}

static void export(void) {
  launch(add, 1);
  DO(cuIpcGetMemHandle(&(CUipcMemHandle){0}, sum));
  launch(add, 2);
}

static void profiler(void) {
  launch(add, 1);
  DO(cuProfilerStart());
  launch(add, 2);
  DO(cuProfilerStop());
  launch(add, 3);
}

static void repeat(void) {
  while (repeats--) launch(add, 1);
}

// So many questions that they are no longer heard, and then new code.
static void queries(void) {
  int threads;
  CUlibrary library;
  for (int round = 1; round <= 2; round++) {
    for (int i = 0; i < 1500; i++) DO(cuFuncGetAttribute(&threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, add));
    launch(round == 1 ? from_library(&library) : add, round);
  }
}

int main(int argc, char **argv) {
  struct {
    const char *name;
    void (*run)(void);
  } scenarios[] =
      {
          {"launches", launches}, {"mistakes", mistakes}, {"graphs", graphs},     {"allocations", allocations},
          {"code", code},         {"contexts", contexts}, {"profiler", profiler}, {"repeat", repeat},
          {"green", green},       {"fault", fault},       {"export", export},     {"queries", queries},
          {"ranges", ranges},     {"two_gpus", two_gpus},
      },
    *scenario = scenarios;
  while (strcmp(scenario->name, argv[1])) scenario++;
  repeats = argc > 2 ? atoi(argv[2]) : 0;
  fread(cubin, 1, sizeof cubin, fopen("kernels.cubin", "re"));
  DO(cuInit(0));
  DO(cuDevicePrimaryCtxRetain(&context, 0));
  DO(cuCtxPushCurrent(context));
  set_up();
  scenario->run();
  print_sum();
}
