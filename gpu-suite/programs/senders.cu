// Kernels for the channel's cases. Each store to shared memory stands for a record, and its value is the number of
// records that these threads have sent before. A scenario prints "expect COUNT" for each launch.
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "scenario.cuh"

// As many warps as 132 SMs hold at once.
constexpr int FULL_GRID = 1056, WARPS = 8;

template <int Place>
__device__ __forceinline__ void send(int count) {
  __shared__ int cells[32];
  unsigned address = __cvta_generic_to_shared(cells + threadIdx.x % 32);
  int number = 0;
#pragma unroll 1
  do {
    asm volatile("st.volatile.shared.u32 [%0], %1; // %2" ::"r"(address), "r"(number), "n"(Place));
  } while (++number != count);
}

extern "C" __global__ void together(int *total, int count) {
  send<0>(count);
  atomicAdd(total, 1);
}

// Four parts of each warp go their own ways, one of them a single lane.
extern "C" __global__ void apart(int *total, int count) {
  int lane = threadIdx.x % 32;
  if (lane == 5) send<1>(count);
  else if (lane % 2) send<2>(count + 1);
  else if (lane < 4) send<3>(count + 2);
  else send<4>(count + 3);
  atomicAdd(total, 1);
}

void expect_together(int blocks, int count) { printf("expect %lld\n", 1LL * blocks * WARPS * count); }

void launch(int *total, int blocks, int count, cudaStream_t stream = 0) {
  together<<<blocks, 32 * WARPS, 0, stream>>>(total, count);
}

void one(int blocks, int count) {
  int *total = zeros();
  launch(total, blocks, count);
  expect_together(blocks, count);
  show(total);
}

void hundred_million() { one(FULL_GRID, 11838); }
void million() { one(2 * FULL_GRID, 60); }
void few() { one(FULL_GRID, 4); }

void diverged() {
  int *total = zeros();
  apart<<<FULL_GRID, 32 * WARPS>>>(total, 50);
  expect_together(FULL_GRID, 4 * 50 + 6);
  show(total);
}

// cudaFree waits for the kernel, and meanwhile holds up every other call to the driver.
void freeing() {
  int *total = zeros();
  std::atomic<bool> is_done = false;
  std::thread other([&] {
    while (!is_done) {
      void *memory;
      CHECK(cudaMalloc(&memory, 64 << 20));
      CHECK(cudaFree(memory));
    }
  });
  cudaStream_t stream = new_stream();
  for (int round = 0; round < 5; ++round) {
    launch(total, FULL_GRID, 40, stream);
    expect_together(FULL_GRID, 40);
    CHECK(cudaStreamSynchronize(stream));
  }
  is_done = true;
  other.join();
  show(total);
}

void streams() {
  int *total = zeros();
  std::vector<cudaStream_t> all(8);
  for (cudaStream_t &stream : all) stream = new_stream();
  for (int number = 0; number < 400; ++number) {
    launch(total, 1 + number % 37, 1 + number % 101, all[number % all.size()]);
    expect_together(1 + number % 37, 1 + number % 101);
  }
  show(total);
}

void replayed() {
  int *total = zeros();
  cudaStream_t stream = new_stream();
  cudaGraph_t graph;
  cudaGraphExec_t exec;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  for (int node = 1; node <= 3; ++node) launch(total, 10 * node, 20 * node, stream);
  CHECK(cudaStreamEndCapture(stream, &graph));
  CHECK(cudaGraphInstantiate(&exec, graph));
  for (int replay = 0; replay < 30; ++replay) {
    CHECK(cudaGraphLaunch(exec, stream));
    for (int node = 1; node <= 3; ++node) expect_together(10 * node, 20 * node);
  }
  show(total);
}

// The first context ends while its kernel is still sending.
void reset() {
  launch(zeros(), FULL_GRID, 100);
  expect_together(FULL_GRID, 100);
  CHECK(cudaDeviceReset());
  few();
}

enum Then { RETURN, SPIN, TRAP, STRAY };

// Sends ten records and tells the host. It spins for at most half a minute.
extern "C" __global__ void ten(volatile int *flag, Then then) {
  send<5>(10);
  __threadfence_system();
  *flag = 1;
  if (then == TRAP) __trap();
  if (then == STRAY) *(volatile int *)0x1230 = 1;
  for (long long start = clock64(); then == SPIN && clock64() - start < 50'000'000'000;) {}
}

void send_ten(Then then) {
  volatile int *flag;
  CHECK(cudaMallocHost((void **)&flag, sizeof *flag));
  *flag = 0;
  ten<<<1, 32>>>(flag, then);
  while (then == SPIN && !*flag) {}
  if (then != SPIN) puts(cudaGetErrorName(cudaDeviceSynchronize()));
}

void hangs() {
  send_ten(SPIN);
  puts("sent");
  cudaDeviceSynchronize();
}

void traps() { send_ten(TRAP); }
void strays() { send_ten(STRAY); }
void traps_and_aborts() { traps(), abort(); }
void leaves() { send_ten(RETURN), _exit(3); }
void interrupted() { signal(SIGINT, SIG_DFL), send_ten(SPIN), raise(SIGINT); }
void terminated() { send_ten(SPIN), raise(SIGTERM); }
void handles() { signal(SIGTERM, [](int) { _exit(4); }), terminated(); }

// Every warp is in the middle of its records when one of them faults.
extern "C" __global__ void crowd(int count) {
  send<6>(count);
  if (blockIdx.x == 7 && threadIdx.x < 32) *(volatile int *)0x1230 = 1;
  send<7>(count);
}

void strays_in_a_crowd() {
  crowd<<<FULL_GRID, 32 * WARPS>>>(10);
  puts(cudaGetErrorName(cudaDeviceSynchronize()));
}

int main(int argc, char **argv) {
  return run({SCENARIO(hundred_million), SCENARIO(million), SCENARIO(few), SCENARIO(diverged), SCENARIO(freeing),
              SCENARIO(streams), SCENARIO(replayed), SCENARIO(reset), SCENARIO(hangs), SCENARIO(traps),
              SCENARIO(strays), SCENARIO(traps_and_aborts), SCENARIO(leaves), SCENARIO(interrupted),
              SCENARIO(terminated), SCENARIO(handles), SCENARIO(strays_in_a_crowd)},
             argc, argv);
}
