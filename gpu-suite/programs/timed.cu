// Kernels for thread_time, whose threads read the clock themselves.
//
// For each launch a scenario prints "launch BLOCKS THREADS MICROSECONDS", where the last is by CUDA's events, and for
// each thread "thread INDEX SM START END REGION" in cycles. A line "result" must be the same under a tool.
#include <cstdint>

#include "scenario.cuh"

struct Reading {
  long long start, end, region;
  unsigned sm, value;
};

__device__ __forceinline__ unsigned place() {
  unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  return ((block * blockDim.z + threadIdx.z) * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
}

__device__ __forceinline__ unsigned spin(unsigned value, int rounds) {
#pragma unroll 1
  for (int i = 0; i < rounds; ++i) asm volatile("mad.lo.u32 %0, %0, 5, 1;" : "+r"(value));
  return value;
}

__device__ __forceinline__ void leave(Reading *readings, long long start, unsigned value, long long region = 0) {
  unsigned sm;
  asm volatile("mov.u32 %0, %%smid;" : "=r"(sm));
  readings[place()] = {start, clock64(), region, sm, value};
}

// The threads from `slow` on, as far as its warp goes, work ten times longer.
extern "C" __global__ void loops(Reading *readings, int rounds, unsigned slow) {
  long long start = clock64();
  unsigned id = place();
  leave(readings, start, spin(id, (id - slow < 32 ? 10 * rounds : rounds) + (id & 31)));
}

// A quarter of each warp leaves after each stage, the last of them from a callee.
__device__ __noinline__ void last_stage(Reading *readings, long long start, unsigned value, int rounds) {
  leave(readings, start, spin(value, rounds));
  asm volatile("exit;");
}

extern "C" __global__ void stages(Reading *readings, int rounds, unsigned) {
  long long start = clock64();
  unsigned value = place(), own = rounds * (1 + place() / 32 % 3);
#pragma unroll
  for (unsigned stage = 0; stage < 3; ++stage) {
    value = spin(value, own);
    leave(readings, start, value);
    asm volatile("{ .reg .pred p; setp.eq.u32 p, %0, %1; @p exit; }" ::"r"(place() % 4), "r"(stage));
  }
  last_stage(readings, start, value, own);
}

// The warp splits for good, and its last group is a single thread.
extern "C" __global__ void split(Reading *readings, int rounds, unsigned) {
  long long start = clock64();
  if (place() % 32 == 7) {
    leave(readings, start, spin(spin(1, rounds), rounds));
    asm volatile("exit;");
  } else if (place() % 2) {
    leave(readings, start, ~spin(2, rounds));
    asm volatile("exit;");
  }
  leave(readings, start, 3 * spin(3, rounds / 2));
}

// printf leaves the engine no registers to keep the start in.
extern "C" __global__ void printing(Reading *readings, int rounds, unsigned) {
  long long start = clock64();
  unsigned value = spin(place(), rounds);
  if (rounds < 0) printf("%u\n", value);
  leave(readings, start, value);
}

// A warp goes through the region as often as its index modulo 4 says.
extern "C" __global__ void visiting(Reading *readings, int rounds, unsigned) {
  long long start = clock64(), inside = 0, before, after;
  unsigned value = place();
#pragma unroll 1
  for (unsigned visit = 0; visit < place() / 32 % 4; ++visit) {
    value = spin(value, rounds);
#line 1000
    asm volatile("mov.u64 %0, %%clock64;" : "=l"(before));
    value = spin(value, rounds / 2);
    asm volatile("mov.u64 %0, %%clock64;" : "=l"(after));
    inside += after - before;
  }
  leave(readings, start, value, inside);
}

using Kernel = void(Reading *, int, unsigned);

void launch(Kernel *kernel, dim3 grid, dim3 block, int rounds, unsigned slow = 1 << 30, bool as_graph = false) {
  unsigned blocks = grid.x * grid.y * grid.z, threads = block.x * block.y * block.z;
  std::vector<Reading> host(blocks * threads);
  Reading *readings = (Reading *)zeros(host.size() * sizeof(Reading) / sizeof(int));
  cudaStream_t stream = new_stream();
  cudaEvent_t events[2];
  for (cudaEvent_t &event : events) CHECK(cudaEventCreate(&event));
  cudaGraph_t graph;
  cudaGraphExec_t exec;
  if (as_graph) {
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    kernel<<<grid, block, 0, stream>>>(readings, rounds, slow);
    CHECK(cudaStreamEndCapture(stream, &graph));
    CHECK(cudaGraphInstantiate(&exec, graph));
  }
  // The second time, the kernel has been loaded and instrumented.
  for (int time = 0; time < 2; ++time) {
    CHECK(cudaEventRecord(events[0], stream));
    if (as_graph) CHECK(cudaGraphLaunch(exec, stream));
    else kernel<<<grid, block, 0, stream>>>(readings, rounds, slow);
    CHECK(cudaEventRecord(events[1], stream));
    CHECK(cudaDeviceSynchronize());
    CHECK(cudaMemcpy(host.data(), readings, host.size() * sizeof(Reading), cudaMemcpyDeviceToHost));
    float ms;
    CHECK(cudaEventElapsedTime(&ms, events[0], events[1]));
    std::string text = "launch " + std::to_string(blocks) + " " + std::to_string(threads) + " " + std::to_string(1000 * ms) + "\n";
    unsigned hash = 0, id = 0;
    for (const Reading &it : host) {
      text += "thread";
      for (long long number : {1LL * id++, 1LL * it.sm, it.start, it.end, it.region}) text += " " + std::to_string(number);
      text += "\n";
      hash = hash * 31 + it.value;
    }
    printf("%sresult %u\n", text.c_str(), hash);
  }
}

constexpr int ROUNDS = 100000;

void whole() {
  launch(loops, 4, 64, ROUNDS);
  launch(loops, 4, 64, ROUNDS, 5 * 32);
  // Too many warps for each to have a class, in blocks that end in part of a warp.
  launch(loops, {25, 2, 2}, {10, 5, 2}, ROUNDS, 77 * 100 + 32);
  launch(loops, 4, 64, ROUNDS, 2 * 32, true);
  launch(stages, 3, 96, ROUNDS);
  launch(split, 2, 64, ROUNDS);
  launch(printing, 2, 64, ROUNDS);
}

void region() { launch(visiting, 3, 96, 2 * ROUNDS); }

// A tenth of a second, beside which the launch itself takes no time.
void lasting() { launch(loops, 1, 32, 100 * ROUNDS); }

int main(int argc, char **argv) { return run({SCENARIO(whole), SCENARIO(region), SCENARIO(lasting)}, argc, argv); }
