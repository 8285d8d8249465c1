// Reads of memory that nothing has written, for initcheck. Each has its bug unless `OK`. findings.py describes the marks.
#include "scenario.cuh"
#include "sync.cuh"

constexpr int COUNT = 128, BYTES = 4 * COUNT;
#define T int(threadIdx.x)

int *fresh(int bytes = BYTES) {
  int *cells;
  CHECK(cudaMalloc(&cells, bytes));
  return cells;
}

__global__ void fill(int *to, int count) { if (T < count) to[T] = T; }
__global__ void fill_bytes(char *to, int step) { to[T * step] = 1; }

__global__ void never_written(int *out, const int *in) { out[T] = in[T] + 1; }  // uninitialized read: device allocation of 512
__global__ void short_memset(int *out, const int *in) { out[T] = in[T] * 2; }  // uninitialized read: 496 bytes into
__global__ void short_copy(int *out, const int *in) { out[T] = in[T] * 3; }  // uninitialized read: 504 bytes into
__global__ void short_kernel(int *out, const int *in) { out[T] = in[T] * 4; }  // uninitialized read: 508 bytes into
__global__ void accumulates(int *sum) { sum[T] += T; }  // uninitialized read
__global__ void adds(int *sum) { atomicAdd(sum + T, 1); }  // uninitialized read
__global__ void one_byte_of_four(int *out, const int *in) { out[T] = in[T] * 5; }  // uninitialized read: 3 bytes at
__global__ void vector(int *out, const int4 *in) { int4 v = in[T % 32]; out[T] = v.x + v.y + v.z + v.w; }  // uninitialized read: 4 bytes at
__global__ void from_pool(int *out, const int *in) { out[T] = in[T] * 6; }  // uninitialized read: pool allocation
__global__ void in_graph(int *out, const int *in) { out[T] = in[T] * 7; }  // uninitialized read
__device__ __noinline__ int through(const volatile int *p) { return *p; }  // uninitialized read
__global__ void indirect(int *out, int **table) { __shared__ int s; s = 1; out[T] = through(*table + T) + through(&s); }

__global__ void asynchronous(int *out, const int *in) {
  __shared__ int s[COUNT];
  COPY_ASYNC(s + T, in + T);  // uninitialized read
  asm volatile("cp.async.wait_all;" ::: "memory");
  out[T] = s[T];
}

__global__ void bulk(int *out, const int *in) {
  __shared__ alignas(128) int s[COUNT];
  __shared__ uint64_t full;
  if (T == 0) {
    MBARRIER_INIT(&full, 1);
    MBARRIER_EXPECT(&full, BYTES);
    BULK_LOAD(s, in, BYTES, &full);  // uninitialized read
  }
  __syncthreads();
  MBARRIER_WAIT(&full, 0);
  s[T] += 1;
  __syncthreads();
  if (T == 0) BULK_STORE(out, s, BYTES);
}

__global__ void shared_tail(int *out, int count) {
  __shared__ int s[COUNT];
  if (T < count) s[T] = T;
  __syncthreads();
  out[T] = s[COUNT - 1 - T] + 1;  // uninitialized read of shared memory
}

// One test serves the three loads, of which only the middle one is at fault.
__global__ void shared_strided(int *out, int count) {
  __shared__ int s[3 * COUNT];
  s[T] = s[2 * COUNT + T] = T;
  if (T < count) s[COUNT + T] = count;
  __syncthreads();
  int *column = s + (T ^ 1), sum = column[2 * COUNT];
  sum += column[COUNT];  // uninitialized read of shared memory
  out[T] = sum * column[0];
}

__global__ void shared_sum(int *out, bool clears) {
  extern __shared__ int sum[];
  if (clears && T == 0) *sum = 0;
  __syncthreads();
  atomicAdd(sum, T);  // uninitialized read of shared memory: byte 0 of
  __syncthreads();
  out[T] = *sum;
}

// The next block on the same SM must not take over what this one has written.
__global__ void shared_of_earlier_block(int *out, int writers) {
  __shared__ int s[COUNT];
  if (blockIdx.x < writers) s[T] = T;
  __syncthreads();
  out[T] = s[T ^ 1] * 2;  // uninitialized read of shared memory
}

__device__ int variable[COUNT];
__global__ void of_variable(int *out) { out[T] = variable[T]; }

template <bool OK>
void all() {
  int *out = zeros(COUNT), *in, host[COUNT] = {};
  auto filled = [](int count) { int *cells = fresh(); return fill<<<1, COUNT>>>(cells, count), cells; };
  auto made = [&] { return OK ? filled(COUNT) : fresh(); };
  never_written<<<1, COUNT>>>(out, made());
  CHECK(cudaMemset(in = fresh(), 0, OK ? BYTES : BYTES - 16));
  short_memset<<<1, COUNT>>>(out, in);
  CHECK(cudaMemcpy(in = fresh(), host, OK ? BYTES : BYTES - 8, cudaMemcpyHostToDevice));
  short_copy<<<1, COUNT>>>(out, in);
  short_kernel<<<1, COUNT>>>(out, filled(COUNT - !OK));
  accumulates<<<1, COUNT>>>(made());
  adds<<<1, COUNT>>>(made());
  fill_bytes<<<1, OK ? BYTES : COUNT>>>((char *)(in = fresh()), OK ? 1 : 4);
  one_byte_of_four<<<1, COUNT>>>(out, in);
  vector<<<1, COUNT>>>(out, (int4 *)filled(COUNT - !OK));
  // The second allocation has the memory of the first.
  for (bool is_written : {true, OK}) {
    CHECK(cudaMallocAsync(&in, BYTES, 0));
    if (is_written) fill<<<1, COUNT>>>(in, COUNT);
    from_pool<<<1, COUNT>>>(out, in);
    CHECK(cudaFreeAsync(in, 0));
  }
  int *target = made(), **table = (int **)fresh();
  CHECK(cudaMemcpy(table, &target, sizeof target, cudaMemcpyHostToDevice));
  indirect<<<1, COUNT>>>(out, table);
  asynchronous<<<1, COUNT>>>(out, made());
  bulk<<<1, COUNT>>>(in = fresh(), made());
  short_copy<<<1, COUNT>>>(out, in);
  shared_tail<<<1, COUNT>>>(out, COUNT - !OK);
  shared_strided<<<1, COUNT>>>(out, COUNT - !OK);
  shared_sum<<<1, COUNT, 4>>>(out, OK);
  shared_of_earlier_block<<<20000, COUNT>>>(out, 20000 - !OK);

  cudaStream_t stream = new_stream();
  cudaGraph_t graph;
  cudaGraphExec_t exec;
  in = fresh();
  CHECK(cudaDeviceSynchronize() || cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  if (OK) CHECK(cudaMemsetAsync(in, 0, BYTES, stream));
  in_graph<<<1, COUNT, 0, stream>>>(out, in);
  CHECK(cudaStreamEndCapture(stream, &graph) || cudaGraphInstantiate(&exec, graph) || cudaGraphLaunch(exec, stream));
  CHECK(cudaDeviceSynchronize());

  // The host writes to these unseen.
  int *managed, *pinned;
  CHECK(cudaMallocManaged(&managed, BYTES) || cudaMallocHost(&pinned, BYTES));
  for (int index = 0; index < COUNT; ++index) managed[index] = pinned[index] = index;
  of_variable<<<1, COUNT>>>(out);
  for (int *from : {managed, pinned}) short_copy<<<1, COUNT>>>(out, from);
  show(out, COUNT);
}

int main(int argc, char **argv) { return run({{"planted", all<false>}, {"correct", all<true>}}, argc, argv); }
