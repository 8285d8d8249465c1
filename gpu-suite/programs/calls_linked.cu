// Calls into another file, built with -rdc: direct, virtual and through tables. "expect" counts threads.
#include "calls_far.cuh"
#include "scenario.cuh"

constexpr int THREADS = 60;

__constant__ Step fixed_steps[2] = {plus_one, twice};
__device__ Shape *shapes[THREADS];
__device__ Step chosen[THREADS];
__device__ double (*late)(double);

extern "C" {
__global__ void direct(int *out) { out[threadIdx.x] = twice(threadIdx.x); }
__global__ void tables(int *out) { out[threadIdx.x] = steps[threadIdx.x % 3 > 0](fixed_steps[threadIdx.x % 2](threadIdx.x)); }
__global__ void store(int *out) {
  int t = threadIdx.x;
  shapes[t] = t % 2 ? (Shape *)new Triangle : new Square;
  chosen[t] = t % 3 ? twice : square;
  out[t] = chosen[t] == steps[0];
}
__global__ void use(int *out) {
  int t = threadIdx.x;
  out[t] = chosen[t](out[t]) + (t < 50 ? shapes[t]->corners() : 0) + (chosen[t] == square);
}
__global__ void store_late() { late = halve; }
__global__ void use_late(int *out) { out[threadIdx.x] = late(threadIdx.x), mark(1); }
}

void through_tables() {
  puts("count threads"), puts("whole");
  int *out = zeros(THREADS);
  direct<<<1, THREADS>>>(out), expect("direct", THREADS), show(out, THREADS);
  tables<<<1, THREADS>>>(out), expect("tables", THREADS / 2 * (5 + 1) + THREADS / 3 * (1 + 2 + 2)), show(out, THREADS);
}

// The table no longer says which function is which when the first kernel runs.
void table_changed_by_the_host() {
  puts("count threads"), puts("whole");
  Step host[2];
  CHECK(cudaMemcpyFromSymbol(host, steps, sizeof host));
  std::swap(host[0], host[1]);
  CHECK(cudaMemcpyToSymbol(steps, host, sizeof host));
  int *out = zeros(THREADS);
  tables<<<1, THREADS>>>(out), expect("tables", THREADS / 2 * (5 + 1) + THREADS / 3 * (2 + 1 + 1)), show(out, THREADS);
}

void stored_pointers() {
  puts("count threads"), puts("partial such as printf or malloc");
  int *out = zeros(THREADS);
  store<<<1, THREADS>>>(out), expect("store", 0), show(out, THREADS);
  use<<<1, THREADS>>>(out), expect("use", 25 * (3 + 4) + THREADS / 3 * (1 + 1 + 2)), show(out, THREADS);
}

// No variable starts out with this function's address.
void address_only_in_code() {
  puts("count threads");
  int *out = zeros(THREADS);
  store_late<<<1, 1>>>(), puts("skipped takes the address");
  use_late<<<1, THREADS>>>(out), expect("use_late", THREADS), puts("partial through pointers"), show(out, THREADS);
}

int main(int argc, char **argv) {
  return run({SCENARIO(through_tables), SCENARIO(table_changed_by_the_host), SCENARIO(stored_pointers), SCENARIO(address_only_in_code)},
             argc, argv);
}
