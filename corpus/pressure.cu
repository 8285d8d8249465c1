// Kernels that leave no register free.

template <int N>
__device__ void mix(float* data, int rounds) {
    float state[N];
#pragma unroll
    for (int i = 0; i < N; i++) state[i] = data[threadIdx.x + 128 * i];
#pragma unroll 1
    for (int round = 0; round < rounds; round++) {
#pragma unroll
        for (int i = 0; i < N; i++) state[i] = state[i] * state[(i + 7) % N] + state[(i + 101) % N];
    }
#pragma unroll
    for (int i = 0; i < N; i++) data[threadIdx.x + 128 * i] = state[i];
}

// All 255 registers, and spills.
extern "C" __global__ void __launch_bounds__(128, 1) spills(float* data, int rounds) {
    mix<300>(data, rounds);
}

// The 64 registers that a block of 1024 threads allows, and spills.
extern "C" __global__ void __launch_bounds__(1024, 1) bounded(float* data, int rounds) {
    mix<80>(data, rounds);
}
