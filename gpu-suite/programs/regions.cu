// Faults for memcheck that only an access's pointer, NVTX's regions, the stack or the heap show. findings.py describes the marks.
#include <nvtx3/nvToolsExtMem.h>

#include "scenario.cuh"

#define T int(threadIdx.x)

__global__ void jumps(int *p, long at) { p[at + T] = 1; }  // out-of-bounds write: the device allocation of 400 bytes
__global__ void gathers(int *out, const int *p, const long *at) { out[T] = p[*at]; }  // out-of-bounds read: the device allocation of 400
__global__ void from_middle(int *p, long at) { p[at] = 2; }  // out-of-bounds write: the device allocation of 400 bytes
__global__ void after_region(int *p) { p[T] = 3; }  // out-of-bounds write: 0 bytes after the end of the tensor of 100 bytes
__global__ void after_resize(int *p) { p[T] = 4; }  // out-of-bounds write: the tensor of 40 bytes
__global__ void after_unregister(int *p) { p[T] = 5; }  // write after free: the tensor of 40 bytes
__global__ void after_reset(int *p) { p[T] = 6; }  // write after free: the tensor of 100 bytes
__global__ void before_end(int *out, const int *end) { *out = end[-1 - T]; }
__global__ void either(int *first, int *second) { (T % 2 ? first : second)[T] = 7; }
__global__ void through_table(int **table, long offset) { (*table)[offset] = 8; }

__global__ void on_stack(int *out, int at) {
  volatile int own[16];
  for (int index = 0; index < 16; ++index) own[(index + at) & 15] = index;
  *out = own[at];  // out-of-bounds read of local memory: the thread's stack
}

__global__ void after_block(int count, int at) {
  volatile int *block = (int *)malloc(4 * count);
  block[at] = 1;  // out-of-bounds write: just outside a block of the device heap
  free((void *)block);
}

__global__ void before_block(int *out, int at) {
  volatile int *block = new int[8];
  *out = 0 * block[at];  // out-of-bounds read: just outside a block of the device heap
  delete[] block;
}

__device__ int *kept;
__global__ void keep(bool frees) {
  kept = (int *)malloc(1000);
  if (frees) free(kept);
}
__global__ void use_kept() { kept[249] = 1; }  // write after free: in a freed block of the device heap
__global__ void free_kept() { free(kept); }

// Threads take over each other's blocks, of many sizes.
__global__ void churn() {
  for (int round = 0; round < 8; ++round) {
    int bytes = (T * 7 + round * 13 + blockIdx.x) % 90 + 1;
    volatile char *block = (char *)malloc(bytes);
    for (int at = 0; block && at < bytes; ++at) block[at] = at;
    free((void *)block);
  }
}

template <bool OK>
void all() {
  int *first = zeros(100), *second = zeros(100), *pool = zeros(1000);
  long distance = OK ? 0 : second - first, *at = (long *)zeros(2);
  CHECK(cudaMemcpy(at, &distance, sizeof distance, cudaMemcpyHostToDevice));
  jumps<<<1, 32>>>(first, distance);
  gathers<<<1, 32>>>(second, first, at);
  from_middle<<<1, 1>>>(first + 10, distance);
  before_end<<<1, 32>>>(second, first + 100);
  either<<<1, 32>>>(first, second);
  CHECK(cudaMemcpy(at, &second, sizeof second, cudaMemcpyHostToDevice));
  through_table<<<1, 1>>>((int **)at, 99);

  nvtxDomainHandle_t domain = nvtxDomainCreateA("pool");
  nvtxMemVirtualRangeDesc_t whole = {4000, pool}, regions[] = {{100, pool}, {100, pool + 25}}, smaller = {40, pool};
  nvtxMemHeapDesc_t heap = {NVTX_EXT_COMPATID_MEM, sizeof heap, 0, NVTX_MEM_HEAP_USAGE_TYPE_SUB_ALLOCATOR,
                            NVTX_MEM_TYPE_VIRTUAL_ADDRESS, sizeof whole, &whole};
  nvtxMemRegionsRegisterBatch_t made = {NVTX_EXT_COMPATID_MEM, sizeof made, NVTX_MEM_TYPE_VIRTUAL_ADDRESS,
                                        nvtxMemHeapRegister(domain, &heap), 2, sizeof *regions, regions};
  nvtxMemRegionsRegister(domain, &made);
  after_region<<<1, 25 + !OK>>>(pool);
  before_end<<<1, 25>>>(second, pool + 25);
  nvtxMemRegionsResizeBatch_t resized = {NVTX_EXT_COMPATID_MEM, sizeof resized, NVTX_MEM_TYPE_VIRTUAL_ADDRESS, 1, sizeof smaller, &smaller};
  nvtxMemRegionsResize(domain, &resized);
  after_resize<<<1, 10 + !OK>>>(pool);
  nvtxMemRegionRef_t reference = {pool};
  nvtxMemRegionsUnregisterBatch_t freed = {NVTX_EXT_COMPATID_MEM, sizeof freed, NVTX_MEM_REGION_REF_TYPE_POINTER, 1, sizeof reference, &reference};
  if (!OK) nvtxMemRegionsUnregister(domain, &freed);
  after_unregister<<<1, 1>>>(pool);
  if (!OK) nvtxMemHeapReset(domain, made.heap);
  after_reset<<<1, 1>>>(pool + 25);
  churn<<<16, 128>>>();
  after_block<<<1, 32>>>(5, 4 + !OK);
  before_block<<<1, 1>>>(first, OK ? 0 : -1);
  keep<<<1, 1>>>(!OK), use_kept<<<1, 1>>>();
  on_stack<<<1, 1>>>(first, OK ? 15 : -40);
  CHECK(cudaDeviceSynchronize());
  if (OK) show(pool, 1000);
}

// The driver ends the kernel.
void double_free() {
  keep<<<1, 1>>>(true), free_kept<<<1, 1>>>();
  cudaDeviceSynchronize();
}

int main(int argc, char **argv) { return run({{"planted", all<false>}, {"correct", all<true>}, SCENARIO(double_free)}, argc, argv); }
