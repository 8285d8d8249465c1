// Kernels with generated control flow. Each is launched in several phases, in which other branches are taken and
// diverge, so that the forms that were tuned to one phase meet paths that their profile lacks.
#include <unistd.h>

#include <utility>

#include "scenario.cuh"

constexpr int KERNELS = 20, BLOCKS = 6, THREADS = 72, LAUNCHES_IN_PHASE = 3;
// Out of 16, how many conditions differ between the lanes of a warp.
constexpr unsigned DIVERGENT[] = {0, 0, 3, 16, 1};

__host__ __device__ constexpr unsigned mix(unsigned a, unsigned b) {
  unsigned x = (a ^ b * 0x9e3779b9u) * 0x85ebca6bu;
  x = (x ^ x >> 13) * 0xc2b2ae35u;
  return x ^ x >> 16;
}

struct State {
  unsigned seed, divergent, value;
  volatile unsigned* cell;

  // The same for the whole grid, for each warp, or for each lane.
  __device__ unsigned random(unsigned place, unsigned turn) const {
    unsigned kind = mix(seed, place), thread = blockIdx.x * 128 + threadIdx.x;
    return mix(kind + turn, kind % 16 < divergent ? thread : kind & 16 ? thread / 32 : 0);
  }
};

enum Outcome { GoOn, Break, Continue, Return };

__device__ __noinline__ unsigned callee(unsigned x, bool again) { return again ? x / (x % 7 + 1) + __clz(x) : x + 1; }

template <unsigned ID, int DEPTH, bool IN_LOOP>
__device__ __forceinline__ Outcome statement(State& s, unsigned turn) {
  constexpr unsigned KIND = DEPTH == 0 ? mix(ID, 1) % 6 : 6 + mix(ID, 1) % 8, FIRST = mix(ID, 2), SECOND = mix(ID, 3);
  unsigned chance = s.random(ID, turn);
  if constexpr (KIND == 0) {
    if (chance % 8 == 0) return Return;
  } else if constexpr (KIND == 1 && IN_LOOP) {
    if (chance % 4 == 0) return chance & 4 ? Break : Continue;
  } else if constexpr (KIND == 2) {
    s.value = callee(s.value, chance & 1);
  } else if constexpr (KIND == 3) {
    s.value += __float_as_uint(3.0f / (chance % 8 ? 7.0f + turn : 1e-40f));
  } else if constexpr (KIND < 6) {
    *s.cell = s.value = mix(s.value, ID);
  } else if constexpr (KIND < 9) {
    if (Outcome outcome = statement<FIRST, DEPTH - 1, IN_LOOP>(s, turn)) return outcome;
    return statement<SECOND, DEPTH - 1, IN_LOOP>(s, turn);
  } else if constexpr (KIND == 9) {
    if (chance & 1) return statement<FIRST, DEPTH - 1, IN_LOOP>(s, turn);
  } else if constexpr (KIND == 10) {
    if (chance & 3 && s.random(SECOND, turn) & 1) return statement<FIRST, DEPTH - 1, IN_LOOP>(s, turn);
  } else if constexpr (KIND == 11) {
    if (chance & 1) return statement<FIRST, DEPTH - 1, IN_LOOP>(s, turn);
    return statement<SECOND, DEPTH - 1, IN_LOOP>(s, turn);
  } else {
#pragma unroll 1
    for (unsigned round = 0; round < chance % (KIND == 12 ? 3 : 9); round++) {
      Outcome outcome = statement<FIRST, DEPTH - 1, true>(s, 9 * turn + round);
      if (outcome == Return) return Return;
      if (outcome == Break) break;
    }
  }
  *s.cell = s.value += ID;
  return GoOn;
}

template <unsigned ID>
__global__ void generated(unsigned* out, unsigned seed, unsigned divergent) {
  State s{seed, divergent, threadIdx.x, out + blockIdx.x * THREADS + threadIdx.x};
  s.value += *s.cell;
  if (statement<mix(ID, 4), 4, false>(s, 0)) return;
  if (ID % 2) __syncthreads();
  if (ID % 3 == 1) __syncwarp();
  if (statement<mix(ID, 5), 3, false>(s, 0)) return;
  *s.cell = s.value;
}

template <unsigned... ID>
void launch_all(std::integer_sequence<unsigned, ID...>, unsigned* out, unsigned seed, unsigned divergent) {
  (generated<ID><<<BLOCKS, THREADS>>>(out, seed, divergent), ...);
}

int main() {
  unsigned *out, values[BLOCKS * THREADS], seed = 0, checksum = 0;
  CHECK(cudaMalloc(&out, sizeof values));
  CHECK(cudaMemset(out, 0, sizeof values));
  for (unsigned divergent : DIVERGENT) {
    seed++;
    for (int launch = 0; launch < LAUNCHES_IN_PHASE; launch++) {
      launch_all(std::make_integer_sequence<unsigned, KERNELS>(), out, seed, divergent);
      CHECK(cudaMemcpy(values, out, sizeof values, cudaMemcpyDeviceToHost));
      for (unsigned value : values) checksum = mix(checksum, value);
      // Kernels are tuned once their results have been read.
      usleep(20000);
    }
  }
  printf("checksum %08x\n", checksum);
}
