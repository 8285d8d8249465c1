// Planted faults for memcheck, and correct code that comes close to them.
//
// For each fault a scenario prints "planted LINE|THREAD|TIMES|KIND|WORDS": its line, the first thread of block 0 that
// makes it or "any", how often it happens or 0 if it ends the kernel, and words that its details must hold.
#include <cooperative_groups.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <utility>

#include "scenario.cuh"

#define KERNEL(name)                    \
  constexpr int name##_line = __LINE__; \
  extern "C" __global__ void name

__device__ int variable[25];
__device__ char small[3][5];
__device__ short first_of_two, second_of_two;
__constant__ int weights[8] = {1, 2, 3, 4, 5, 6, 7, 8};
extern __shared__ int dynamic[];

KERNEL(writes)(int *p, int from) { p[from + int(threadIdx.x)] = 1; }
KERNEL(reads)(const int *p, int from, int *out) { *out = p[from + int(threadIdx.x)]; }
KERNEL(reads_wide)(const int4 *p, int at, int *out) { int4 v = p[at]; *out = v.x + v.y + v.z + v.w; }
KERNEL(adds)(int *p, int from) { atomicAdd(p + from + threadIdx.x, 1); }
KERNEL(advances)(int *p) { p[++*p] = 1; }
KERNEL(doubles)(int *p) { p[threadIdx.x] *= 2; }
KERNEL(adds_up)(int *sum, const int *first, const int *second, int at) { *sum = first[at] + second[0]; }
KERNEL(to_variable)(int at) { variable[at] = 1; }
KERNEL(to_static)(int at, int *out) { __shared__ int s[64]; s[at + int(threadIdx.x)] = 1; __syncthreads(); *out = s[at % 2 + 1]; }
KERNEL(from_dynamic)(int at, int *out) { *out = *(volatile int *)((char *)dynamic + at); }
KERNEL(unrolled)(const int *p, int *out) { int sum = 0; _Pragma("unroll") for (int i = 0; i < 8; ++i) sum += p[threadIdx.x + 32 * i]; *out = sum; }
constexpr int through_line = __LINE__; __device__ __noinline__ void through(int *p) { *(volatile int *)p = 1; }

extern "C" __global__ void generic(int *p, int at, bool is_shared) {
  int own[4];
  through(own + at % 4);
  through((is_shared ? dynamic : p) + at);
}

__device__ uint32_t shared_address(const void *p) { return __cvta_generic_to_shared(p); }
#define COPY_ASYNC(from, bytes) \
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;cp.async.wait_all;" ::"r"(shared_address(dynamic)), "l"(from), "r"(bytes))
#define COPY_BULK(to, bytes)                                                                                             \
  asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;cp.async.bulk.commit_group;" \
               "cp.async.bulk.wait_group 0;" ::"l"(to), "r"(shared_address(dynamic)), "r"(bytes))
#define COPY_TILE(map, row)                                                                                          \
  asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {0, %1}], [%2];cp.async.bulk.commit_group;" \
               "cp.async.bulk.wait_group 0;" ::"l"(&map), "r"(row), "r"(shared_address(dynamic)))
KERNEL(copies_tile)(const __grid_constant__ CUtensorMap map, int row) { COPY_TILE(map, row); }
KERNEL(copies)(const int *p, int bytes) { COPY_ASYNC(p, bytes); }
KERNEL(copies_bulk)(int *p, int bytes) { COPY_BULK(p, bytes); }

// The lanes must be together again after one of them has been reported.
KERNEL(one_lane)(int *p, int *masks) { p[threadIdx.x == 13 ? 100 : threadIdx.x] = 1; masks[threadIdx.x] = __activemask(); }
KERNEL(then_spins)(volatile int *p) { p[100] = 1; while (p[0] == 0) {} }

extern "C" __global__ void neighbours(const int *p, int *out) {
  constexpr int line = __LINE__;
  int sum = p[int(threadIdx.x) - 1];
  sum += p[threadIdx.x + 1];
  out[0] = sum, out[1] = line;
}

void plant(int line, const char *thread, int times, const char *kind, const char *words) {
  printf("planted %d|%s|%d|%s|%s\n", line, thread, times, kind, words);
}

void wait() { printf("ended with %s\n", cudaGetErrorName(cudaDeviceSynchronize())); }

// Frees the memory in the end, so that only the scenario `leak` has one.
struct Ints {
  int *p;
  explicit Ints(int count) : p(zeros(count)) {}
  ~Ints() { cudaFree(p); }
  operator int *() const { return p; }
};

// 100 ints, into which thread 7 of 8 writes as the 101st.
void overrun(int *p, const char *kind) {
  plant(writes_line, "7", 1, "out-of-bounds write", (std::string("0 bytes after the end of the ") + kind + " allocation of 400 bytes").c_str());
  writes<<<1, 8>>>(p, 93);
  wait();
}

// Pages of virtual memory, of which each is a map of its own.
struct Maps {
  static constexpr size_t PAGE = 2 << 20;
  CUdeviceptr start;
  int count;
  explicit Maps(int count) : count(count) {
    CHECK(cudaFree(0));
    CUmemAllocationProp properties = {CU_MEM_ALLOCATION_TYPE_PINNED, CU_MEM_HANDLE_TYPE_NONE, {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CHECK(DRIVER(cuMemAddressReserve)(&start, (count + 1) * PAGE, 0, 0, 0));
    for (int page = 0; page < count; ++page) {
      CUmemGenericAllocationHandle handle;
      CHECK(DRIVER(cuMemCreate)(&handle, PAGE, &properties, 0));
      CHECK(DRIVER(cuMemMap)(start + page * PAGE, PAGE, 0, handle, 0));
      CHECK(DRIVER(cuMemRelease)(handle));
    }
    CHECK(DRIVER(cuMemSetAccess)(start, count * PAGE, &access, 1));
  }
  void unmap() { DRIVER(cuMemUnmap)(start, std::exchange(count, 0) * PAGE); }
  ~Maps() { if (count) unmap(); }
};

void write_after() { overrun(Ints(100), "device"); }

void read_before() {
  Ints out(1), p(100);
  plant(reads_line, "0", 1, "out-of-bounds read", "4 bytes before the device allocation of 400 bytes");
  reads<<<1, 8>>>(p, -1, out);
  wait();
}

void straddle() {
  Ints p(10), out(1);
  plant(reads_wide_line, "0", 1, "out-of-bounds read", "32 bytes into the device allocation of 40 bytes");
  reads_wide<<<1, 1>>>((int4 *)p.p, 2, out);
  wait();
}

void atomic_after() {
  Ints p(100);
  plant(adds_line, "2", 1, "out-of-bounds atomic", "0 bytes after");
  adds<<<1, 3>>>(p, 98);
  wait();
}

// Without a guard band, the second allocation starts where the first ends.
void into_neighbour() {
  Ints p(128), next(128);
  plant(writes_line, "1", 1, "out-of-bounds write", "0 bytes after the end of the device allocation of 512 bytes");
  writes<<<1, 2>>>(p, 127);
  wait();
}

void after_large() {
  Ints p(3 << 20);
  plant(writes_line, "1", 1, "out-of-bounds write", "0 bytes after the end of the device allocation of 12,582,912 bytes");
  writes<<<1, 2>>>(p, (3 << 20) - 1);
  wait();
}

void after_free() {
  Ints out(1);
  int *p = zeros(100);
  reads<<<1, 1>>>(p, 3, out);
  CHECK(cudaFree(p));
  plant(reads_line, "0", 1, "read after free", "12 bytes into the device allocation of 400 bytes");
  reads<<<1, 1>>>(p, 3, out);
  wait();
}

// All three calls are made while the stream is still busy.
void after_async_free() {
  int *p, *keeps_the_pool;
  Ints total(1);
  for (int **it : {&keeps_the_pool, &p}) CHECK(cudaMallocAsync(it, 400, 0));
  writes<<<1, 1>>>(p, 0);
  launch_work(total, 1, 1000000);
  writes<<<1, 1>>>(p, 1);
  CHECK(cudaFreeAsync(p, 0));
  plant(writes_line, "0", 1, "write after free", "8 bytes into the pool allocation of 400 bytes");
  writes<<<1, 1>>>(p, 2);
  cudaFreeAsync(keeps_the_pool, 0);
  wait();
}

void after_pool() {
  int *p;
  CHECK(cudaMallocAsync(&p, 400, 0));
  overrun(p, "pool");
  cudaFreeAsync(p, 0);
}

void after_pinned() {
  int *p;
  CHECK(cudaMallocHost(&p, 400));
  overrun(p, "pinned host");
  cudaFreeHost(p);
}

void after_managed() {
  int *p;
  CHECK(cudaMallocManaged(&p, 400));
  overrun(p, "managed");
  cudaFree(p);
}

void after_pitched() {
  int *p;
  size_t pitch;
  CHECK(cudaMallocPitch(&p, &pitch, 400, 3));
  plant(writes_line, "0", 1, "out-of-bounds write", "0 bytes after the end of the pitched allocation");
  writes<<<1, 1>>>(p, 3 * pitch / 4);
  wait();
  cudaFree(p);
}

void after_map() {
  Maps maps(1);
  plant(writes_line, "1", 0, "out-of-bounds write", "0 bytes after the end of the mapped allocation");
  writes<<<1, 2>>>((int *)maps.start, Maps::PAGE / 4 - 1);
  wait();
}

void after_unmap() {
  Maps maps(1);
  maps.unmap();
  plant(writes_line, "0", 0, "write after free", "20 bytes into the mapped allocation");
  writes<<<1, 1>>>((int *)maps.start, 5);
  wait();
}

void after_variable() {
  plant(to_variable_line, "0", 1, "out-of-bounds write", "0 bytes after the end of the variable variable of 100 bytes");
  to_variable<<<1, 1>>>(25);
  wait();
}

void null_pointer() {
  plant(writes_line, "any", 0, "out-of-bounds write", "4 bytes at 0x");
  writes<<<500, 256>>>(nullptr, 0);
  wait();
}

void null_generic() {
  plant(through_line, "0", 0, "out-of-bounds write", "4 bytes at 0xc, through a null pointer");
  generic<<<1, 1>>>(nullptr, 3, false);
  wait();
}

// As PyTorch does, it ends without its exit handlers.
void wild_pointer() {
  Ints out(1);
  plant(reads_line, "0", 0, "out-of-bounds read", "4 bytes at 0x123456789000");
  reads<<<1, 1>>>((int *)0x123456789000, 0, out);
  wait();
  abort();
}

// The threads reach the bands of both allocations.
void read_and_write() {
  Ints p(128), next(1);
  plant(doubles_line, "any", 0, "out-of-bounds write", "after the end of the device allocation of 512 bytes");
  doubles<<<1, 300>>>(p);
  wait();
}

// The address is just before the later allocation, which the kernel has a pointer to as well.
void far_end_of_band() {
  Ints sum(1), one(128), other(256);
  auto [first, second] = std::minmax(one.p, other.p);
  plant(adds_up_line, "0", 1, "out-of-bounds read", first == one ? "after the end of the device allocation of 512" : "after the end of the device allocation of 1,024");
  adds_up<<<1, 1>>>(sum, first, second, second - first - 1);
  wait();
}

// As a worker of Python's multiprocessing, it frees without waiting and ends without its exit handlers.
void forked() {
  plant(writes_line, "0", 0, "out-of-bounds write", "0 bytes after");
  if (fork() == 0) {
    for (int round = 0; round < 10; ++round) writes<<<1, 1>>>(Ints(100), 100);
    puts("worker finished");
    _exit(0);
  }
  ::wait(nullptr);
}

void misaligned() {
  Ints p(100), out(1);
  plant(reads_wide_line, "0", 0, "misaligned read", "no multiple of 16");
  reads_wide<<<1, 1>>>((int4 *)(p + 1), 0, out);
  wait();
}

void misaligned_shared() {
  Ints out(1);
  plant(from_dynamic_line, "0", 0, "misaligned read", "no multiple of 4");
  from_dynamic<<<1, 1, 256>>>(2, out);
  wait();
}

void after_static_shared() {
  Ints out(1);
  plant(to_static_line, "4", 0, "out-of-bounds write of shared memory", "byte 256 of the 256");
  to_static<<<1, 5>>>(60, out);
  wait();
}

void before_shared() {
  Ints out(1);
  plant(to_static_line, "0", 1, "out-of-bounds write of shared memory", "byte -4 of the 256");
  to_static<<<1, 5>>>(-1, out);
  wait();
}

void after_dynamic_shared() {
  Ints out(1);
  from_dynamic<<<1, 1, 204>>>(200, out);
  plant(from_dynamic_line, "0", 0, "out-of-bounds read of shared memory", "byte 200 of the 200");
  from_dynamic<<<1, 1, 200>>>(200, out);
  wait();
}

void generic_global() {
  Ints p(100);
  plant(through_line, "0", 1, "out-of-bounds write", "0 bytes after");
  generic<<<1, 1>>>(p, 100, false);
  wait();
}

void generic_shared() {
  plant(through_line, "0", 0, "out-of-bounds write of shared memory", "byte 400 of the 400");
  generic<<<1, 1, 400>>>(nullptr, 100, true);
  wait();
}

void last_of_eight() {
  Ints p(255), out(1);
  plant(unrolled_line, "31", 1, "out-of-bounds read", "0 bytes after");
  unrolled<<<1, 32>>>(p, out);
  wait();
}

void both_ends() {
  Ints out(2), p(64);
  int line = 0;
  neighbours<<<1, 64>>>(p, out);
  cudaMemcpy(&line, out + 1, 4, cudaMemcpyDeviceToHost);
  plant(line + 1, "0", 1, "out-of-bounds read", "4 bytes before");
  plant(line + 2, "63", 1, "out-of-bounds read", "0 bytes after");
  wait();
}

void async_copy() {
  Ints p(10);
  copies<<<1, 1, 16>>>(p + 8, 8);
  plant(copies_line, "0", 1, "out-of-bounds read", "12 bytes at");
  copies<<<1, 1, 16>>>(p + 8, 12);
  wait();
}

void bulk_copy() {
  Ints p(60);
  copies_bulk<<<1, 1, 256>>>(p, 240);
  plant(copies_bulk_line, "0", 1, "out-of-bounds write", "256 bytes at");
  copies_bulk<<<1, 1, 256>>>(p, 256);
  wait();
}

// The map has a row more than the allocation. The part of a tile that lies beyond its map is not copied.
void tensor_copy() {
  Ints p(7 * 16);
  const cuuint64_t stride = 64;
  const cuuint32_t tile[] = {16, 4}, steps[] = {1, 1};
  for (cuuint64_t rows : {7, 8}) {
    CUtensorMap map;
    const cuuint64_t sizes[] = {16, rows};
    CHECK(DRIVER(cuTensorMapEncodeTiled)(&map, CU_TENSOR_MAP_DATA_TYPE_INT32, 2, p, sizes, &stride, tile, steps, {}, {}, {}, {}));
    copies_tile<<<1, 1, 256>>>(map, 6);
  }
  plant(copies_tile_line, "0", 1, "out-of-bounds write", "128 bytes at");
  wait();
}

void in_graph() {
  Ints p(100);
  cudaStream_t stream = new_stream();
  cudaGraph_t graph;
  cudaGraphExec_t exec;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  writes<<<1, 8, 0, stream>>>(p, 93);
  CHECK(cudaStreamEndCapture(stream, &graph));
  CHECK(cudaGraphInstantiate(&exec, graph));
  plant(writes_line, "7", 3, "out-of-bounds write", "0 bytes after");
  for (int replay = 0; replay < 3; ++replay) cudaGraphLaunch(exec, stream);
  wait();
}

cudaGraphExec_t capture(cudaStream_t stream, const std::function<void()> &work) {
  cudaGraph_t graph;
  cudaGraphExec_t exec;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  work();
  CHECK(cudaStreamEndCapture(stream, &graph));
  CHECK(cudaGraphInstantiate(&exec, graph));
  return exec;
}

// Each replay uses its memory in one node before the free, in one after it, and then a launch does.
void after_graph_free() {
  Ints out(1);
  cudaStream_t stream = new_stream();
  int *p;
  cudaGraphExec_t exec = capture(stream, [&] {
    CHECK(cudaMallocAsync(&p, 400, stream));
    writes<<<1, 1, 0, stream>>>(p, 0);
    CHECK(cudaFreeAsync(p, stream));
    writes<<<1, 1, 0, stream>>>(p, 1);
  });
  plant(writes_line, "0", 3, "write after free", "4 bytes into the graph allocation of 400 bytes");
  plant(reads_line, "0", 3, "read after free", "8 bytes into the graph allocation of 400 bytes");
  for (int replay = 0; replay < 3; ++replay) {
    CHECK(cudaGraphLaunch(exec, stream));
    reads<<<1, 1, 0, stream>>>(p, 2, out);
  }
  wait();
}

// The replays wait in the stream together. Launch 199 is the first to go too far.
void in_late_replay() {
  Ints other(1), p(100);
  cudaStream_t stream = new_stream();
  cudaGraphExec_t exec = capture(stream, [&] {
    writes<<<1, 1, 0, stream>>>(other, 0);
    advances<<<1, 1, 0, stream>>>(p);
  });
  plant(advances_line, "0", 3, "out-of-bounds write", "0 bytes after");
  CHECK(cudaDeviceSynchronize());
  for (int replay = 0; replay < 102; ++replay) cudaGraphLaunch(exec, stream);
  wait();
}

// Prints "call NAME|ERROR|KIND": a driver function, what it gave, and the finding that it must be, if any.
void call(const char *name, int error, const char *kind) { printf("call %s|%d|%s\n", name, error, kind); }

// Each form of copy and memset, once right and once too long or on freed memory.
void transfers() {
  constexpr size_t BYTES = 4000;
  static char host[2 * BYTES];
  const char *WRITE = "out-of-bounds write", *READ = "out-of-bounds read";
  Ints memory(BYTES / 4), large(BYTES);
  CUdeviceptr p = CUdeviceptr(memory.p), other = CUdeviceptr(large.p), managed, pinned, freed = CUdeviceptr(zeros(BYTES));
  CUstream stream = new_stream();
  CUcontext context;
  CUgraph graph;
  CUgraphNode node;
  CUmemLocation device = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
  CHECK(DRIVER(cuCtxGetCurrent)(&context) || cudaGraphCreate(&graph, 0));
  CHECK(cudaMallocManaged((void **)&managed, BYTES) || cudaMallocHost((void **)&pinned, BYTES) || cudaFree((void *)freed));
  writes<<<1, 1>>>(memory, 0);
  for (size_t bytes : {BYTES, BYTES + 4}) {
#define CALL(name, kind, ...) call(#name, DRIVER(name)(__VA_ARGS__), bytes > BYTES ? kind : "")
    CALL(cuMemcpyHtoD, WRITE, p, host, bytes);
    CALL(cuMemcpyDtoHAsync, READ, host, p, bytes, stream);
    CALL(cuMemcpyHtoDAsync, READ, other, (void *)pinned, bytes, stream);
    CALL(cuMemcpy, WRITE, managed, CUdeviceptr(host), bytes);
    CALL(cuMemcpyPeer, WRITE, p, context, other, context, bytes);
    CALL(cuMemsetD32Async, WRITE, p, 0, bytes / 4, stream);
    CALL(cuMemsetD2D8, WRITE, p, bytes - 2, 0, 2, 2);
    CALL(cuStreamWriteValue32, WRITE, stream, p + bytes - 4, 0, 0);
    CUstreamBatchMemOpParams value = {};
    value.writeValue = {CU_STREAM_MEM_OP_WRITE_VALUE_32, p + bytes - 4};
    CALL(cuStreamBatchMemOp, WRITE, stream, 1, &value, 0);
    CUDA_MEMCPY2D flat = {0, 0, CU_MEMORYTYPE_HOST, host, 0, 0, bytes / 2, 0, 0, CU_MEMORYTYPE_DEVICE, 0, p, 0, bytes / 2, bytes / 2, 2};
    CALL(cuMemcpy2DAsync, WRITE, &flat, stream);
    CUDA_MEMCPY3D deep = {};
    deep.srcMemoryType = deep.dstMemoryType = CU_MEMORYTYPE_DEVICE, deep.srcDevice = p, deep.dstDevice = other;
    deep.WidthInBytes = deep.srcPitch = deep.dstPitch = bytes / 4, deep.Height = deep.srcHeight = deep.dstHeight = deep.Depth = 2;
    CALL(cuMemcpy3D, READ, &deep);
    CALL(cuGraphAddMemcpyNode, READ, &node, graph, nullptr, 0, &deep, context);
    CUDA_MEMSET_NODE_PARAMS fill = {p, 0, 0, 1, bytes, 1};
    CALL(cuGraphAddMemsetNode, WRITE, &node, graph, nullptr, 0, &fill, context);
    CUgraphNodeParams params = {CU_GRAPH_NODE_TYPE_MEMSET};
    params.memset = {p, 0, 0, 1, bytes, 1, context};
    CALL(cuGraphAddNode, WRITE, &node, graph, nullptr, nullptr, 0, &params);
    CUmemcpyAttributes attributes = {CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};
    size_t first = 0;
    CALL(cuMemcpyBatchAsync, WRITE, &p, &other, &bytes, 1, &attributes, &first, 1, stream);
    CUDA_MEMCPY3D_BATCH_OP batch = {{CU_MEMCPY_OPERAND_TYPE_POINTER, {{other}}}, {CU_MEMCPY_OPERAND_TYPE_POINTER, {{p}}},
                                    {bytes / 2, 2, 1}, CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};
    CALL(cuMemcpy3DBatchAsync, WRITE, 1, &batch, 0, stream);
    CALL(cuMemPrefetchAsync, "", managed, bytes, device, 0, stream);
    CALL(cuMemPrefetchBatchAsync, "", &managed, &bytes, 1, &device, &first, 1, 0, stream);
    CALL(cuMemAdvise, "", managed, bytes, CU_MEM_ADVISE_SET_READ_MOSTLY, device);
    CALL(cuStreamAttachMemAsync, "", stream, managed, bytes, CU_MEM_ATTACH_GLOBAL);
    wait();
  }
  call("cuMemsetD8", DRIVER(cuMemsetD8)(freed, 0, 4), "write after free");
  call("cuMemcpyDtoD", DRIVER(cuMemcpyDtoD)(p, freed, 4), "read after free");
  CUipcMemHandle handle;
  call("cuIpcGetMemHandle", DRIVER(cuIpcGetMemHandle)(&handle, freed), "");
  cudaPointerAttributes attributes;
  CHECK(cudaPointerGetAttributes(&attributes, (void *)freed));
  printf("freed memory has the type %d\n", attributes.type);

  int *gone = zeros(100);
  cudaGraphExec_t exec = capture(stream, [&] { CHECK(cudaMemcpyAsync(large, gone, 400, cudaMemcpyDefault, stream)); });
  CHECK(cudaGraphLaunch(exec, stream) || cudaFree(gone));
  call("a node of a graph", cudaGraphLaunch(exec, stream), "read after free");
  wait();
}

void repeated() {
  Ints p(100);
  plant(writes_line, "any", 5 * 300 * 28, "out-of-bounds write", "after the end");
  for (int launch = 0; launch < 5; ++launch) writes<<<300, 128>>>(p, 0);
  wait();
}

void together_again() {
  Ints p(100), masks(32);
  plant(one_lane_line, "13", 1, "out-of-bounds write", "0 bytes after");
  one_lane<<<1, 32>>>(p, masks);
  int seen[32] = {}, all = -1;
  cudaMemcpy(seen, masks, sizeof seen, cudaMemcpyDeviceToHost);
  for (int mask : seen) all &= mask;
  printf("lanes %x\n", all);
}

void hangs() {
  Ints p(100);
  plant(then_spins_line, "0", 0, "out-of-bounds write", "0 bytes after");
  then_spins<<<1, 1>>>(p);
  wait();
}

void leak() {
  Ints freed(1000);
  writes<<<1, 1>>>(zeros(100), 0), zeros(7);
  wait();
}

extern "C" __global__ void __cluster_dims__(2) edges(int *const *all, int count, const __grid_constant__ int4 passed, int *total) {
  __shared__ int own[32];
  auto cluster = cooperative_groups::this_cluster();
  own[threadIdx.x] = dynamic[threadIdx.x] = weights[threadIdx.x % 8];
  cluster.sync();
  int sum = cluster.map_shared_rank(own, 1 - cluster.block_rank())[31 - threadIdx.x] + dynamic[31] + passed.w;
  cluster.sync();
  for (int index = threadIdx.x; index < count; index += 32) sum += all[index][0] + all[index][9 * index];
  if (blockIdx.x == 0 && threadIdx.x < 15) small[threadIdx.x / 5][threadIdx.x % 5] = variable[24] + first_of_two + second_of_two;
  atomicAdd(total, sum);
}

extern "C" __global__ void whole_grid(int *total) {
  atomicAdd(total, 1);
  cooperative_groups::this_grid().sync();
  if (threadIdx.x == 0) printf("%s\n", *total > 0 ? "all" : "none");
}

void correct() {
  Ints total(1), table(2 * 40);
  std::vector<int *> all;
  for (int round = 0; round < 2; ++round) {
    for (int index = 0; index < 40; ++index) all.push_back(zeros(9 * index + 1));
    CHECK(cudaMemcpy(table, all.data(), 40 * sizeof(int *), cudaMemcpyHostToDevice));
    edges<<<2, 32, 128>>>((int **)table.p, 40, {1, 2, 3, 4}, total);
    for (int *it : std::exchange(all, {})) CHECK(cudaFree(it));
  }
  for (int round = 0; round < 50; ++round) {
    int *p;
    CHECK(cudaMallocAsync(&p, 4 * (round + 1), 0));
    writes<<<1, round + 1>>>(p, 0);
    CHECK(cudaFreeAsync(p, 0));
  }
  Maps maps(2);
  Ints out(1);
  cudaStream_t stream = new_stream();
  int *kept;
  cudaGraphExec_t exec = capture(stream, [&] {
    for (int count : {1000, 10, 100}) {
      CHECK(cudaMallocAsync(&kept, 4 * count, stream) || cudaMemsetAsync(kept, 0, 4 * count, stream));
      writes<<<1, count, 0, stream>>>(kept, 0);
      if (count != 100) CHECK(cudaFreeAsync(kept, stream));
    }
  });
  for (int replay = 0; replay < 3; ++replay) {
    CHECK(cudaGraphLaunch(exec, stream) || cudaMemcpyAsync(out, kept + 99, 4, cudaMemcpyDefault, stream));
    reads<<<1, 100, 0, stream>>>(kept, 0, out);
    CHECK(cudaFreeAsync(kept, stream));
  }
  unrolled<<<1, 32>>>((int *)(maps.start + Maps::PAGE) - 100, out);
  static int registered[1024];
  int *alias;
  CHECK(cudaHostRegister(registered, sizeof registered, cudaHostRegisterMapped));
  CHECK(cudaHostGetDevicePointer(&alias, registered, 0));
  writes<<<1, 1024>>>(alias, 0);
  show(total);
}

__device__ __noinline__ int first_byte(const void *p) { return *(const volatile char *)p; }

extern "C" __global__ void given(const __grid_constant__ int4 passed, int at, int *total) {
  const void *all[] = {&passed, weights + 7, "string", total};
  for (int index = 0; index < at; ++index) atomicAdd(total + 1, first_byte(all[index]));
}

extern "C" __global__ void on_heap(int **kept, int *total) {
  int *p = new int[1000];
  through(p + 999);
  through(total);
  delete[] p;
  kept[threadIdx.x] = (int *)malloc(100000);
}

// Memory that kernels have from the driver.
void of_the_driver() {
  Ints total(2), kept(2 * 32);
  void *arguments[] = {&total.p};
  CHECK(cudaLaunchCooperativeKernel((void *)whole_grid, 2, 32, arguments));
  given<<<1, 1>>>({1, 2, 3, 4}, 4, total);
  on_heap<<<1, 32>>>((int **)kept.p, total);
  int *last;
  CHECK(cudaMemcpy(&last, kept + 2 * 31, sizeof last, cudaMemcpyDeviceToHost));
  writes<<<20, 1000>>>(last, 0);
  show(total, 2);
}

void late_unmap() {
  Maps maps(1);
  writes<<<1, 1>>>((int *)maps.start, 0);
  wait();
  CHECK(cudaDeviceReset());
}

int main(int argc, char **argv) {
  return run({SCENARIO(write_after), SCENARIO(read_before), SCENARIO(straddle), SCENARIO(atomic_after),
              SCENARIO(into_neighbour), SCENARIO(after_large), SCENARIO(after_free), SCENARIO(after_async_free),
              SCENARIO(after_pool), SCENARIO(after_pinned), SCENARIO(after_managed), SCENARIO(after_pitched),
              SCENARIO(after_map), SCENARIO(after_unmap), SCENARIO(after_variable), SCENARIO(null_pointer),
              SCENARIO(wild_pointer), SCENARIO(misaligned), SCENARIO(misaligned_shared), SCENARIO(after_static_shared),
              SCENARIO(before_shared), SCENARIO(after_dynamic_shared), SCENARIO(generic_global), SCENARIO(generic_shared),
              SCENARIO(last_of_eight), SCENARIO(both_ends), SCENARIO(async_copy), SCENARIO(bulk_copy), SCENARIO(in_graph),
              SCENARIO(in_late_replay),
              SCENARIO(repeated), SCENARIO(together_again), SCENARIO(hangs), SCENARIO(leak), SCENARIO(correct),
              SCENARIO(of_the_driver), SCENARIO(tensor_copy), SCENARIO(null_generic), SCENARIO(read_and_write),
              SCENARIO(far_end_of_band), SCENARIO(forked), SCENARIO(after_graph_free), SCENARIO(transfers),
              SCENARIO(late_unmap)},
             argc, argv);
}
