// Kernels in which a probe is hard to place. hard.cu launches them and knows their outputs, and
// xtask/tests/hard_places.rs checks that the compiler has really made what each is meant to hold.
#include <cooperative_groups.h>
#include <cuda_fp16.h>

#include "hard.cuh"

#define KERNEL(name, ...) extern "C" __global__ void __VA_ARGS__ name(const uint32_t *in, uint32_t *out, int rounds)

__device__ __forceinline__ uint32_t id() { return blockIdx.x * blockDim.x + threadIdx.x; }

KERNEL(global_loads) {
  out[id()] = eight_loads(id(), INPUT_WORDS, [&](uint32_t i) { return __ldcg(in + i); });
}

KERNEL(generic_loads) {
  __shared__ uint32_t never[1];
  const uint32_t *from = rounds ? in : never;
  out[id()] = eight_loads(id(), INPUT_WORDS, [&](uint32_t i) { return from[i]; });
}

KERNEL(local_loads) {
  uint32_t mine[LOCAL_WORDS];
  for (int i = 0; i < LOCAL_WORDS; ++i) mine[i] = id() * (i + 3);
  out[id()] = eight_loads(id(), LOCAL_WORDS, [&](uint32_t i) { return mine[i]; });
}

// Blocks have SHARED_WORDS threads.
KERNEL(shared_loads) {
  __shared__ uint32_t tile[SHARED_WORDS];
  tile[threadIdx.x] = in[threadIdx.x];
  __syncthreads();
  out[id()] = eight_loads(id(), SHARED_WORDS, [&](uint32_t i) { return tile[i]; });
}

// Blocks have 128 threads. Each copy is waited for while the later ones are still under way.
KERNEL(copies_in_flight) {
  __shared__ uint32_t tile[4][128];
  for (int k = 0; k < 4; ++k) {
    uint32_t to = __cvta_generic_to_shared(&tile[k][threadIdx.x]);
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4; cp.async.commit_group;"
                 ::"r"(to), "l"(in + scattered(id(), k, INPUT_WORDS)) : "memory");
  }
  uint32_t hash = steps(id(), rounds);
#define TAKE(k, later) asm volatile("cp.async.wait_group " #later ";" ::: "memory"); hash = hash * 31 + tile[k][threadIdx.x]
  TAKE(0, 3); TAKE(1, 2); TAKE(2, 1); TAKE(3, 0);
  out[id()] = hash;
}

#define FOUR(d, i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3])
#define PRODUCT(operands)                                                                            \
  asm volatile("wgmma.mma_async.sync.aligned.m64n32k16.f32.f16.f16 "                                 \
               "{%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15}, " operands ";"              \
               : FOUR(d, 0), FOUR(d, 4), FOUR(d, 8), FOUR(d, 12) : "l"(ones), "r"(a) : "memory")

// Blocks have 128 threads. The four threads that share a row give it one value, and all else is ones: so each
// product adds 16 times that value, or 16, to each sum whatever the layouts are.
KERNEL(products_in_flight) {
  __shared__ alignas(128) __half2 tile[8][128];
  for (int k = 0; k < 8; ++k) tile[k][threadIdx.x] = __float2half2_rn(1);
  asm volatile("fence.proxy.async;" ::: "memory");
  __syncthreads();
  uint64_t ones = (__cvta_generic_to_shared(tile) & 0x3ffff) >> 4 | 8ull << 16 | 16ull << 32;
  uint32_t a = 0x10001 * __half_as_ushort(__uint2half_rn(threadIdx.x / 4)), hash = id();
  float d[16];
  for (int i = 0; i < 16; ++i) d[i] = threadIdx.x + i;
#pragma unroll 1
  for (int round = 0; round < rounds; ++round) {
    asm volatile("wgmma.fence.sync.aligned;" : FOUR(d, 0), FOUR(d, 4), FOUR(d, 8), FOUR(d, 12)::"memory");
    PRODUCT("{%17,%17,%17,%17}, %16, 1, 1, 1, 0");
    PRODUCT("%16, %16, 1, 1, 1, 0, 0");
    PRODUCT("{%17,%17,%17,%17}, %16, 1, 1, 1, 0");
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
    hash = mix(hash) + ((volatile const uint32_t *)in)[id()];
    asm volatile("wgmma.wait_group.sync.aligned 0;" : FOUR(d, 0), FOUR(d, 4), FOUR(d, 8), FOUR(d, 12)::"memory");
  }
  for (int i = 0; i < 16; ++i) hash = hash * 31 + uint32_t(d[i]);
  out[id()] = hash;
}

// Odd and even lanes meet in shuffles and votes that stand in different arms of a branch.
KERNEL(collectives_apart) {
  uint32_t x = in[id()];
  if (id() & 1) {
    x = steps(x, rounds + 1);
    x += __shfl_xor_sync(~0u, x, 1);
    x = steps(x ^ __ballot_sync(~0u, id() % 3 == 0), rounds);
  } else {
    x = steps(~x, rounds);
    x -= __shfl_xor_sync(~0u, x, 1);
    x = steps(x + __ballot_sync(~0u, id() % 3 == 0), rounds + 2);
  }
  out[id()] = x;
}

KERNEL(all_registers, __launch_bounds__(128, 1)) { out[id()] = churn<256>(in, id(), rounds); }

KERNEL(full_block, __launch_bounds__(1024, 1)) { out[id()] = churn<64>(in, id(), rounds); }

// One warp group gives up all the registers it can, and the other two take them.
KERNEL(traded_registers, __launch_bounds__(384, 1)) {
  if (threadIdx.x < 128) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 24;" ::: "memory");
    out[id()] = churn<16>(in, id(), rounds);
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 240;" ::: "memory");
    out[id()] = churn<230>(in, id(), rounds);
  }
}

// Two blocks take all the registers of an SM. With one more register the grid would not fit.
KERNEL(largest_grid, __launch_bounds__(1024, 2)) {
  auto grid = cooperative_groups::this_grid();
  out[id()] = churn<28>(in, id(), rounds);
  grid.sync();
  uint32_t opposite = __ldcg(out + grid.size() - 1 - id());
  grid.sync();
  out[id()] = opposite;
}

KERNEL(callees) { out[id()] = nested(in[id()], in[id() + 1]) * id() + gcd(id(), 12); }

// Goes on until nine tenths of CUDA's 1,024 bytes of stack are in use, and gives back `value`.
__device__ __noinline__ uint32_t descend(size_t top, uint32_t value) {
  volatile uint32_t kept = value;
  size_t here = __cvta_generic_to_local(const_cast<uint32_t *>(&kept));
  if (top && top - here > 900) return kept;
  return descend(top ? top : here, ~value) == ~kept ? kept : 0;
}

KERNEL(full_stack) { out[id()] = descend(0, in[id()]); }

KERNEL(recursion) { out[id()] = tree(id() % 6, in[id()]); }
