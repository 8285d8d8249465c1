// The callees of calls_linked.cu, compiled apart from it.
#include "calls_far.cuh"

static __device__ void marks(int times) {
#pragma unroll 1
  for (int i = 0; i < times; ++i) asm volatile("pmevent 1;");
}

__device__ int Triangle::corners() const { return marks(3), 3; }
__device__ int Square::corners() const { return marks(4), 4; }
__device__ int twice(int x) { return marks(1), x * 2; }
__device__ int square(int x) { return marks(2), x * x; }
__device__ int plus_one(int x) { return marks(5), x + 1; }
__device__ double halve(double x) { return marks(6), x / 2; }

__device__ Step steps[2] = {twice, square};
