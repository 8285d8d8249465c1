// The probes of the self-test, in the form that gpuinst-build gives a tool's.

#define PROBE(result, name) extern "C" __device__ __noinline__ result gpuinst_probe_##name

__device__ __forceinline__ void add(size_t sum, size_t amount) {
  asm volatile("red.global.add.u64 [%0], %1;" ::"l"(sum), "l"(amount) : "memory");
}

// Both count threads.
PROBE(void, each)(size_t sum) { add(sum, 1); }

PROBE(void, leader)(size_t sum) {
  unsigned active = __activemask(), lower;
  asm("mov.u32 %0, %%lanemask_lt;" : "=r"(lower));
  if ((active & lower) == 0) add(sum, __popc(active));
}

PROBE(unsigned, same)(unsigned value) { return value; }

__device__ __noinline__ unsigned tripled(unsigned value) { return 3 * value; }

// It is called, has a callee and a stack, and splits the warp. It adds nothing unless it computes wrongly.
PROBE(void, busy)(size_t sum) {
  unsigned seed = threadIdx.x + blockIdx.x * gridDim.x, total = 0;
  volatile unsigned kept[4];
  for (unsigned step = 0; step < 4; step++) kept[step] = tripled(seed + step);
#pragma unroll 1
  for (unsigned step = 0; step < 2 + threadIdx.x % 2; step++) total += kept[step] - 3 * (seed + step);
  unsigned active = __activemask();
  if (total + __ballot_sync(active, true) != active) add(sum, 1ull << 40);
}
