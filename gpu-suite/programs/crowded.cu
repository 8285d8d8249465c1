// Programs that leave little room: many graphs, a full GPU, the most parameters, and kernels that die.
#include <cassert>
#include <thread>

#include "scenario.cuh"

// It has over a hundred blocks, and so as many counters.
extern "C" __global__ void branches(int *total, int choice) {
  unsigned value = threadIdx.x;
#pragma unroll
  for (int step = 0; step < 40; ++step) {
    if (choice >> step % 8 & 1) {
      for (int round = 0; round < (choice & 3); ++round) value = value * 7 + (value >> step % 13);
    }
  }
  if (threadIdx.x + blockIdx.x == 0) atomicAdd(total, value);
}

cudaGraphExec_t chain(cudaStream_t stream, int *total, int nodes, int blocks) {
  cudaGraph_t graph;
  cudaGraphExec_t exec;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  for (int node = 0; node < nodes; ++node) branches<<<blocks, 256, 0, stream>>>(total, node);
  CHECK(cudaStreamEndCapture(stream, &graph) || cudaGraphInstantiate(&exec, graph) || cudaGraphDestroy(graph));
  return exec;
}

void live_graphs(int graphs, int nodes) {
  int *total = zeros();
  cudaStream_t stream = new_stream();
  std::vector<cudaGraphExec_t> all;
  while (all.size() < graphs) all.push_back(chain(stream, total, nodes, 1024));
  for (int round = 0; round < 2; ++round) {
    for (auto exec : all) CHECK(cudaGraphLaunch(exec, stream));
  }
  printf("launches %d\n", 2 * graphs * nodes), show(total);
}

// A graph of one node stays each time, and a larger one is used once.
void recapturing() {
  constexpr int ROUNDS = 300, NODES = 50;
  int *total = zeros();
  cudaStream_t stream = new_stream();
  for (int round = 0; round < ROUNDS; ++round) {
    cudaGraphExec_t stays = chain(stream, total, 1, 1), goes = chain(stream, total, NODES, 128);
    CHECK(cudaGraphLaunch(stays, stream) || cudaGraphLaunch(goes, stream) || cudaGraphExecDestroy(goes));
  }
  printf("launches %d\n", ROUNDS * (NODES + 1)), show(total);
}

// All its registers are live across its accesses and its stack is at the default limit, so probes need more stack.
extern "C" __global__ __launch_bounds__(1024) void no_register_free(volatile int *cells, int rounds) {
  volatile int frame[250];
  int live[56], sum = 0;
  frame[rounds] = 1;
#pragma unroll
  for (int at = 0; at < 56; ++at) live[at] = cells[at] + at;
#pragma unroll 1
  for (int round = 0; round < rounds; ++round) {
#pragma unroll
    for (int at = 0; at < 56; ++at) live[at] += live[(at + 1) % 56] ^ cells[live[at] & 63];
  }
#pragma unroll
  for (int at = 0; at < 56; ++at) sum += live[at];
  cells[64] = sum + frame[rounds];
}

// Takes memory in ever smaller pieces until about `left` bytes are free, or none if that is 0.
void fill(size_t left) {
  size_t free, all;
  void *memory;
  for (size_t piece = 1ull << 34; piece >= 2 << 20;) {
    CHECK(cudaMemGetInfo(&free, &all));
    if (left && free < piece + left || cudaMalloc(&memory, piece)) piece /= 2;
  }
  cudaGetLastError();
}

void full_gpu(size_t left, size_t taken_later) {
  int *cells = zeros(65);
  void *later;
  for (int round = 0; round < 2; ++round) {
    if (round) fill(left);
    no_register_free<<<1, 1024>>>(cells, 2 + round);
    show(cells, 65);
  }
  CHECK(cudaMalloc(&later, taken_later));
}

// The kernel's first launch comes when the program has taken nearly all that it was told of.
void sized_by_what_is_free() {
  int *cells = zeros(65);
  size_t free, all;
  void *later;
  // Loading the code takes memory too.
  cudaFuncAttributes attributes;
  CHECK(cudaFuncGetAttributes(&attributes, no_register_free));
  launch_work(cells, 1, 0), show(cells), fill(16 << 20);
  no_register_free<<<1, 1024>>>(cells, 2), show(cells, 65);
  CHECK(cudaMemGetInfo(&free, &all) || free < 4 << 20 || cudaMalloc(&later, 4 << 20));
  no_register_free<<<1, 1024>>>(cells, 3), show(cells, 65);
}

// With a pointer, these are the most parameters that a kernel can have. This module has no constants.
struct Cells {
  static constexpr int COUNT = 8189;
  int at[COUNT];
};

// Marks as often as the last cell says, and reads all of them.
extern "C" __global__ void sums_cells(int *total, const __grid_constant__ Cells cells) {
  mark(cells.at[Cells::COUNT - 1]);
  for (int index = threadIdx.x; index < Cells::COUNT; index += 32) atomicAdd(total, cells.at[index] * index);
}

void sum_cells(int *total, int times, cudaStream_t stream) {
  Cells cells;
  for (int index = 0; index < Cells::COUNT; ++index) cells.at[index] = index % 7;
  cells.at[Cells::COUNT - 1] = times;
  sums_cells<<<1, 32, 0, stream>>>(total, cells);
}

// Each stream has two threads.
void most_parameters_in_threads() {
  int *total = zeros();
  cudaStream_t streams[] = {0, new_stream(), new_stream()};
  std::vector<std::thread> threads;
  for (int index = 0; index < 6; ++index) {
    threads.emplace_back([=] {
      for (int times = 20 * index; times < 20 * index + 20; ++times) sum_cells(total, times, streams[index / 2]);
    });
  }
  for (auto &thread : threads) thread.join();
  for (int times = 0; times < 120; ++times) expect("sums_cells", times);
  puts("unordered"), show(total);
}

void most_parameters_in_graphs() {
  int *total = zeros();
  cudaStream_t streams[] = {new_stream(), new_stream()};
  cudaGraphExec_t execs[2];
  for (int index = 0; index < 2; ++index) {
    cudaGraph_t graph;
    CHECK(cudaStreamBeginCapture(streams[0], cudaStreamCaptureModeGlobal));
    for (int node = 1; node <= 3; ++node) sum_cells(total, 10 * index + node, streams[0]);
    CHECK(cudaStreamEndCapture(streams[0], &graph) || cudaGraphInstantiate(&execs[index], graph));
  }
  for (int round = 0; round < 10; ++round) {
    for (int index = 0; index < 2; ++index) {
      CHECK(cudaGraphLaunch(execs[index], streams[(index + round) % 2]));
      for (int node = 1; node <= 3; ++node) expect("sums_cells", 10 * index + node);
    }
    sum_cells(total, 100 + round, streams[0]), expect("sums_cells", 100 + round);
  }
  puts("unordered"), show(total);
}

void most_parameters_overrun() {
  int *total = zeros();
  sum_cells(total, 1, 0), sum_cells(total + 1, 1, 0), show(total);
}

extern "C" __global__ void traps(int) { __trap(); }
extern "C" __global__ void asserts(int zero) { assert(zero); }

// The program ends with 0 all the same.
void dies(void kernel(int)) {
  launch_work(zeros(), 1, 1);
  CHECK(cudaDeviceSynchronize());
  kernel<<<1, 1>>>(0);
  puts(cudaGetErrorName(cudaDeviceSynchronize()));
}

int main(int argc, char **argv) {
  return run({{"many_graphs", [] { live_graphs(200, 100); }},
              {"large_graph", [] { live_graphs(1, 10000); }},
              SCENARIO(recapturing),
              {"nothing_left", [] { full_gpu(0, 0); }},
              {"little_left", [] { full_gpu(100 << 20, 90 << 20); }},
              SCENARIO(sized_by_what_is_free),
              SCENARIO(most_parameters_in_threads),
              SCENARIO(most_parameters_in_graphs),
              SCENARIO(most_parameters_overrun),
              {"trap", [] { dies(traps); }},
              {"assert", [] { dies(asserts); }}},
             argc, argv);
}
