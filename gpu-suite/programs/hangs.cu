// Kernels that never end unless `is_ok`, for hang_check. findings.py describes the marks.
#include <unistd.h>

#include "scenario.cuh"
#include "sync.cuh"

#define KERNEL(name) __global__ void name(volatile int *cells, bool is_ok)
#define T int(threadIdx.x)
constexpr int THREADS = 128;

KERNEL(missing_arrival) {
  __shared__ uint64_t full;
  if (T == 0) MBARRIER_INIT(&full, THREADS);
  __syncthreads();
  if (is_ok || blockIdx.x != 1 || T < 96) MBARRIER_ARRIVE(&full);
  MBARRIER_WAIT(&full, 0);  // deadlock: warps 0-3 of block (1,0,0);   not arrived, or arrived at another since: warp 3
}

KERNEL(wrong_parity) {
  __shared__ uint64_t full;
  if (T == 0) MBARRIER_INIT(&full, THREADS);
  __syncthreads();
  MBARRIER_ARRIVE(&full);
  MBARRIER_WAIT(&full, 0);
  MBARRIER_WAIT(&full, int(!is_ok));  // deadlock: at the mbarrier
}

KERNEL(too_many_bytes) {
  __shared__ alignas(128) int s[THREADS];
  __shared__ uint64_t full;
  if (T == 0) {
    MBARRIER_INIT(&full, 1);
    MBARRIER_EXPECT(&full, is_ok ? 256 : 512);
    BULK_LOAD(s, cells, 256, &full);
  }
  __syncthreads();
  MBARRIER_WAIT(&full, 0);  // deadlock: at the mbarrier
}

KERNEL(crossed_barriers) {
  if (T < 96) BARRIER_SYNC(1, THREADS);  // deadlock: at barrier 1
  cells[8] = 1;
  if (T >= 96) BARRIER_SYNC(is_ok ? 1 : 2, THREADS);
}

KERNEL(barrier_after_wait) {
  __shared__ uint64_t full;
  if (T == 0) MBARRIER_INIT(&full, 1);
  __syncthreads();
  if (is_ok && T == 0) MBARRIER_ARRIVE(&full);
  if (T / 32 == 2) MBARRIER_WAIT(&full, 0);
  __syncthreads();  // deadlock: not arrived: warp 2
  if (T == 0) cells[8] = 1;
}

KERNEL(flag_never_set) {
  while (!is_ok && cells[0] == 0) {}  // no progress: in the loop
}

KERNEL(lock_never_freed) {
  if (T == 0 && !is_ok) while (atomicCAS(const_cast<int *>(cells) + 1, 0, 1)) {}  // no progress: warp 0 of block
}

KERNEL(steps_over_its_end) {
  unsigned sum = 0;
  _Pragma("unroll 1") for (unsigned index = 0; index != 1000 + !is_ok; index += 2 + cells[0]) sum = sum * 3 + index;  // no progress
  cells[8] = sum;
}

KERNEL(never_converges) {
  float x = T + 1;
  _Pragma("unroll 1") while (x > (is_ok ? 0.5f : -1.0f)) x *= 0.5f;  // no progress: in the loop
  cells[8] = x;
}

KERNEL(others_wait_for_a_loop) {
  if (T == 32) while (!is_ok && cells[0] == 0) __nanosleep(100);  // no progress: not arrived: warp 1
  __syncthreads();
  cells[8] = 1;
}

KERNEL(brief) { cells[9] = T; }

// Its warps come and go for longer than the timeout.
__global__ void busy() {
  uint64_t start = clock64();
  while (clock64() - start < 20'000'000) __syncwarp();
}

// Each runs once as it should, since loading a kernel waits for those that run.
int *start(std::vector<void (*)(volatile int *, bool)> kernels, bool is_ok) {
  int *cells = zeros(THREADS);
  std::vector<cudaStream_t> streams;
  for (auto kernel : kernels) kernel<<<2, THREADS>>>(cells, true), streams.push_back(kernels.size() > 1 ? new_stream() : 0);
  show(cells);
  for (size_t index = 0; index < kernels.size(); ++index) kernels[index]<<<2, THREADS, 0, streams[index]>>>(cells, is_ok);
  puts("started");
  return cells;
}

int *start_all(bool is_ok) {
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 1);
  return start({missing_arrival, wrong_parity, too_many_bytes, crossed_barriers, barrier_after_wait, flag_never_set,
                lock_never_freed, steps_over_its_end, never_converges, others_wait_for_a_loop}, is_ok);
}

int *one() { return start({crossed_barriers}, false); }

int main(int argc, char **argv) {
  int host;
  return run({{"planted", [] { show(start_all(false)); }},
              {"correct", [] { int *cells = start_all(true); busy<<<200 * 132 * 2, 1024>>>(), show(cells); }},
              {"in_copy", [&] { cudaMemcpy(&host, one(), 4, cudaMemcpyDeviceToHost); }},
              {"in_free", [] { cudaFree(one()); }},
              {"in_launch", [] { int *cells = one(); brief<<<1, 1>>>(cells, true), show(cells); }},
              {"in_exit", [] { one(); }}},
             argc, argv);
}
