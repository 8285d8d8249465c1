// One warp makes one access in each launch, at the offsets that a line of standard input gives:
//
//     KERNEL BYTES LANES OFFSET*32
//
// LANES is the mask of those that take part. cases_memory.py makes the lines, and knows what they must cost.
// An argument gives more global memory, in MiB. A line of JSON says where that is, and where the block's shared memory is.
#include <cstdint>
#include <iostream>

#include "scenario.cuh"

constexpr int SHARED_BYTES = 8192, ROOM_TO_SHIFT = 256, MIB = 1 << 20;

struct Pattern {
  uint32_t bytes, lanes;
  uint64_t offsets[32];
};

// Nothing else here may touch global or shared memory.
#define BY_WIDTH(space, address)                                                                             \
  uint32_t a = 0, b = 0, c = 0, d = 0, bytes = pattern.lanes >> threadIdx.x & 1 ? pattern.bytes : 0;         \
  if (bytes == 1) asm volatile("ld.volatile" space ".u8 %0, [%1];" : "=r"(a) : address);                     \
  if (bytes == 4) asm volatile("ld.volatile" space ".u32 %0, [%1];" : "=r"(a) : address);                    \
  if (bytes == 8) asm volatile("ld.volatile" space ".v2.u32 {%0, %1}, [%2];" : "=r"(a), "=r"(b) : address);  \
  if (bytes == 16)                                                                                           \
    asm volatile("ld.volatile" space ".v4.u32 {%0, %1, %2, %3}, [%4];"                                       \
                 : "=r"(a), "=r"(b), "=r"(c), "=r"(d) : address);                                            \
  mark((a ^ b ^ c ^ d) == 0x5a5a5a5a)

#define KERNEL(name) extern "C" __global__ void name(const __grid_constant__ Pattern pattern, char *data)

extern __shared__ __align__(128) char tile[];

__device__ uint32_t in_tile(uint32_t offset) { return __cvta_generic_to_shared(tile + offset); }

KERNEL(global) { BY_WIDTH(".global", "l"(data + pattern.offsets[threadIdx.x])); }

KERNEL(shared) { BY_WIDTH(".shared", "r"(in_tile(pattern.offsets[threadIdx.x]))); }

KERNEL(store) {
  uint32_t at = in_tile(pattern.offsets[threadIdx.x]), word = threadIdx.x;
  switch (pattern.lanes >> threadIdx.x & 1 ? pattern.bytes : 0) {
    case 4: asm volatile("st.volatile.shared.u32 [%0], %1;" ::"r"(at), "r"(word)); break;
    case 8: asm volatile("st.volatile.shared.v2.u32 [%0], {%1, %1};" ::"r"(at), "r"(word)); break;
    case 16: asm volatile("st.volatile.shared.v4.u32 [%0], {%1, %1, %1, %1};" ::"r"(at), "r"(word)); break;
  }
}

// Odd lanes use shared memory.
KERNEL(generic) { BY_WIDTH("", "l"((threadIdx.x & 1 ? tile : data) + pattern.offsets[threadIdx.x])); }

// Two matrices, for which the first 16 lanes give the rows.
KERNEL(matrices) {
  uint32_t a, b;
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
               : "=r"(a), "=r"(b)
               : "r"(in_tile(pattern.offsets[threadIdx.x])));
  mark((a ^ b) == 0x5a5a5a5a);
}

// Every lane stores to shared memory, and those that take no part read nothing.
KERNEL(copy) {
  uint32_t offset = pattern.offsets[threadIdx.x];
  asm volatile("{ .reg .pred p; setp.eq.u32 p, %2, 0; cp.async.ca.shared.global [%0], [%1], 16, p; cp.async.wait_all; }"
               :
               : "r"(in_tile(offset)), "l"(data + offset), "r"(pattern.lanes >> threadIdx.x & 1));
}

// Bytes or words of both memories, each several times in one block. Some of the shifts change the cost, and some cannot.
template <class T>
__device__ void load_shifted(const char *in_global, const char *in_shared) {
  uint32_t sum = 0;
#pragma unroll
  for (int shift : {0, 1, 4, 5, 8, 32, 33}) {
    sum ^= ((const volatile T *)in_global)[shift] ^ ((const volatile T *)in_shared)[shift];
  }
  mark(sum == 0x5a);
}

KERNEL(shifted) {
  uint32_t offset = pattern.offsets[threadIdx.x], bytes = pattern.lanes >> threadIdx.x & 1 ? pattern.bytes : 0;
  if (bytes == 1) load_shifted<uint8_t>(data + offset, tile + offset);
  if (bytes == 4) load_shifted<uint32_t>(data + offset, tile + offset);
}

int main(int argc, char **argv) {
  const std::map<std::string, void (*)(Pattern, char *)> kernels = {
      {"global", global}, {"shared", shared}, {"store", store},
      {"generic", generic}, {"matrices", matrices}, {"copy", copy}, {"shifted", shifted}};
  char *data = (char *)zeros((argc > 1 ? atoi(argv[1]) : 1) * (MIB / sizeof(int)));
  int reserved;
  CHECK(cudaDeviceGetAttribute(&reserved, cudaDevAttrReservedSharedMemoryPerBlock, 0));
  printf(R"({"data": %zu, "shared": %d})" "\n", size_t(data), reserved);
  Pattern pattern;
  for (std::string name; std::cin >> name >> pattern.bytes >> pattern.lanes;) {
    for (uint64_t &offset : pattern.offsets) std::cin >> offset;
    kernels.at(name)<<<1, 32, SHARED_BYTES + ROOM_TO_SHIFT>>>(pattern, data);
  }
  show((int *)data);
}
