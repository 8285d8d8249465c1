// Control flow that is hard to count. It is built as it is, with -rdc and with -G.
//
// Under divergence only the hardware knows how often a warp executes an instruction, so here
// "expect" counts threads.
#include <cassert>

#include "scenario.cuh"

constexpr int THREADS = 75, BLOCKS = 3, CELLS = THREADS * BLOCKS;

__device__ __noinline__ int fibonacci(int n) {
  mark(1);
  return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}
__device__ __noinline__ int twice(int x) { return x * 2; }
__device__ __noinline__ int square(int x) { return x * x; }
__device__ int (*functions[])(int) = {twice, square};

__device__ int id() { return blockIdx.x * blockDim.x + threadIdx.x; }

extern "C" {
__global__ void early_exits(int *out) {
  for (int step = 0; step < 40; ++step) {
    mark(1), out[id()] += step;
    if (id() % 37 == step) return;
  }
}
__global__ void jump_table(int *out) {
  int t = id(), value = 0;
  switch (t % 8) {
    case 0: value = t * 3, mark(1); break;
    case 1: value = __sinf(t) * 100; break;
    case 2: value = atomicAdd(out + t, 0), mark(3); break;
    case 3: value = 1000 / (t + 1); break;
    case 4: value = (t * 1e-310) / (out[t] + 1e-311); break;
    case 5: value = sqrtf(t); break;
    case 6: value = out[t] + 6; break;
  }
  out[t] = value;
}
__global__ void recursion(int *out) { out[id()] = fibonacci(id() % 7); }
__global__ void pointers(int *out) { out[id()] = functions[id() % 3 % 2](id()), mark(2); }
__global__ void collectives(int *out) {
  unsigned mask = __match_any_sync(__activemask(), id() % 3);
  int value = id();
  for (int round = 0; round <= id() % 3; ++round) mark(1), value += __shfl_sync(mask, value, __ffs(mask) - 1);
  out[id()] = value;
}
__global__ void asserts(int *out) { assert(out[id()] != -1), mark(id() % 2); }
// Every register is in use, and more values live on the stack.
__global__ void __launch_bounds__(128, 1) crowded(int *out, int rounds) {
  int values[280];
#pragma unroll
  for (int i = 0; i < 280; ++i) values[i] = out[(id() + i) % CELLS + CELLS] + i;
  for (int round = 0; round < rounds; ++round) {
#pragma unroll
    for (int i = 0; i < 280; ++i) {
      values[i] = values[i] * values[(i + 7) % 280] + round;
      if (i % 4 == 0) mark((id() + i) % 3);
    }
  }
#pragma unroll
  for (int value : values) out[id()] ^= value;
}
}

int calls(int n) { return n < 2 ? 1 : 1 + calls(n - 1) + calls(n - 2); }

template <typename... Arguments>
void check(const char *name, std::function<int(int)> marks, void (*kernel)(int *, Arguments...), Arguments... arguments) {
  int *out = zeros(2 * CELLS), sum = 0;
  for (int t = 0; t < CELLS; ++t) sum += marks(t);
  kernel<<<BLOCKS, THREADS>>>(out, arguments...), expect(name, sum), show(out, CELLS);
}

void control_flow() {
  puts("count threads");
  check("early_exits", [](int t) { return t % 37 + 1; }, early_exits);
  check("jump_table", [](int t) { return t % 8 == 0 ? 1 : t % 8 == 2 ? 3 : 0; }, jump_table);
  check("recursion", [](int t) { return calls(t % 7); }, recursion);
  check("pointers", [](int) { return 2; }, pointers);
  check("collectives", [](int t) { return t % 3 + 1; }, collectives);
  check("asserts", [](int t) { return t % 2; }, asserts);
  auto crowded_marks = [](int t) {
    int sum = 0;
    for (int i = 0; i < 280; i += 4) sum += (t + i) % 3;
    return 5 * sum;
  };
  check("crowded", crowded_marks, crowded, 5);
}

int main(int argc, char **argv) { return run({SCENARIO(control_flow)}, argc, argv); }
