// Calls through pointers that an earlier kernel has stored, to objects on the device's heap. "expect" counts threads.
#include "scenario.cuh"

constexpr int THREADS = 60;

struct Shape {
  __device__ virtual int corners() const = 0;
};
struct Triangle : Shape {
  __device__ int corners() const override { return mark(3), 3; }
};
struct Square : Shape {
  __device__ int corners() const override { return mark(4), 4; }
};

__device__ __noinline__ int twice(int x) { return mark(1), x * 2; }
__device__ __noinline__ int square(int x) { return mark(2), x * x; }

__device__ Shape *shapes[THREADS];
__device__ int (*functions[THREADS])(int);

extern "C" __global__ void store(int *out) {
  int t = threadIdx.x;
  shapes[t] = t % 2 ? (Shape *)new Triangle : new Square;
  functions[t] = t % 3 ? twice : square;
  out[t] = t;
}

extern "C" __global__ void use(int *out) {
  int t = threadIdx.x;
  out[t] = functions[t](out[t]) + shapes[t]->corners();
}

void stored_pointers() {
  puts("count threads");
  int *out = zeros(THREADS);
  store<<<1, THREADS>>>(out), expect("store", 0);
  use<<<1, THREADS>>>(out), expect("use", THREADS / 2 * (3 + 4) + THREADS / 3 * (1 + 1 + 2));
  show(out, THREADS);
}

int main(int argc, char **argv) { return run({SCENARIO(stored_pointers)}, argc, argv); }
