// Races and divergent barriers for racecheck. Each kernel has its bug unless `OK`, and findings.py describes the marks.
#include <cooperative_groups.h>
#include <cuda_fp16.h>

#include <cuda/atomic>

#include "scenario.cuh"
#include "sync.cuh"

#define KERNEL(name) \
  template <bool OK> \
  __global__ void name(int *out, const int *in)

constexpr int THREADS = 128;
#define T int(threadIdx.x)

KERNEL(reversal) {
  __shared__ int s[THREADS];
  s[T] = in[T];
  if (OK) __syncthreads();
  out[T] = s[THREADS - 1 - T];  // read-write race: races with the write at
}

KERNEL(reduction) {
  __shared__ volatile int s[THREADS];
  s[T] = in[T];
  __syncthreads();
  for (int n = THREADS / 2; n; n /= 2) {
    if (T < n) s[T] += s[T + n];  // read-write race
    if (OK) __syncthreads();
  }
  if (T == 0) *out = s[0];
}

KERNEL(reused_tile) {
  __shared__ int s[THREADS];
  int sum = 0;
#pragma unroll 1
  for (int round = 0; round < 4; ++round) {
    s[T] = in[round * THREADS + T];
    __syncthreads();
    sum += s[(T + 32) % THREADS];  // read-write race
    if (OK) __syncthreads();
  }
  out[T] = sum;
}

KERNEL(scan_in_place) {
  __shared__ int s[THREADS];
  s[T] = in[T];
  __syncthreads();
  int own = s[T];
  int before = s[(T + 64) % THREADS];  // read-write race
  if (OK) __syncthreads();
  s[T] = own + before;
  __syncthreads();
  out[T] = s[T ^ 1];
}

KERNEL(two_writers) {
  __shared__ int winner;
  if (T == 0 || !OK && T == 64) winner = in[T];  // write-write race
  __syncthreads();
  out[T] = winner;
}

KERNEL(histogram) {
  __shared__ int bins[8];
  if (T < 8) bins[T] = 0;  // write-write race: atomic
  if (OK) __syncthreads();
  atomicAdd(bins + in[T] % 8, 2);  // or here
  __syncthreads();
  out[T] = bins[T % 8];
}

KERNEL(float_atomics) {
  __shared__ float sum;
  if (T == 0) sum = 0;
  __syncthreads();
  atomicAdd(&sum, float(in[T]));
  if (OK) __syncthreads();
  out[T] = sum;  // read-write race: atomic
}

KERNEL(within_warp) {
  __shared__ volatile int s[THREADS];
  s[T] = in[T];
  if (OK) __syncwarp();
  out[T] = s[T ^ 1];  // read-write race
}

KERNEL(warp_barrier_only) {
  __shared__ int s[THREADS];
  s[T] = in[T];
  OK ? __syncthreads() : __syncwarp();
  out[T] = s[T ^ 32];  // read-write race
}

KERNEL(fence_only) {
  __shared__ int s[THREADS];
  s[T] = in[T];
  OK ? __syncthreads() : __threadfence_block();
  out[T] = s[T ^ 64];  // read-write race
}

KERNEL(halves) {
  __shared__ __half s[THREADS];
  s[T] = __int2half_rn(in[T]);
  if (OK) __syncthreads();
  out[T] = __half2int_rn(s[T ^ 96]);  // read-write race
}

KERNEL(vectors) {
  extern __shared__ int4 wide[];
  reinterpret_cast<int *>(wide)[T] = in[T];
  if (OK) __syncthreads();
  int4 v = wide[31 - T % 32];  // read-write race
  out[T] = v.x + v.y + v.z + v.w;
}

// One test serves the three loads, of which only the middle one races.
KERNEL(strided) {
  __shared__ int s[3 * THREADS];
  s[T] = s[2 * THREADS + T] = in[T];
  __syncthreads();
  s[THREADS + T] = in[T] + 1;
  if (OK) __syncthreads();
  int *column = s + (T ^ 32), sum = column[2 * THREADS];
  sum += column[THREADS];  // read-write race
  out[T] = sum * column[0];
}

__device__ __noinline__ int through(const volatile int *p) { return *p; }  // read-write race

KERNEL(generic) {
  __shared__ int s[THREADS];
  s[T] = through(in + T);
  if (OK) __syncthreads();
  out[T] = through(s + (T ^ 32));
}

// Warps 0 and 1 meet at a barrier of their own.
KERNEL(named_barrier) {
  __shared__ int s[32];
  if (T < 32) {
    s[T] = in[T];
    BARRIER_ARRIVE(1, 64);
  } else if (T < 64) {
    BARRIER_SYNC(1, 64);
  }
  if (T / 32 == (OK ? 1 : 2)) out[T] = s[T % 32];  // read-write race
}

KERNEL(mbarrier) {
  __shared__ int s[THREADS];
  __shared__ uint64_t full;
  if (T == 0) MBARRIER_INIT(&full, THREADS);
  __syncthreads();
  s[T] = in[T];
  MBARRIER_ARRIVE(&full);
  if (OK) MBARRIER_WAIT(&full, 0);
  out[T] = s[T ^ 32];  // read-write race
}

KERNEL(copy_not_awaited) {
  __shared__ int s[2][THREADS];
  for (int stage = 0; stage < 2; ++stage) {
    COPY_ASYNC(&s[stage][T], in + T);
    COPY_COMMIT();
  }
  COPY_WAIT(1);
  __syncthreads();
  out[T] = s[OK ? 0 : 1][T ^ 32];  // read-write race: asynchronous copy
  COPY_WAIT(0);
}

KERNEL(copy_of_another_warp) {
  __shared__ int s[THREADS];
  __shared__ uint64_t full;
  if (T == 0) MBARRIER_INIT(&full, THREADS);
  __syncthreads();
  COPY_ASYNC(s + T, in + T);
  COPY_ARRIVE(&full);
  if (OK) MBARRIER_WAIT(&full, 0);
  else asm volatile("cp.async.wait_all;" ::: "memory");
  out[T] = s[T ^ 32];  // read-write race: asynchronous copy
}

KERNEL(bulk_not_awaited) {
  __shared__ alignas(128) int s[THREADS];
  __shared__ uint64_t full;
  if (T == 0) {
    MBARRIER_INIT(&full, 1);
    MBARRIER_EXPECT(&full, 4 * THREADS);
    BULK_LOAD(s, in, 4 * THREADS, &full);
  }
  __syncthreads();
  if (OK) MBARRIER_WAIT(&full, 0);
  out[T] = s[T];  // read-write race: bulk copy
  MBARRIER_WAIT(&full, 0);
}

// Warp 0 fills a tile again and again, and must wait until the others have read it.
KERNEL(bulk_pipeline) {
  __shared__ alignas(128) int s[THREADS];
  __shared__ uint64_t full, empty;
  if (T == 0) {
    MBARRIER_INIT(&full, 1);
    MBARRIER_INIT(&empty, THREADS - 32);
  }
  __syncthreads();
  int sum = 0;
#pragma unroll 1
  for (int round = 0; round < 4; ++round) {
    if (T == 0) {
      if (round > 0) MBARRIER_WAIT(&empty, (round - 1) % 2);
      MBARRIER_EXPECT(&full, 4 * THREADS);
      BULK_LOAD(s, in + round * THREADS, 4 * THREADS, &full);
    } else if (T >= 32) {
      MBARRIER_WAIT(&full, round % 2);
      if (!OK) MBARRIER_ARRIVE(&empty);
      sum += s[T];  // read-write race: bulk copy
      if (OK) MBARRIER_ARRIVE(&empty);
    }
  }
  out[T] = sum;
}

KERNEL(skipped_barrier) {
  if (OK || T < in[64]) __syncthreads();  // divergent barrier: has gone past it
  out[T] = 1;
}

KERNEL(two_barriers) {
  if (OK || T < in[64]) {
    out[T] = 1;
    __syncthreads();  // divergent barrier: waits at another
    out[T + THREADS] = in[T];
  } else {
    atomicAdd(out + T, 2);
    __syncthreads();  // or here
    atomicMax(out, T);
  }
}

KERNEL(skipped_shuffle) {
  int value = in[T];
  if (T % 32 < in[16]) value = __shfl_xor_sync(OK ? 0xffff : ~0u, value, 1) / in[T + 1];  // divergent warp collective
  out[T] = value;
}

// What follows has no bug.
KERNEL(allowed) {
  namespace cg = cooperative_groups;
  __shared__ int same, lock, guarded, ready, message, s[THREADS];
  __shared__ char bytes[THREADS];
  same = 7, bytes[T] = T;
  if (T == 0) lock = guarded = ready = 0;
  __syncthreads();
  if (T % 32 == 0) {
    while (atomicCAS(&lock, 0, 1)) {}
    __threadfence_block();
    guarded += T;
    __threadfence_block();
    atomicExch(&lock, 0);
  }
  cuda::atomic_ref<int, cuda::thread_scope_block> flag(ready);
  if (T == 1) message = in[5], flag.store(1, cuda::memory_order_release);
  if (T == 65) {
    while (!flag.load(cuda::memory_order_acquire)) {}
    out[THREADS] = message;
  }
  auto tile = cg::tiled_partition<8>(cg::this_thread_block());
  s[T] = in[T];
  tile.sync();
  int neighbour = s[T ^ 7];
  if (T >= in[96]) return;
  __syncthreads();
  out[T] = same + guarded + bytes[T ^ 1] + neighbour;
}

template <bool OK>
void all() {
  int *out = zeros(2 * THREADS), *in = zeros(4 * THREADS);
  std::vector<int> counting(4 * THREADS);
  for (int index = 0; index < 4 * THREADS; ++index) counting[index] = index;
  CHECK(cudaMemcpy(in, counting.data(), 16 * THREADS, cudaMemcpyHostToDevice));
  for (auto kernel : {reversal<OK>, reduction<OK>, reused_tile<OK>, scan_in_place<OK>, two_writers<OK>, histogram<OK>,
                      float_atomics<OK>, within_warp<OK>, warp_barrier_only<OK>, fence_only<OK>, halves<OK>, vectors<OK>,
                      strided<OK>, generic<OK>, named_barrier<OK>, mbarrier<OK>, copy_not_awaited<OK>, copy_of_another_warp<OK>,
                      bulk_not_awaited<OK>, bulk_pipeline<OK>, skipped_barrier<OK>, two_barriers<OK>,
                      skipped_shuffle<OK>, allowed<OK>}) {
    kernel<<<1, THREADS, 4 * THREADS>>>(out, in);
    if (OK) show(out, 2 * THREADS);
  }
  CHECK(cudaDeviceSynchronize());
}

// More blocks than the launch's table has entries, and blocks that take all the shared memory of an SM.
void crowded() {
  int *out = zeros(THREADS), *in = zeros(THREADS);
  CHECK(cudaFuncSetAttribute(vectors<true>, cudaFuncAttributeMaxDynamicSharedMemorySize, 227 << 10));
  for (int kibibytes : {1, 6, 9, 40, 227}) vectors<true><<<40000 / kibibytes, THREADS, kibibytes << 10>>>(out, in);
  show(out, THREADS);
}

int main(int argc, char **argv) { return run({{"planted", all<false>}, {"correct", all<true>}, SCENARIO(crowded)}, argc, argv); }
