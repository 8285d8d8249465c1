// A divergent kernel whose path and values trace_paths.py and trace_registers.py work out. They find its steps by the
// numbers of their markers, and the instructions that the comments name by their opcodes.
#include <cstdint>

#include "scenario.cuh"

#define STEP(number) asm volatile("pmevent " #number ";")
// A loop is a block of its own, which no predicate can replace.
#define STEPS(number, times) _Pragma("unroll 1") for (uint32_t i = 0; i < (times); ++i) STEP(number)

__device__ __noinline__ uint32_t detour(uint32_t x, uint32_t times) {
  STEPS(4, times);
  return x + times;
}

extern "C" __global__ void paths(uint32_t *out, uint32_t seed, uint32_t one) {
  uint32_t t = threadIdx.x + blockIdx.x, picked;
  uint32_t reversed = __brev(t + seed);         // BREV
  uint32_t ones = __popc(blockIdx.x + seed);    // UPOPC
  asm volatile("{ .reg .pred p; setp.gt.f32 p, %1, 10.5; selp.u32 %0, %2, %3, p; }"
               : "=r"(picked) : "f"(float(t)), "r"(reversed), "r"(t));  // FSETP.GT.AND
  out += 2 * (blockIdx.x * blockDim.x + threadIdx.x);
  out[0] = (picked ^ ones) + reversed;
  STEP(1);
  if (t % 2) {
    STEPS(2, t % 4);
  } else {
    STEPS(3, one);
  }
  __syncwarp();
  if (t % 8 < 3) reversed = detour(reversed, t % 8);
  __syncwarp();
  out[1] = reversed;
  if (t % 5 == 0) return;
  STEPS(5, one);
}

int main() {
  int *out = zeros(2 * 2 * 80);
  paths<<<2, 80>>>((uint32_t *)out, 0x12345678, 1);
  show(out, 2 * 2 * 80);
  cudaFuncAttributes attributes;
  CHECK(cudaFuncGetAttributes(&attributes, paths));
  printf("registers %d\n", attributes.numRegs);
}
