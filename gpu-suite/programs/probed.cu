// Kernels whose every value the GPU suite knows. The modes of probe_tests find the instructions that are named
// in the comments by their opcodes, so each must stay the only one of its kind in its kernel.
#include <atomic>
#include <chrono>
#include <cstdint>
#include <thread>

#include "scenario.cuh"

__constant__ uint16_t halves[32] = {0x1111, 0x2222, 0x3333, 0x4444};
// The probes have a variable and a function of these names too.
__device__ uint32_t tally[32] = {5};
__device__ __noinline__ uint32_t helper(uint32_t x) { return __popc(x) + 100; }

// Each row has a value for each lane.
using Row = uint64_t[32];

constexpr const char *OPERANDS[] = {"LDG.E/0", "STG.E.U16/0", "LD.E/0", "STS/0", "LDS/0", "STL/0", "LDL/0",
                                    "ATOMG.E.EXCH.STRONG.GPU/0", "ATOMS.EXCH/0", "LDGSTS.E/0", "LDGSTS.E/1", "LDC.U16/0"};

extern "C" {
// Fills a row with the addresses of each of OPERANDS.
__global__ void addresses(Row *rows, uint32_t *data, uint32_t three) {
  __shared__ uint32_t tile[128];
  uint32_t stack[16], t = threadIdx.x, sum, value;
  auto note = [&](uint64_t address) { return (*rows++)[t] = address; };
  auto shared = [&](uint32_t index) -> uint32_t { return note(__cvta_generic_to_shared(tile + index)); };
  auto local = [&](uint32_t index) -> uint32_t { return note(__cvta_generic_to_local(stack + index % 16)); };
  asm volatile("ld.global.u32 %0, [%1];" : "=r"(sum) : "l"(note(uint64_t(data + t + 64))));
  asm volatile("st.global.u16 [%0], %1;" ::"l"(note(uint64_t(data + t * three + 200))), "r"(sum));
  asm volatile("ld.u32 %0, [%1];" : "=r"(value) : "l"(note(uint64_t(t & 1 ? tile + t : data + t))));
  asm volatile("st.shared.u32 [%0], %1;" ::"r"(shared(t + 8)), "r"(sum += value));
  asm volatile("ld.shared.u32 %0, [%1];" : "=r"(value) : "r"(shared(t + three)));
  asm volatile("st.local.u32 [%0], %1;" ::"r"(local(t)), "r"(sum += value));
  asm volatile("ld.local.u32 %0, [%1];" : "=r"(value) : "r"(local(t * three)));
  asm volatile("atom.global.exch.b32 %0, [%1], %2;" : "=r"(sum) : "l"(note(uint64_t(data + t + 300))), "r"(value));
  asm volatile("atom.shared.exch.b32 %0, [%1], %0;" : "+r"(sum) : "r"(shared(t + 64)));
  uint32_t to = shared(127 - t);
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4; cp.async.wait_all;" ::"r"(to), "l"(note(uint64_t(data + t + 400))));
  // The array is all that its bank holds.
  sum += halves[note(2 * (31 - t)) / 2];
  rows[0][t] = sum;
}

// The first load has its address in a uniform register, and the second adds each thread's own part to one.
__global__ void uniform_addresses(Row *rows) {
  __shared__ volatile uint16_t tile[128];
  uint32_t t = threadIdx.x, own = 7 * t % 64;
  rows[2][t] = tile[18] + ((volatile uint8_t *)tile)[own];
  __syncthreads();
  uint32_t base = __cvta_generic_to_shared((void *)tile);
  rows[0][t] = base + 36, rows[1][t] = base + own;
}

__global__ void values(Row *rows, uint32_t a, uint32_t b, const uint4 *quads) {
  uint32_t t = threadIdx.x, picked, uniform = blockIdx.x;
  rows[0][t] = __brev(t + a);                              // BREV
  rows[1][t] = __double_as_longlong(double(t + a));        // I2F.F64.U32
  asm("{ .reg .pred p; setp.gt.f32 p, %1, 10.5; selp.u32 %0, 111, %2, p; }" : "=r"(picked) : "f"(float(t)), "r"(t));
  rows[2][t] = picked;                                     // FSETP.GT.AND
  rows[3][t] = __popc(uniform + b) + t;                    // UPOPC
  rows[4][t] = uint64_t(uniform + a) * b ^ t;              // UIMAD.WIDE.U32
  rows[5][t] = (uniform + 9 > b >> 29 ? a : b) ^ t;  // UISETP.GT.U32.AND
  if (t % 3 == 0) *(uint8_t *)&rows[6][t] = 77;            // STG.E.U8, with a guard
  uint4 quad = quads[t];                                   // LDG.E.128
  rows[7][t] = quad.x + quad.y + quad.z + quad.w;
}

__global__ void places(Row *rows) {
  uint32_t t = threadIdx.x;
  if (t % 4 == 3) return;                                  // EXIT, with a guard
  mark(t % 3);                                             // PMTRIG, in a block of its own
  if (t & 1) *(uint8_t *)&rows[1][t] = 77;                 // STG.E.U8, with a guard
  rows[0][t] = helper(t);                                  // CALL.REL.NOINC, and POPC in the callee
}

__global__ void names(Row *rows) {
  uint32_t t = threadIdx.x;
  rows[0][t] = "the literal of the program itself"[t];
  rows[1][t] = helper(t);
  rows[2][t] = tally[t] += 2;
}

// In blocks of three warps, the branch around the call is taken by 5 lanes, by none, and by all.
__global__ void five_lanes(uint32_t *out) {
  uint32_t x = threadIdx.x;
  if (x - 5 < 59) x = helper(x);
  out[blockIdx.x * blockDim.x + threadIdx.x] = x;
}

// Nothing here is guarded, and each result of interest goes straight to the output.
__global__ void faulty(Row *rows) {
  uint32_t t = threadIdx.x, picked;
  rows[0][t] = __brev(t);                                  // BREV
  asm("{ .reg .pred p; setp.gt.f32 p, %1, 10.5; selp.u32 %0, 111, %2, p; }" : "=r"(picked) : "f"(float(t)), "r"(t));
  rows[1][t] = picked;                                     // FSETP.GT.AND
  rows[2][t] = __double_as_longlong(double(t));            // I2F.F64.U32
}
}

Row *new_rows() { return (Row *)zeros(64 * 32); }

void show_rows(const Row *rows, std::vector<const char *> labels) {
  CHECK(cudaGetLastError());
  for (const char *label : labels) {
    Row row;
    CHECK(cudaMemcpy(row, rows++, sizeof row, cudaMemcpyDeviceToHost));
    printf("%s:", label);
    for (uint64_t value : row) printf(" %lx", value);
    puts("");
  }
}

void of_addresses() {
  Row *rows = new_rows();
  addresses<<<1, 32>>>(rows, (uint32_t *)zeros(512), 3);
  show_rows(rows, {std::begin(OPERANDS), std::end(OPERANDS)});
  uniform_addresses<<<1, 32>>>(rows), show_rows(rows, {"LDS.U16/0", "LDS.U8/0"});
}

void of_values() {
  uint32_t words[128];
  for (int i = 0; i < 128; ++i) words[i] = 1000 + i;
  Row *rows = new_rows();
  int *quads = zeros(128);
  CHECK(cudaMemcpy(quads, words, sizeof words, cudaMemcpyHostToDevice));
  values<<<1, 32>>>(rows, 0x12345678, 0xf0f0f0f1, (uint4 *)quads);
  show_rows(rows, {"register", "pair", "predicate", "uniform register", "uniform pair", "uniform predicate", "guarded store", "quad"});
}

void of_places() {
  Row *rows = new_rows();
  places<<<1, 32>>>(rows), show_rows(rows, {"result", "guarded store"});
}

void of_names() {
  Row *rows = new_rows();
  names<<<1, 32>>>(rows), show_rows(rows, {"literal", "function", "variable"});
}

void of_branches() {
  int *out = zeros(4 * 96);
  five_lanes<<<4, 96>>>((uint32_t *)out), show(out, 4 * 96);
}

void of_faults() {
  for (int launch = 0; launch < 3; ++launch) {
    Row *rows = new_rows();
    faulty<<<1, 32>>>(rows), show_rows(rows, {"register", "predicate", "pair"});
  }
}

// No stream starts before all launches are queued, unless a tool makes the program wait for one.
void in_flight() {
  static std::atomic<bool> is_queued, has_started;
  int *total = zeros();
  expect_work(total, 1, 1), show(total);
  cudaStream_t gate = new_stream(), streams[8];
  for (cudaStream_t &stream : streams) stream = new_stream();
  cudaEvent_t opened;
  CHECK(cudaEventCreate(&opened));
  auto hold = [](void *) {
    for (int ms = 0; ms < 4000 && !is_queued; ++ms) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    has_started = true;
  };
  CHECK(cudaLaunchHostFunc(gate, hold, nullptr));
  CHECK(cudaEventRecord(opened, gate));
  for (cudaStream_t stream : streams) CHECK(cudaStreamWaitEvent(stream, opened));
  int in_flight = 0;
  for (int i = 0; i < 1000; ++i) expect_work(total, 1 + i % 7, i % 50, streams[i % 8]), in_flight += !has_started;
  is_queued = true;
  printf("in flight %d\n", in_flight), show(total);
}

int main(int argc, char **argv) {
  return run({SCENARIO(of_addresses), SCENARIO(of_values), SCENARIO(of_places), SCENARIO(of_names), SCENARIO(of_branches),
              SCENARIO(of_faults), SCENARIO(in_flight)},
             argc, argv);
}
