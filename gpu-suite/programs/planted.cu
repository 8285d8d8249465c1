// Three kernels, of which `planted` does as many fused multiply-adds in each thread as the argument says.
#include "scenario.cuh"

extern "C" __global__ void planted(float *out, float step, int rounds) {
  float value = threadIdx.x;
#pragma unroll 1
  for (int round = 0; round < rounds; ++round) value = fmaf(value, step, step);
  out[blockIdx.x * blockDim.x + threadIdx.x] = value;
}

extern "C" __global__ void halve(float *out) { out[blockIdx.x * blockDim.x + threadIdx.x] *= 0.5f; }

int main(int argc, char **argv) {
  float *out = (float *)zeros(64 * 256);
  planted<<<64, 256>>>(out, 0.5f, argc > 1 ? atoi(argv[1]) : 0);
  halve<<<64, 256>>>(out);
  int *total = zeros();
  launch_work(total, 64, 1000);
  show(total);
}
