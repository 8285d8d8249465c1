// Kernels whose every access trace_accesses.py works out. After each launch a line of JSON says where its memory was.
#include <cooperative_groups.h>

#include <cstdint>

#include "scenario.cuh"

constexpr int SLOT = 512, DATA_BYTES = 1 << 16, SHARED_BYTES = 1 << 14;

// Where a block's memory starts in its space. The stores of these are the only ones that reach `notes`.
struct __align__(16) Note {
  uint32_t shared, local, peer, sum;
};

__constant__ uint16_t halves[32] = {1};
extern __shared__ __align__(128) char tile[];

__device__ uint32_t in_shared(const void *pointer) { return __cvta_generic_to_shared(pointer); }

// A load and then a store of each width. `address` is an expression in `n`, the access's number, and in `width`.
#define ACCESS(number, bytes, text, address)                                                            \
  {                                                                                                     \
    [[maybe_unused]] constexpr int n = number, width = bytes;                                           \
    asm volatile(text : "+r"(a), "+r"(b), "+r"(c), "+r"(d) : address : "memory");                       \
    sum += a ^ b ^ c ^ d;                                                                               \
  }
#define BOTH_WAYS(index, bytes, type, value, space, address)                                            \
  ACCESS(2 * index, bytes, "ld" space type " " value ", [%4];", address)                                \
  ACCESS(2 * index + 1, bytes, "st" space type " [%4], " value ";", address)
#define EACH_WIDTH(space, address)                                                                      \
  BOTH_WAYS(0, 1, ".u8", "%0", space, address)                                                          \
  BOTH_WAYS(1, 2, ".u16", "%0", space, address)                                                         \
  BOTH_WAYS(2, 4, ".u32", "%0", space, address)                                                         \
  BOTH_WAYS(3, 8, ".v2.u32", "{%0, %1}", space, address)                                                \
  BOTH_WAYS(4, 16, ".v4.u32", "{%0, %1, %2, %3}", space, address)

extern "C" {
__global__ void kinds(Note *notes, char *data, uint32_t one) {
  __align__(16) char stack[SLOT];
  uint32_t t = threadIdx.x, a = 0, b = 0, c = 0, d = 0, sum = 0;
  uint32_t shared = in_shared(tile), local = __cvta_generic_to_local(stack);
  char *anywhere = t % 3 == 0 ? data : t % 3 == 1 ? tile : stack;
  EACH_WIDTH(".global", "l"(data + n * SLOT + t * width))
  EACH_WIDTH(".shared", "r"(shared + n * SLOT + t * width))
  EACH_WIDTH(".local", "r"(local + (t + n * one) % 32 * width))
  EACH_WIDTH("", "l"(anywhere + (t + n * one) % 32 * width))

  ACCESS(10, 4, "atom.global.exch.b32 %0, [%4], %1;", "l"(data + n * SLOT + t * width))
  ACCESS(11, 4, "atom.global.cas.b32 %0, [%4], %1, %2;", "l"(data + n * SLOT + t * width))
  ACCESS(12, 8, "{ .reg .b64 v; mov.b64 v, {%0, %1}; red.global.add.u64 [%4], v; }", "l"(data + n * SLOT + t * width))
  ACCESS(13, 4, "atom.shared.add.u32 %0, [%4], %1;", "r"(shared + n * SLOT + t * width))
  ACCESS(14, 4, "atom.exch.b32 %0, [%4], %1;", "l"((t & one ? tile : data) + n * SLOT + t * width))

  ACCESS(15, 16, "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%4];", "r"(shared + n * SLOT + t * width))
  ACCESS(16, 16, "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];", "r"(shared + n * SLOT + t * width))
  ACCESS(17, 16, "stmatrix.sync.aligned.m8n8.x2.shared.b16 [%4], {%0, %1};", "r"(shared + n * SLOT + t * width))

  // The address is in a uniform register. Then only odd lanes load.
  ACCESS(18, 4, "ld.shared.u32 %0, [%4];", "r"(shared + n * SLOT))
  if (t & 1) ACCESS(19, 4, "ld.global.u32 %0, [%4];", "l"(data + n * SLOT + t * width))

  // All lanes copy; then every fourth reads nothing; then each reads so many bytes, and the rest is zeros.
  auto to = [&](int n) { return shared + n * SLOT + (31 - t) * 16; };
  auto from = [&](int n) { return data + n * SLOT + t * 16; };
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(to(20)), "l"(from(20)));
  asm volatile("{ .reg .pred p; setp.eq.u32 p, %2, 0; cp.async.ca.shared.global [%0], [%1], 8, p; }" ::"r"(to(21)),
               "l"(from(21)), "r"(t % 4));
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2; cp.async.wait_all;" ::"r"(to(22)), "l"(from(22)), "r"(t % 17));
  *notes = {shared, local, 0, sum + halves[31 - t]};
}

__global__ void add(Note *, char *data, uint32_t count) {
  float *x = (float *)data, *y = x + 1024, *sums = y + 1024;
  uint32_t i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) sums[i] = x[i] + y[i];
}

// In each round, a thread stores at a place that tells all its coordinates.
__global__ void grid(Note *, char *data, uint32_t rounds) {
  uint32_t place = threadIdx.x + 8 * threadIdx.y + 32 * threadIdx.z + 128 * blockIdx.x + 512 * blockIdx.y + 1024 * blockIdx.z;
#pragma unroll 1
  for (uint32_t round = 0; round < rounds; ++round) data[place + 2048 * round] = 1;
}

// Each block writes to its own shared memory, and reads that of the other.
__global__ void __cluster_dims__(2, 1, 1) cluster(Note *notes, char *, uint32_t one) {
  cooperative_groups::cluster_group both = cooperative_groups::this_cluster();
  uint32_t *words = (uint32_t *)tile, other = both.block_rank() ^ one, peer;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(peer) : "r"(in_shared(tile)), "r"(other));
  words[threadIdx.x] = one;
  both.sync();
  uint32_t sum = both.map_shared_rank(words, other)[31 - threadIdx.x];
  both.sync();
  notes[blockIdx.x] = {in_shared(tile), 0, peer, sum};
}
}

void launch(const char *name, void (*kernel)(Note *, char *, uint32_t), dim3 grid, dim3 block, uint32_t number) {
  char *data = (char *)zeros(DATA_BYTES / sizeof(int));
  Note *notes = (Note *)zeros(2 * sizeof(Note) / sizeof(int)), noted[2];
  kernel<<<grid, block, SHARED_BYTES>>>(notes, data, number);
  CHECK(cudaGetLastError());
  CHECK(cudaMemcpy(noted, notes, sizeof noted, cudaMemcpyDeviceToHost));
  printf(R"({"kernel": "%s", "data": %zu, "notes": %zu, "local": %u, "shared": [%u, %u], "peer": [%u, %u]})" "\n", name,
         size_t(data), size_t(notes), noted[0].local, noted[0].shared, noted[1].shared, noted[0].peer, noted[1].peer);
}

int main() {
  launch("kinds", kinds, 1, 32, 1);
  launch("add", add, 2, 64, 33);
  launch("grid", grid, dim3(3, 2, 2), dim3(5, 3, 4), 5);
  launch("cluster", cluster, 2, 32, 1);
}
