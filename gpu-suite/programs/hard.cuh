// What the kernels of hard_places.cu compute, in a form that the host can compute too.
#pragma once
#include <cstdint>

#define BOTH __host__ __device__ __forceinline__
// The host compiler does not know nvcc's pragmas.
#ifdef __CUDA_ARCH__
#define PRAGMA(words) _Pragma(#words)
#else
#define PRAGMA(words)
#endif

// The input, whose word i is mix(i). It is larger than the L2 cache.
constexpr uint32_t INPUT_WORDS = 1 << 25;
constexpr int ROUNDS = 2;
constexpr int LOCAL_WORDS = 32, SHARED_WORDS = 1024;

BOTH uint32_t mix(uint32_t x) {
  x = (x ^ (x >> 16)) * 0x7feb352du;
  x = (x ^ (x >> 15)) * 0x846ca68bu;
  return x ^ (x >> 16);
}

// The place of a thread's load with the number k, among `words`.
BOTH uint32_t scattered(uint32_t id, uint32_t k, uint32_t words) { return (id * 0x9e3779b1u + k * 0x85ebca6bu >> 5) % words; }

// Eight loads, none of which waits for another. The last to be asked for is the first to be needed.
#pragma nv_exec_check_disable
template <typename Load>
BOTH uint32_t eight_loads(uint32_t id, uint32_t words, Load load) {
  uint32_t values[8], hash = 0;
  for (int k = 0; k < 8; ++k) values[k] = load(scattered(id, k, words));
  for (int k = 7; k >= 0; --k) hash = (hash ^ values[k]) * 31;
  return hash;
}

// Keeps N values live.
template <int N>
BOTH uint32_t churn(const uint32_t *in, uint32_t id, int rounds) {
  uint32_t state[N], hash = 0;
  PRAGMA(unroll) for (int i = 0; i < N; ++i) state[i] = (in + id)[128 * i];
  PRAGMA(unroll 1) for (int round = 0; round < rounds; ++round) {
    PRAGMA(unroll) for (int i = 0; i < N; ++i) state[i] = state[i] * state[(i + 7) % N] + state[(i + 11) % N];
  }
  PRAGMA(unroll) for (int i = 0; i < N; ++i) hash = hash * 31 + state[i];
  return hash;
}

BOTH uint32_t steps(uint32_t x, int count) {
  PRAGMA(unroll 1) for (int i = 0; i < count; ++i) x = x * 5 + 1;
  return x;
}

__host__ __device__ __noinline__ inline uint32_t gcd(uint32_t a, uint32_t b) {
  while (b) {
    uint32_t rest = a % b;
    a = b, b = rest;
  }
  return a;
}

__host__ __device__ __noinline__ inline uint32_t nested(uint32_t a, uint32_t b) {
  return gcd(a % 1000, 360) + (a & 1 ? gcd(b % 100, 84) : (uint64_t(a) << 32) / (b | 1)) + a;
}

__host__ __device__ __noinline__ inline uint32_t tree(uint32_t depth, uint32_t x) {
  return depth < 2 ? x : (tree(depth - 1, x + 1) ^ x) * 3 ^ tree(depth - 2, x * 7);
}
