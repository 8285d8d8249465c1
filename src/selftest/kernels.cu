// The kernels of the self-test. `kernels.rs` works out what each thread must store, and how often it passes a marker.

// One marker stands where the whole warp is, and the other anywhere. No compiler moves or repeats them.
#define TOGETHER asm volatile("pmevent 0;" ::: "memory")
#define APART asm volatile("pmevent 1;" ::: "memory")

// The numbers are for the bounds of fast paths.
#define KERNEL(name) \
  extern "C" __global__ void name(unsigned* out, unsigned rounds, float single, unsigned halves, unsigned bfloats)
#define ROUNDS _Pragma("unroll 1") for (unsigned round = 0; round < rounds; round++)

extern "C" __device__ int printf(const char*, ...);
extern __shared__ unsigned cells[];

__device__ unsigned thread() { return blockIdx.x * blockDim.x + threadIdx.x; }

// Warps split, meet again, and exit in parts.
KERNEL(branches) {
  unsigned value = thread(), lane = threadIdx.x % 32;
  volatile unsigned* cell = out + thread();
  ROUNDS {
    __syncwarp();
    TOGETHER;
    if (lane & 1) {
      APART;
      *cell = value = value * 3 + round;
    } else {
      value ^= round * blockIdx.x;
    }
#pragma unroll 1
    for (unsigned step = 0; step < lane % 4; step++) {
      APART;
      value += value >> 3;
    }
  }
#pragma unroll
  for (unsigned step = 0; step < 10; step++) {
    *cell = value += step;
    if (lane == 3 * step) return;
    APART;
  }
}

template <int Length>
__device__ unsigned squared(unsigned value, unsigned rounds) {
  ROUNDS {
    TOGETHER;
#pragma unroll
    for (int step = 0; step < Length; step++) asm volatile("mad.lo.u32 %0, %0, %0, %1;" : "+r"(value) : "r"(thread()));
  }
  return value;
}

// Added code takes the first loop past 4 KiB, which the second is past already.
KERNEL(long_loops) { out[thread()] = squared<300>(squared<248>(1, rounds), rounds); }

KERNEL(accesses) {
  cells[threadIdx.x] = thread();
  __syncthreads();
  TOGETHER;
  out[thread()] = cells[threadIdx.x ^ 1];
}

__device__ __noinline__ unsigned fibonacci(unsigned n) {
  APART;
  return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

KERNEL(calls) {
  unsigned value = fibonacci(threadIdx.x % 5);
  if (thread() < 3) printf("");
  APART;
  out[thread()] = value + (0x12345678ull * thread() << 8) / (rounds + threadIdx.x);
}

__device__ __noinline__ unsigned stirred(unsigned value, unsigned round) {
  APART;
  return value * value + round;
}

// It is given the conventions of a hand-written kernel before it runs.
KERNEL(subroutines) {
  unsigned value = thread();
  ROUNDS {
    TOGETHER;
    value = stirred(value, round);
  }
  out[thread()] = stirred(value, 7);
}

#if __CUDA_ARCH__ >= 800
KERNEL(copies) {
  unsigned value = thread(), to = __cvta_generic_to_shared(cells + threadIdx.x);
  ROUNDS {
    cells[threadIdx.x] = 0;
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(to), "l"(out + thread()) : "memory");
    asm volatile("cp.async.wait_all;" ::: "memory");
    __syncthreads();
    TOGETHER;
    value += cells[threadIdx.x ^ 1];
    __syncthreads();
  }
  out[thread()] = value;
}
#endif

// Each product of two matrices of ones adds 8.
KERNEL(matrices) {
  float sum[4] = {0, 1, 2, 3};
  double chain = thread();
  ROUNDS {
    TOGETHER;
#pragma unroll
    for (int step = 0; step < 4; step++) {
      asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%4}, {%4}, {%0,%1,%2,%3};"
                   : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
                   : "r"(0x3c003c00));
    }
    chain = chain * 2 + 1;
  }
  out[thread()] = unsigned(sum[0] + sum[1] + sum[2] + sum[3]) + unsigned(chain);
}

#if __CUDA_ARCH__ / 100 == 10
// `bar.sync`, between the fences that order tensor memory with it.
__device__ void meet() {
  asm volatile("tcgen05.fence::before_thread_sync; bar.sync 0; tcgen05.fence::after_thread_sync;" ::: "memory");
}

// 32 columns of tensor memory. Each of the block's four warps has 32 of their lanes.
struct Columns {
  unsigned start, own;

  __device__ Columns() {
    if (threadIdx.x < 32) {
      unsigned to = __cvta_generic_to_shared(cells);
      asm volatile("tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%0], 32;" ::"r"(to) : "memory");
      asm volatile("tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned;");
    }
    meet();
    start = cells[0], own = start + (threadIdx.x / 32 * 32 << 16);
  }

  __device__ ~Columns() {
    meet();
    if (threadIdx.x < 32) asm volatile("tcgen05.dealloc.cta_group::1.sync.aligned.b32 %0, 32;" ::"r"(start));
  }

  __device__ unsigned first() const {
    unsigned value;
    asm volatile("tcgen05.ld.sync.aligned.32x32b.x1.b32 {%0}, [%1]; tcgen05.wait::ld.sync.aligned;" : "=r"(value) : "r"(own));
    return value;
  }
};

KERNEL(tensor_memory) {
  Columns columns;
  unsigned value = thread();
  ROUNDS {
    TOGETHER;
    asm volatile("tcgen05.st.sync.aligned.32x32b.x1.b32 [%0], {%1}; tcgen05.wait::st.sync.aligned;" ::"r"(columns.own), "r"(value + 1));
    value = columns.first();
  }
  out[thread()] = value;
}

// Each product of 128 by 16 ones and 16 by 16 of them adds 16, however the tiles are laid out.
KERNEL(tensor_products) {
  __shared__ __align__(128) unsigned ones[128 * 16 / 2];
  __shared__ unsigned long long barrier;
  unsigned value = thread(), done = __cvta_generic_to_shared(&barrier);
  for (unsigned at = threadIdx.x; at < sizeof ones / 4; at += 128) ones[at] = 0x3c003c00;
  if (threadIdx.x == 0) asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(done) : "memory");
  asm volatile("fence.proxy.async;" ::: "memory");
  Columns columns;
  // In units of 16 bytes: the address, and the steps between tiles of 8 by 8 along K and across it. Then the version.
  unsigned long long tiles = __cvta_generic_to_shared(ones) >> 4 & 0x3fff | 8 << 16 | 16ull << 32 | 1ull << 46;
  // Sums in fp32 of products in fp16, N in units of 8, and M in units of 16.
  unsigned shape = 1 << 4 | 2 << 17 | 8 << 24;
  ROUNDS {
    TOGETHER;
    if (threadIdx.x == 0) {
      asm volatile("{ .reg .pred keep; setp.ne.u32 keep, %3, 0; tcgen05.mma.cta_group::1.kind::f16 [%0], %1, %1, %2, keep; }"
                   ::"r"(columns.start), "l"(tiles), "r"(shape), "r"(round) : "memory");
      asm volatile("tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [%0];" ::"r"(done) : "memory");
    }
    for (unsigned has_ended = 0; !has_ended;) {
      asm volatile("{ .reg .pred ended; mbarrier.try_wait.parity.shared::cta.b64 ended, [%1], %2; selp.u32 %0, 1, 0, ended; }"
                   : "=r"(has_ended) : "r"(done), "r"(round % 2) : "memory");
    }
    meet();
    value += unsigned(__uint_as_float(columns.first()));
    meet();
  }
  out[thread()] = value;
}
#endif
