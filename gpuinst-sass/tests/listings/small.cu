// The smallest kernels that have what no short kernel of the corpus has.

#include <cstdio>

__constant__ int weights[16];

extern "C" __global__ void read_constant(int* out) { *out = weights[threadIdx.x] + weights[3]; }

extern "C" __global__ void point_to_constant(const int** out) { *out = weights + threadIdx.x; }

extern "C" __global__ void branches(volatile int* out) {
#pragma unroll
    for (int i = 0; i < 9; i++) {
        if (threadIdx.x == i) return;
        *out = i;
    }
}

extern "C" __global__ void collective(unsigned* data) {
    if (threadIdx.x & 1) *data = __shfl_sync(*data, 1, threadIdx.x);
    else data[1] = __shfl_sync(*data, threadIdx.x, 0);
}

extern "C" __global__ void fill(int* out) { out[threadIdx.x] = 1; }

extern "C" __global__ void nothing() {}

__device__ __noinline__ int twice(int x) { return 2 * x; }
__device__ int (*function)(int) = twice;

extern "C" __global__ void call_pointer(int* out) { *out = function(3); }

extern "C" __global__ void exchange(int value) {
    extern __shared__ int cells[];
    if (value) cells[threadIdx.x] = value;
}

extern "C" __global__ void copy_in(const int* from) {
    extern __shared__ int cells[];
    cells[threadIdx.x] = from[threadIdx.x];
}

extern "C" __global__ void greet() { printf("hello"); }
