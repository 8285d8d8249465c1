// The first block of a cluster of two makes one bulk or tensor copy in each launch, as a line of standard input says:
//
//     WAY MAP_PLACE RECEIVERS BYTES TYPE RANK INTERLEAVE SIZE*5 STRIDE*4 TILE*5 STEP*5 CORNER*5
//
// trace_copies.py makes the lines. A line of JSON then gives the addresses, and how many bytes the GPU really moved.
#include <cooperative_groups.h>

#include <algorithm>
#include <cstdint>
#include <iostream>

#include "scenario.cuh"

constexpr int TILE_BYTES = 8192, DATA_BYTES = 1 << 20;
// What global and shared memory are filled with. Elements outside a tensor arrive as zeros.
constexpr uint8_t IN_GLOBAL = 0x11, IN_SHARED = 0xee;

#define LOAD "shared::cluster.global.mbarrier::complete_tx::bytes"
#define STORE "global.shared::cta.bulk_group"
// %0 is the tile, %1 the barrier, %2 the map, %3 the data, %4 the bytes, %5 the receivers, and %6 to %10 the corner.
// %11 and %12 are the other block's tile and barrier.
#define WAYS(WAY)                                                                                                  \
  WAY(bulk_load, "cp.async.bulk." LOAD " [%0], [%3], %4, [%1];")                                                   \
  WAY(bulk_multicast, "cp.async.bulk." LOAD ".multicast::cluster [%0], [%3], %4, [%1], %5;")                       \
  WAY(bulk_peer, "cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [%11], [%0], %4, [%12];") \
  WAY(bulk_store, "cp.async.bulk." STORE " [%3], [%0], %4;")                                                       \
  WAY(bulk_reduce, "cp.reduce.async.bulk." STORE ".add.u32 [%3], [%0], %4;")                                       \
  WAY(bulk_prefetch, "cp.async.bulk.prefetch.L2.global [%3], %4;")                                                 \
  WAY(load1, "cp.async.bulk.tensor.1d." LOAD " [%0], [%2, {%6}], [%1];")                                           \
  WAY(load2, "cp.async.bulk.tensor.2d." LOAD " [%0], [%2, {%6, %7}], [%1];")                                       \
  WAY(load3, "cp.async.bulk.tensor.3d." LOAD " [%0], [%2, {%6, %7, %8}], [%1];")                                   \
  WAY(load5, "cp.async.bulk.tensor.5d." LOAD " [%0], [%2, {%6, %7, %8, %9, %10}], [%1];")                          \
  WAY(multicast2, "cp.async.bulk.tensor.2d." LOAD ".multicast::cluster [%0], [%2, {%6, %7}], [%1], %5;")           \
  WAY(im2col4, "cp.async.bulk.tensor.4d.im2col." LOAD " [%0], [%2, {%6, %7, %8, %9}], [%1], {1, 2};")              \
  WAY(store2, "cp.async.bulk.tensor.2d." STORE " [%2, {%6, %7}], [%0];")                                           \
  WAY(store4, "cp.async.bulk.tensor.4d." STORE " [%2, {%6, %7, %8, %9}], [%0];")                                   \
  WAY(reduce3, "cp.reduce.async.bulk.tensor.3d." STORE ".add [%2, {%6, %7, %8}], [%0];")                           \
  WAY(prefetch3, "cp.async.bulk.prefetch.tensor.3d.L2.global [%2, {%6, %7, %8}];")

#define NAME(name, text) name,
#define ENTRY(name, text) {#name, name},
#define CASE(name, text)                                                                                           \
  if (job.way == name)                                                                                             \
    asm volatile(text ::"r"(to), "r"(at), "l"(map), "l"(data), "r"(job.bytes), "h"(job.receivers), "r"(c[0]),      \
                 "r"(c[1]), "r"(c[2]), "r"(c[3]), "r"(c[4]), "r"(peer(to)), "r"(peer(at)) : "memory");

enum Way { WAYS(NAME) };

struct Job {
  Way way;
  uint16_t receivers;  // A bit for each block whose shared memory is written.
  uint32_t bytes;
  int corner[5];
  const CUtensorMap *in_global;
  bool is_in_constant;
};

// Of one block: its addresses, whether its barrier got all its bytes, and the bytes that changed and that were data.
struct Outcome {
  uint32_t tile, barrier, is_complete, changed, from_global;
};

__constant__ CUtensorMap in_constant;

__device__ uint32_t peer(uint32_t address) {
  asm("mapa.shared::cluster.u32 %0, %0, 1;" : "+r"(address));
  return address;
}

// It gives up at last, so that a wrong number of bytes is a result and not a hang.
__device__ bool wait(uint32_t barrier) {
  uint32_t is_done = 0;
#pragma unroll 1
  for (int tries = 0; tries < 20000 && !is_done; ++tries, __nanosleep(2000)) {
    asm volatile("{ .reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }"
                 : "=r"(is_done) : "r"(barrier) : "memory");
  }
  return is_done;
}

extern "C" __global__ void __cluster_dims__(2, 1, 1)
    copy(const __grid_constant__ CUtensorMap in_parameter, Job job, uint8_t *data, Outcome *outcomes) {
  __shared__ __align__(1024) uint4 tile[TILE_BYTES / 16];
  __shared__ uint64_t barrier;
  uint32_t to = __cvta_generic_to_shared(tile), at = __cvta_generic_to_shared(&barrier), word = IN_SHARED * 0x01010101u;
  for (int i = threadIdx.x; i < TILE_BYTES / 16; i += 32) tile[i] = {word, word, word, word};
  if (threadIdx.x == 0) {
    uint32_t bytes = job.receivers >> blockIdx.x & 1 ? job.bytes : 0;
    asm volatile("mbarrier.init.shared.b64 [%0], 1; mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(at), "r"(bytes));
  }
  asm volatile("fence.proxy.async;" ::: "memory");
  cooperative_groups::this_cluster().sync();
  if (blockIdx.x == 0 && threadIdx.x == 0) {
    const CUtensorMap *map = job.in_global ? job.in_global : job.is_in_constant ? &in_constant : &in_parameter;
    const int *c = job.corner;
    WAYS(CASE)
    asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::: "memory");
  }
  __syncwarp();
  uint32_t is_complete = wait(at), changed = 0, from_global = 0;
  cooperative_groups::this_cluster().sync();
  for (int i = threadIdx.x; i < TILE_BYTES / 4; i += 32) {
    uint32_t found = ((volatile uint32_t *)tile)[i];
    changed += __popc(__vcmpne4(found, word)) / 8, from_global += __popc(__vcmpeq4(found, IN_GLOBAL * 0x01010101u)) / 8;
  }
  outcomes[blockIdx.x] = {to, at, is_complete, __reduce_add_sync(~0u, changed), __reduce_add_sync(~0u, from_global)};
}

template <class T, int N>
std::istream &operator>>(std::istream &in, T (&numbers)[N]) {
  for (T &number : numbers) in >> number;
  return in;
}

// Reads the middle of a line. Without a rank there is no map.
CUtensorMap read_map(void *data, bool is_im2col) {
  uint32_t type, rank, interleave, tile[5], steps[5];
  cuuint64_t sizes[5], strides[4];
  std::cin >> type >> rank >> interleave >> sizes >> strides >> tile >> steps;
  CUtensorMap map = {};
  const int padding[3] = {-1, -1, -1};
  if (is_im2col) {
    CHECK(DRIVER(cuTensorMapEncodeIm2col)(&map, CUtensorMapDataType(type), rank, data, sizes, strides, padding, padding,
                                          tile[0], tile[1], steps, CUtensorMapInterleave(interleave), {}, {}, {}));
  } else if (rank) {
    CHECK(DRIVER(cuTensorMapEncodeTiled)(&map, CUtensorMapDataType(type), rank, data, sizes, strides, tile, steps,
                                         CUtensorMapInterleave(interleave), {}, {}, {}));
  }
  return map;
}

int main() {
  setvbuf(stdout, nullptr, _IOLBF, 0);
  const std::map<std::string, Way> ways = {WAYS(ENTRY)};
  uint8_t *data = (uint8_t *)zeros(DATA_BYTES / sizeof(int));
  Outcome *outcomes = (Outcome *)zeros(2 * sizeof(Outcome) / sizeof(int)), blocks[2];
  std::vector<uint8_t> after(DATA_BYTES);
  Job job;
  for (std::string way, place; std::cin >> way >> place >> job.receivers >> job.bytes;) {
    job.way = ways.at(way);
    CUtensorMap map = read_map(data, job.way == im2col4);
    std::cin >> job.corner;
    job.in_global = place == "global" ? (CUtensorMap *)zeros(sizeof map / sizeof(int)) : nullptr;
    job.is_in_constant = place == "constant";
    if (job.in_global) CHECK(cudaMemcpy((void *)job.in_global, &map, sizeof map, cudaMemcpyHostToDevice));
    if (job.is_in_constant) CHECK(cudaMemcpyToSymbol(in_constant, &map, sizeof map));
    CHECK(cudaMemset(data, IN_GLOBAL, DATA_BYTES));
    copy<<<2, 32>>>(place == "parameter" ? map : CUtensorMap{}, job, data, outcomes);
    CHECK(cudaGetLastError());
    CHECK(cudaMemcpy(blocks, outcomes, sizeof blocks, cudaMemcpyDeviceToHost));
    CHECK(cudaMemcpy(after.data(), data, DATA_BYTES, cudaMemcpyDeviceToHost));
    printf(R"({"data": %zu, "stored": %td)", size_t(data), DATA_BYTES - std::count(after.begin(), after.end(), IN_GLOBAL));
#define FIELD(name) printf(R"(, "%s": [%u, %u])", #name, blocks[0].name, blocks[1].name)
    FIELD(tile), FIELD(barrier), FIELD(is_complete), FIELD(changed), FIELD(from_global), puts("}");
  }
}
