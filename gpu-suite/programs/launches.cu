// Every way to launch a kernel, and the module state that a rewritten kernel must share.
#include <cooperative_groups.h>
#include <signal.h>
#include <unistd.h>

#include "scenario.cuh"

namespace cg = cooperative_groups;

__device__ int counter = 5;
static __device__ int hidden;
__device__ int huge[100 << 20];
__device__ int *pointer_to_counter = &counter;
__managed__ int managed;
__constant__ int table[4], scale = 3;

template <int BYTES> struct Bytes { char values[BYTES]; };
template <int BYTES> __device__ void sum_ends(const Bytes<BYTES> &bytes, int *total) {
  mark(bytes.values[BYTES - 1]);
  atomicAdd(total, bytes.values[0] + bytes.values[BYTES - 1]);
}

extern "C" {
__global__ void no_parameters() { mark(3), atomicAdd(&counter, 1); }
__global__ void full_parameters(int *total, Bytes<4088> bytes) { sum_ends(bytes, total); }
__global__ void large_parameters(int *total, Bytes<9000> bytes) { sum_ends(bytes, total); }
__global__ void variables(int *total) {
  mark(table[1]);
  *total += atomicAdd(pointer_to_counter, table[1] * scale) + ++hidden + managed++ + ++huge[12345];
}
__global__ void prints(int value) {
  mark(2);
  if (threadIdx.x == 3) printf("from the device: %d\n", value);
}
__global__ void dynamic_shared(int *total, int cell) {
  extern __shared__ int cells[];
  mark(1), cells[cell + threadIdx.x] = threadIdx.x, __syncthreads();
  atomicAdd(total, cells[cell + 17]);
}
__global__ void __launch_bounds__(1024) whole_grid(int *total) {
  mark(2), atomicAdd(total, 1), cg::this_grid().sync();
  total[1] = total[0];
}
__device__ void read_neighbour(int *total) {
  __shared__ int mine;
  mark(4), mine = blockIdx.x + 40, cg::this_cluster().sync();
  atomicAdd(total, *cg::this_cluster().map_shared_rank(&mine, 1));
  cg::this_cluster().sync();
}
__global__ void any_cluster(int *total) { read_neighbour(total); }
__global__ void __cluster_dims__(2, 1, 1) fixed_cluster(int *total) { read_neighbour(total); }
__global__ void dependent(int *total, int times) {
  cudaTriggerProgrammaticLaunchCompletion(), mark(times), cudaGridDependencySynchronize();
  if (threadIdx.x == 0) *total = *total * 3 + times;
}
// Says that it has started, and looks for a while whether the next launch does.
__global__ void overlapped(int *started, int *overlaps) {
  cudaTriggerProgrammaticLaunchCompletion(), mark(1);
  volatile int *flags = started;
  flags[0] = 1;
  for (int tries = 0; tries < 2000 && !flags[1]; ++tries) __nanosleep(1000);
  if (threadIdx.x == 0 && flags[1]) atomicAdd(overlaps, 1);
  cudaGridDependencySynchronize();
}
}

// A kernel `same` that marks `times` times and adds `times` to a variable and to its argument.
std::string ptx(int times) {
  std::string marks, n = std::to_string(times);
  for (int i = 0; i < times; ++i) marks += "pmevent 1;\n";
  return ".version 7.0\n.target sm_75\n.address_size 64\n.global .u32 own = " + n + ";\n"
         ".visible .entry same(.param .u64 total) {\n.reg .u64 %a; .reg .u32 %v;\n" + marks +
         "ld.param.u64 %a, [total];\natom.global.add.u32 %v, [own], " + n + ";\nred.add.u32 [%a], %v;\n}\n";
}

void launch_same(void *handle, int *total, int times) {
  void *arguments[] = {&total};
  CHECK(DRIVER(cuLaunchKernel)((CUfunction)handle, 1, 1, 1, 1, 1, 1, 0, 0, arguments, nullptr));
  expect("same", times);
}

template <typename... Arguments>
void launch_with(cudaLaunchAttribute attribute, cudaStream_t stream, int blocks, void (*kernel)(Arguments...), Arguments... arguments) {
  cudaLaunchConfig_t config = {dim3(blocks), dim3(32), 0, stream, &attribute, 1};
  CHECK(cudaLaunchKernelEx(&config, kernel, arguments...));
}

void plain() {
  int *total = zeros();
  for (int times = 1; times <= 6; ++times) expect_work(total, times * times * times * times, times);
  work<<<dim3(3, 4, 5), dim3(5, 7, 2)>>>(total, 2), expect("work", 3 * 4 * 5 * 3 * 2);
  show(total);
}

void per_thread_stream() {
  int *total = zeros(), times = 5;
  expect_work(total, 2, 3, cudaStreamPerThread);
  CUfunction function;
  CHECK(cudaGetFuncBySymbol(&function, (void *)work));
  void *arguments[] = {&total, &times};
  CHECK(DRIVER_AS(cuLaunchKernel, "cuLaunchKernel_ptsz")(function, 1, 1, 1, 32, 1, 1, 0, 0, arguments, nullptr));
  CHECK(DRIVER_AS(cuLaunchCooperativeKernel, "cuLaunchCooperativeKernel_ptsz")(function, 2, 1, 1, 32, 1, 1, 0, 0, arguments));
  CUlaunchConfig config = {3, 1, 1, 32, 1, 1};
  CHECK(DRIVER_AS(cuLaunchKernelEx, "cuLaunchKernelEx_ptsz")(&config, function, arguments, nullptr));
  for (int warps = 1; warps <= 3; ++warps) expect("work", warps * times);
  show(total);
}

void packed_arguments() {
  struct { int *total; int times; } packed = {zeros(), 7};
  size_t size = 12;
  void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};
  CUfunction function;
  CHECK(cudaGetFuncBySymbol(&function, (void *)work));
  CHECK(DRIVER(cuLaunchKernel)(function, 2, 1, 1, 32, 1, 1, 0, 0, nullptr, extra));
  expect("work", 14), show(packed.total);
}

void cooperative_at_the_largest_grid() {
  int *total = zeros(2), per_sm, sms;
  CHECK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&per_sm, whole_grid, 1024, 0));
  CHECK(cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, 0));
  void *arguments[] = {&total};
  CHECK(cudaLaunchCooperativeKernel((void *)whole_grid, per_sm * sms, 1024, arguments));
  expect("whole_grid", 2 * 32 * per_sm * sms), show(total, 2);
}

void clusters() {
  int *total = zeros();
  fixed_cluster<<<4, 32>>>(total), expect("fixed_cluster", 4 * 4);
  cudaLaunchAttribute attribute = {cudaLaunchAttributeClusterDimension};
  for (unsigned size : {2, 16}) {
    CHECK(cudaFuncSetAttribute(any_cluster, cudaFuncAttributeNonPortableClusterSizeAllowed, size > 8));
    attribute.val.clusterDim = {size, 1, 1};
    launch_with(attribute, 0, 32, any_cluster, total), expect("any_cluster", 32 * 4);
  }
  show(total);
}

cudaLaunchAttribute may_overlap() {
  cudaLaunchAttribute attribute = {cudaLaunchAttributeProgrammaticStreamSerialization};
  attribute.val.programmaticStreamSerializationAllowed = 1;
  return attribute;
}

void programmatic_dependence() {
  int *total = zeros();
  cudaStream_t stream = new_stream();
  for (int i = 0; i < 200; ++i) launch_with(may_overlap(), stream, 1, dependent, total, 200 - i), expect("dependent", 200 - i);
  show(total);
}

void programmatic_overlap() {
  int *started = zeros(201), *overlaps = zeros(), seen;
  cudaStream_t stream = new_stream();
  for (int i = 0; i < 200; ++i) launch_with(may_overlap(), stream, 1, overlapped, started + i, overlaps), expect("overlapped", 1);
  show(started, 201);
  CHECK(cudaMemcpy(&seen, overlaps, sizeof seen, cudaMemcpyDeviceToHost));
  if (seen < 160) fprintf(stderr, "only %d of 199 pairs overlap\n", seen), exit(1);
}

void parameter_sizes() {
  int *total = zeros(), seen;
  no_parameters<<<2, 32>>>(), expect("no_parameters", 6);
  Bytes<4088> full = {{1}};
  Bytes<9000> large = {{2}};
  full.values[4087] = 9, large.values[8999] = 11;
  full_parameters<<<1, 32>>>(total, full), expect("full_parameters", 9);
  large_parameters<<<1, 32>>>(total, large), expect("large_parameters", 11);
  show(total);
  CHECK(cudaMemcpyFromSymbol(&seen, counter, sizeof seen));
  printf("counter %d\n", seen);
}

// There is no room for another parameter, or just enough for one without launch values. It reads constants directly
// and through a pointer.
template <int BYTES> __device__ void with_constants(const Bytes<BYTES> &bytes, int *total) {
  const int *volatile pointer = table;
  mark(scale + pointer[1]), sum_ends(bytes, total);
}
extern "C" __global__ void last_to_fit(int *total, Bytes<32736> bytes) { with_constants(bytes, total); }
extern "C" __global__ void most_parameters(int *total, Bytes<32756> bytes) { with_constants(bytes, total); }

void most_parameters_and_constants() {
  int *total = zeros(), values[4] = {};
  Bytes<32736> fitting = {};
  Bytes<32756> most = {};
  for (int round = 1; round <= 12; ++round) {
    values[1] = 10 * round, fitting.values[32735] = 2, most.values[32755] = 5;
    CHECK(cudaMemcpyToSymbol(table, values, sizeof values) || cudaMemcpyToSymbol(scale, &round, sizeof round));
    last_to_fit<<<1, 32>>>(total, fitting), expect("last_to_fit", 11 * round + 2);
    most_parameters<<<1, 32>>>(total, most), expect("most_parameters", 11 * round + 5);
  }
  show(total);
}

void module_variables() {
  int *total = zeros(), values[4] = {}, seen;
  for (int round = 1; round <= 3; ++round) {
    values[1] = 10 * round, managed += 100;
    CHECK(cudaMemcpyToSymbol(table, values, sizeof values));
    CHECK(cudaMemcpyToSymbol(scale, &round, sizeof round));
    variables<<<1, 1>>>(total), expect("variables", 10 * round), show(total);
    CHECK(cudaMemcpyFromSymbol(&seen, hidden, sizeof seen));
    printf("hidden %d, managed %d\n", seen, managed);
  }
}

// Neither kernel reads a constant bank: one makes a generic pointer to `table`, and the other follows it.
extern "C" __global__ void points(const int **pointer, int *total, bool is_constant) {
  *pointer = is_constant ? table : total;
  mark(1), *total = (*pointer)[1];
}

extern "C" __global__ void follows(const int **pointer, int *total, const void *from_the_host) {
  mark((*pointer)[1]), *total += 100 * (*pointer == from_the_host) + 1000 * __isConstant(from_the_host);
}

void pointers_to_constants() {
  int *total = zeros(), values[4] = {0, 7};
  const int **pointer = (const int **)zeros(2);
  void *address;
  CHECK(cudaGetSymbolAddress(&address, table));
  CHECK(cudaMemcpyToSymbol(table, values, sizeof values));
  points<<<1, 1>>>(pointer, total, true), expect("points", 1), show(total);
  values[1] = 9;
  CHECK(cudaMemcpyToSymbol(table, values, sizeof values));
  follows<<<1, 1>>>(pointer, total, address), expect("follows", 9), show(total);
}

void device_printf() {
  int *total = zeros();
  expect("prints", 4), prints<<<1, 64>>>(42), show(total);
}

void attributes_set_between_launches() {
  int *total = zeros();
  for (int kib : {16, 128, 200}) {
    CHECK(cudaFuncSetAttribute(dynamic_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, kib << 10));
    dynamic_shared<<<1, 32, kib << 10>>>(total, kib * 250), expect("dynamic_shared", 1);
  }
  show(total);
}

// Same-named kernels with other code, loaded side by side and then in each other's place.
void modules_reloaded() {
  int *total = zeros();
  for (int round = 0; round < 4; ++round) {
    CUmodule modules[3];
    CUfunction functions[3];
    for (int i = 0; i < 3; ++i) {
      CHECK(DRIVER(cuModuleLoadData)(&modules[i], ptx(1 + (round + i / 2) % 3).c_str()));
      CHECK(DRIVER(cuModuleGetFunction)(&functions[i], modules[i], "same"));
    }
    for (int i = 0; i < 3; ++i) {
      for (int j = i; j < 3; ++j) launch_same(functions[j], total, 1 + (round + j / 2) % 3);
      show(total);
      CHECK(DRIVER(cuModuleUnload)(modules[i]));
    }
  }
}

void libraries_reloaded() {
  int *total = zeros();
  for (int round = 0; round < 4; ++round) {
    CUlibrary libraries[2];
    CUkernel kernels[2];
    std::string sources[] = {ptx(round + 1), ptx(round + 2)};
    for (int i = 0; i < 2; ++i) {
      CHECK(DRIVER(cuLibraryLoadData)(&libraries[i], sources[i].c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0));
      CHECK(DRIVER(cuLibraryGetKernel)(&kernels[i], libraries[i], "same"));
    }
    for (int i : {1, 0, 1}) launch_same(kernels[i], total, round + 1 + i);
    show(total);
    for (CUlibrary library : libraries) CHECK(DRIVER(cuLibraryUnload)(library));
  }
}

void profiler_region() {
  int *total = zeros();
  for (int i = 0; i < 4; ++i) {
    if (i % 2) CHECK(DRIVER_AS(cuCtxSynchronize, i == 1 ? "cuProfilerStart" : "cuProfilerStop")());
    expect_work(total, 1, i);
  }
  show(total);
}

void killed() { plain(), sleep(1), raise(SIGKILL); }

int main(int argc, char **argv) {
  return run({SCENARIO(plain), SCENARIO(per_thread_stream), SCENARIO(packed_arguments),
              SCENARIO(cooperative_at_the_largest_grid), SCENARIO(clusters), SCENARIO(programmatic_dependence),
              SCENARIO(parameter_sizes), SCENARIO(module_variables), SCENARIO(device_printf),
              SCENARIO(attributes_set_between_launches), SCENARIO(modules_reloaded), SCENARIO(libraries_reloaded),
              SCENARIO(pointers_to_constants), SCENARIO(profiler_region), SCENARIO(killed),
              SCENARIO(programmatic_overlap), SCENARIO(most_parameters_and_constants)},
             argc, argv);
}
