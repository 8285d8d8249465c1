// Control flow: loops, jump tables, calls, recursion, function pointers and the driver's own functions.
// cubin control: -lineinfo -jtd 50
// cubin control_debug: -G
// cubin control_linked: -lineinfo -rdc=true -jtd 50

#include <cassert>
#include <cstdio>

__device__ int calls;
__constant__ float weights[16];

extern "C" __global__ void saxpy(int n, float a, const float* x, float* y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a * x[i] + y[i];
}

extern "C" __global__ void no_parameters() { atomicAdd(&calls, 1); }

extern "C" __global__ void collatz(const unsigned* start, unsigned* steps) {
    unsigned count = 0;
    for (unsigned long long n = start[threadIdx.x]; n > 1; count++) n = n & 1 ? 3 * n + 1 : n / 2;
    steps[threadIdx.x] = count;
}

__device__ __forceinline__ float step(int code, float x) {
    switch (code) {
        case 0: return x + weights[code];
        case 1: return __sinf(x);
        case 2: return x * x - 3;
        case 3: return __expf(x);
        case 4: return 1 / x;
        case 5: return sqrtf(x);
        case 6: return floorf(x) * weights[int(x) & 15];
        case 7: return __log2f(x);
        case 8: return fabsf(x) + 8;
        case 9: return __cosf(x);
        default: return x;
    }
}

extern "C" __global__ void jump_table(const int* program, int length, float* values) {
    float x = values[threadIdx.x];
    for (int i = 0; i < length; i++) x = step(program[i + threadIdx.x], x);
    values[threadIdx.x] = x;
}

extern "C" __global__ void uniform_jump_table(int code, float* values) {
    values[threadIdx.x] = step(code, values[threadIdx.x]);
}

__device__ __noinline__ int gcd(int a, int b) {
    while (b) {
        int rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

__device__ __noinline__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

extern "C" __global__ void callee(int* values) {
    int x = values[threadIdx.x];
    values[threadIdx.x] = gcd(x, 360) + (x & 1 ? gcd(x + 1, 77) : 0);
}

extern "C" __global__ void recursion(int* values) { values[threadIdx.x] = fibonacci(values[threadIdx.x]); }

__device__ __noinline__ int twice(int x) { return 2 * x; }
__device__ __noinline__ int square(int x) { return x * x; }
__device__ int (*functions[3])(int) = {twice, square, fibonacci};

extern "C" __global__ void function_pointer(int* values) {
    values[threadIdx.x] = functions[threadIdx.x % 3](values[threadIdx.x]);
}

extern "C" __global__ void driver_calls(int* values, int n) {
    assert(n > 0);
    int* block = static_cast<int*>(malloc(n * sizeof(int)));
    if (!block) __trap();
    for (int i = 0; i < n; i++) block[i] = values[i];
    printf("%d: %d %f\n", threadIdx.x, block[values[0]], 0.5 * n);
    free(block);
    if (n == 12345) __brkpt();
}

extern "C" __global__ void local_array(const int* order, int* out) {
    int table[64];
    for (int i = 0; i < 64; i++) table[order[i] & 63] = i;
    for (int i = 0; i < 64; i++) {
        if (table[i] < 0) break;
        if (table[i] == threadIdx.x) continue;
        for (int j = 0; j < table[i]; j++) {
            if (order[j] == i) return;
            out[j] += table[order[j] & 63];
        }
    }
}
