// Kernels whose hot line and stall reason follow from their source. Each has one block on each multiprocessor, with
// warps for all four schedulers. A scenario prints "hot KERNEL LINE REASON" or "lasts KERNEL CYCLES" for each result.
#include "scenario.cuh"

constexpr int THREADS = 256, CELLS = 1 << 20;

int multiprocessors() {
  int count;
  CHECK(cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, 0));
  return count;
}

// Each load needs the one before it, and none is served by the first cache.
extern "C" __global__ void chases(int *next, int steps) {
  int at = blockIdx.x * THREADS + threadIdx.x;
#pragma unroll 8
  for (int i = 0; i < steps; ++i) at = (__ldcg(next + at) + at + 4096) % CELLS;
  if (at < 0) *next = at;
}
constexpr int CHASES_LINE = __LINE__ - 3;

// Seven warps wait for the eighth.
extern "C" __global__ void waits(int *total, long long cycles) {
  long long end = clock64() + (threadIdx.x < 32 ? cycles : 0);
  while (clock64() < end) continue;
  __syncthreads(), atomicAdd(total, 1);
}
constexpr int WAITS_LINE = __LINE__ - 2;

extern "C" __device__ __noinline__ int dozes(int times) {
#pragma unroll 1
  for (int i = 0; i < times; ++i) asm volatile("nanosleep.u32 20000;");
  return times;
}
constexpr int DOZES_LINE = __LINE__ - 3;

extern "C" __global__ void calls(int *total, int times) { atomicAdd(total, dozes(times)); }

__device__ __forceinline__ void spin(int *total, long long cycles) {
  for (long long end = clock64() + cycles; clock64() < end;) continue;
  atomicAdd(total, 1);
}

extern "C" __global__ void spins(int *total, long long cycles) { spin(total, cycles); }
extern "C" __global__ void twin(int *total, long long cycles) { spin(total, cycles); }

void reasons() {
  int *total = zeros(), *next = zeros(CELLS), blocks = multiprocessors();
  printf("hot chases %d long_scoreboard\n", CHASES_LINE), chases<<<blocks, THREADS>>>(next, 8000);
  printf("hot waits %d barrier\n", WAITS_LINE), waits<<<blocks, THREADS>>>(total, 4000000);
  printf("hot calls %d sleeping\n", DOZES_LINE), calls<<<blocks, THREADS>>>(total, 100);
  show(total);
}

// They are launched at once on two streams, where they would run side by side.
void lengths() {
  int *total = zeros(), blocks = multiprocessors();
  cudaStream_t streams[] = {new_stream(), new_stream()};
  printf("multiprocessors %d\n", blocks);
  for (int i = 0; i < 6; ++i) {
    long long cycles = 500000 << (5 * i % 6);
    printf("lasts spins %lld\n", cycles), spins<<<blocks, THREADS, 0, streams[i % 2]>>>(total, cycles);
  }
  show(total);
}

// The first and the last node have one kernel, and so one result.
void graph() {
  int *total = zeros(), blocks = multiprocessors();
  cudaStream_t stream = new_stream();
  cudaGraph_t nodes;
  cudaGraphExec_t executable;
  printf("multiprocessors %d\n", blocks);
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  spins<<<blocks, THREADS, 0, stream>>>(total, 1000000);
  twin<<<blocks, THREADS, 0, stream>>>(total, 2000000);
  spins<<<blocks, THREADS, 0, stream>>>(total, 4000000);
  CHECK(cudaStreamEndCapture(stream, &nodes));
  CHECK(cudaGraphInstantiate(&executable, nodes));
  for (int i = 0; i < 2; ++i) {
    CHECK(cudaGraphLaunch(executable, stream));
    puts("lasts spins 5000000\nlasts twin 2000000");
  }
  show(total);
}

int main(int argc, char **argv) { return run({SCENARIO(reasons), SCENARIO(lengths), SCENARIO(graph)}, argc, argv); }
