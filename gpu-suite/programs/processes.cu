// Threads, contexts, kernels that wait, and the ways in which a process ends.
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cuda/barrier>
#include <thread>

#include "scenario.cuh"

extern "C" {
__global__ void waits(volatile int *flag) {
  mark(1);
  while (!*flag) __nanosleep(1000);
}
__global__ void signals(volatile int *flag) { mark(2), *flag = 1; }
__global__ void traps() { __trap(); }
// One warp hands values to the other, and each spins on an mbarrier meanwhile.
__global__ void hands_over(int *total, int rounds) {
#pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ cuda::barrier<cuda::thread_scope_block> turn;
  __shared__ int values[32];
  if (threadIdx.x == 0) init(&turn, 64);
  __syncthreads();
  for (int round = 0; round < rounds; ++round) {
    if (threadIdx.x < 32) mark(2), values[threadIdx.x] = round * threadIdx.x, __nanosleep(round * 50);
    turn.arrive_and_wait(), __syncwarp();
    if (threadIdx.x >= 32) mark(3), atomicAdd(total, values[63 - threadIdx.x]);
    turn.arrive_and_wait(), __syncwarp();
  }
}
}

void threads_and_short_lived_streams() {
  int *total = zeros();
  puts("unordered");
  std::vector<std::thread> threads;
  for (int thread = 0; thread < 8; ++thread)
    threads.emplace_back([=] {
      for (int round = 0; round < 25; ++round) {
        cudaStream_t own = new_stream(), streams[] = {own, own, 0, cudaStreamPerThread};
        for (int i = 0; i < 40; ++i) expect_work(total, 1 + i * i, thread + 1, streams[i % 4]);
        CHECK(cudaStreamDestroy(own));
      }
    });
  for (std::thread &thread : threads) thread.join();
  show(total);
}

void producer_and_consumer() {
  int *total = zeros();
  for (int i = 0; i < 3; ++i) hands_over<<<4, 64>>>(total, 100), expect("hands_over", 4 * 100 * (2 + 3));
  show(total);
}

int *host_flag() {
  int *flag;
  CHECK(cudaMallocHost(&flag, sizeof *flag));
  *flag = 0;
  return flag;
}

void kernel_waits_for_the_host() {
  int *total = zeros(), *flag = host_flag();
  expect_work(total, 1, 1);
  waits<<<1, 32, 0, new_stream()>>>(flag), expect("waits", 1);
  cudaStream_t other = new_stream();
  for (int i = 0; i < 100000; ++i) launch_work(total, 1, 0, other), expect("work", 0);
  *(volatile int *)flag = 1, show(total);
}

// The later kernel is loaded beforehand, as CUDA requires. Its instrumented form cannot be.
void kernel_waits_for_a_later_kernel() {
  int *total = zeros(), *flag = host_flag();
  cudaStream_t first = new_stream(), second = new_stream();
  CUfunction function;
  CHECK(cudaGetFuncBySymbol(&function, (void *)signals));
  CHECK(DRIVER(cuFuncLoad)(function));
  waits<<<1, 32, 0, first>>>(flag), expect("waits", 1);
  usleep(20000);
  signals<<<1, 32, 0, second>>>(flag), puts("skipped while a kernel runs"), show(total);
  signals<<<1, 32, 0, second>>>(flag), expect("signals", 2), show(total);
}

void device_reset() {
  for (int round = 1; round <= 3; ++round) {
    int *total = zeros();
    expect_work(total, 2, round), show(total), expect_work(total, 3, round);
    CHECK(cudaDeviceReset());
  }
}

void several_contexts() {
  CHECK(DRIVER(cuInit)(0));
  CUcontext contexts[2];
  int *totals[2];
  for (int i = 0; i < 2; ++i) {
    CHECK(DRIVER(cuCtxCreate)(&contexts[i], nullptr, 0, 0));
    totals[i] = zeros();
  }
  for (int i = 0; i < 6; ++i) {
    CHECK(DRIVER(cuCtxSetCurrent)(contexts[i % 2]));
    expect_work(totals[i % 2], 1, i), show(totals[i % 2]);
  }
  for (CUcontext context : contexts) CHECK(DRIVER(cuCtxDestroy)(context));
}

// Eight threads create, use and destroy contexts of their own, all at the same moments.
void contexts_from_threads() {
  CHECK(DRIVER(cuInit)(0));
  puts("unordered");
  static pthread_barrier_t barrier;
  pthread_barrier_init(&barrier, nullptr, 8);
  std::vector<std::thread> threads;
  for (int times = 1; times <= 8; ++times)
    threads.emplace_back([=] {
      CUcontext context;
      pthread_barrier_wait(&barrier);
      CHECK(DRIVER(cuCtxCreate)(&context, nullptr, 0, 0));
      pthread_barrier_wait(&barrier);
      int *total = zeros();
      expect_work(total, 1, times), show(total);
      pthread_barrier_wait(&barrier);
      CHECK(DRIVER(cuCtxDestroy)(context));
    });
  for (std::thread &thread : threads) thread.join();
}

void exit_without_waiting() {
  int *total = zeros();
  for (int i = 0; i < 50; ++i) expect_work(total, 1000, 2000);
  exit(3);
}

void exit_while_a_kernel_runs() {
  expect_work(zeros(), 1, 1);
  waits<<<1, 32, 0, new_stream()>>>(host_flag()), puts("lost still running");
}

// Each child starts at another moment of the way from a launch to its result.
void forked_child_exits() {
  int *total = zeros(), status;
  for (int i = 0; i < 20; ++i) {
    expect_work(total, 1, 1), usleep(250 * i);
    if (fork() == 0) exit(0);
    wait(&status), printf("status %d\n", status);
  }
  expect_work(total, 1, 2), show(total);
}

void rejected_launch() {
  int *total = zeros();
  work<<<1, 64, 1 << 20>>>(total, 1), printf("error %d\n", cudaGetLastError()), puts("skipped rejected");
  expect_work(total, 1, 1), show(total);
}

void kernel_traps() {
  int *total = zeros();
  expect_work(total, 1, 1), show(total), usleep(500000);
  traps<<<1, 32>>>(), puts("lost context failed");
  printf("error %d\n", cudaDeviceSynchronize());
}

// 1,056 warps mark 4,200,000 times each, which passes 2^32 in all.
void beyond_32_bits_in_a_launch() {
  int *total = zeros();
  expect_work(total, 528, 4200000), show(total);
}

// The 32 threads of one warp pass 2^32 between them.
void beyond_32_bits_in_a_warp() {
  int *total = zeros();
  puts("count threads");
  work<<<1, 32>>>(total, 135000000), expect("work", 32LL * 135000000), show(total);
}

int main(int argc, char **argv) {
  return run({SCENARIO(threads_and_short_lived_streams), SCENARIO(kernel_waits_for_the_host),
              SCENARIO(kernel_waits_for_a_later_kernel), SCENARIO(device_reset), SCENARIO(several_contexts),
              SCENARIO(exit_without_waiting), SCENARIO(exit_while_a_kernel_runs), SCENARIO(forked_child_exits),
              SCENARIO(rejected_launch), SCENARIO(kernel_traps), SCENARIO(beyond_32_bits_in_a_launch),
              SCENARIO(beyond_32_bits_in_a_warp), SCENARIO(contexts_from_threads), SCENARIO(producer_and_consumer)},
             argc, argv);
}
