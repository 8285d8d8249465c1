// The code that loads.cu loads, as a cubin and as a compressed fatbin. It renames the first kernel for each load.
struct alignas(16) Wide {
  int parts[8];
};

extern "C" __global__ void add_00000(int *total, int amount) { atomicAdd(total, amount); }

extern "C" __global__ void shaped(char first, double second, Wide third, short fourth, int *out) {
  __shared__ int cells[1000];
  cells[threadIdx.x] = first + second + third.parts[fourth];
  __syncthreads();
  *out = cells[fourth];
}
