// What the test programs share. Each runs the scenario that its argument names.
//
// Kernels execute a marker, PMTRIG, a number of times that the source fixes. For each launch a
// scenario prints "expect KERNEL COUNT" with the warp-level count of markers that this implies.
// All its output, which includes the kernels' results, must be the same under a tool.
#pragma once
#include <cuda.h>
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <string>
#include <vector>

#define CHECK(call)                                               \
  do {                                                            \
    if (int error = (call)) {                                     \
      fprintf(stderr, "line %d: error %d\n", __LINE__, error);    \
      exit(1);                                                    \
    }                                                             \
  } while (0)

// A driver function, found at run time because the wheels have no library to link against.
#define DRIVER(name) DRIVER_AS(name, SPELLING(name))
#define DRIVER_AS(name, symbol) ((decltype(&name))dlsym(dlopen("libcuda.so.1", RTLD_NOW), symbol))
#define SPELLING(name) #name

__device__ __forceinline__ void mark(int times) {
#pragma unroll 1
  for (int i = 0; i < times; ++i) asm volatile("pmevent 1;");
}

// Marks `times` times, and adds `times` to the total for each thread.
extern "C" __global__ void work(int *total, int times) {
  mark(times);
  atomicAdd(total, times);
}

inline void expect(const char *kernel, long long count) { printf("expect %s %lld\n", kernel, count); }

inline int *zeros(int count = 1) {
  int *cells;
  CHECK(cudaMalloc(&cells, count * sizeof *cells));
  CHECK(cudaMemset(cells, 0, count * sizeof *cells));
  CHECK(cudaDeviceSynchronize());
  return cells;
}

inline void show(const int *cells, int count = 1) {
  CHECK(cudaGetLastError());
  CHECK(cudaDeviceSynchronize());
  std::vector<int> host(count);
  CHECK(cudaMemcpy(host.data(), cells, count * sizeof *cells, cudaMemcpyDeviceToHost));
  unsigned hash = 0;
  for (int value : host) hash = hash * 31 + value;
  printf("result %u\n", hash);
}

inline cudaStream_t new_stream() {
  cudaStream_t stream;
  CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

// Launches `work` in blocks of two warps.
inline void launch_work(int *total, int blocks, int times, cudaStream_t stream = 0) {
  work<<<blocks, 64, 0, stream>>>(total, times);
}

inline void expect_work(int *total, int blocks, int times, cudaStream_t stream = 0) {
  launch_work(total, blocks, times, stream);
  expect("work", 2LL * blocks * times);
}

using Scenarios = std::map<std::string, std::function<void()>>;
#define SCENARIO(name) {#name, name}

// Without an argument, lists the scenarios.
inline int run(const Scenarios &scenarios, int argc, char **argv) {
  setvbuf(stdout, nullptr, _IOLBF, 0);
  if (argc > 1) scenarios.at(argv[1])();
  else for (auto &[name, scenario] : scenarios) puts(name.c_str());
  return 0;
}
