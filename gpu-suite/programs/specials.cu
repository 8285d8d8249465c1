// Planted NaNs and infinities for nan_check, and code that passes through both and is right.
//
// Thread 37 of block 1 gets the odd operands, and all others get 1. For each finding the program prints
// "planted LINE|THREAD|TIMES|KIND|WORDS" as faults.cu does.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <mma.h>

#include <cfloat>
#include <cmath>

#include "scenario.cuh"

constexpr int THREADS = 64, ALL = 2 * THREADS, ODD = THREADS + 37;
using bf16 = __nv_bfloat16;

#define KERNEL(name, Type, expression)                                        \
  [[maybe_unused]] constexpr int name##_line = __LINE__;                      \
  extern "C" __global__ void name(const Type *in, Type *out) {                \
    int id = blockIdx.x * THREADS + threadIdx.x;                              \
    Type a = in[id], b = in[ALL + id];                                        \
    out[id] = expression, out[ALL + id] = b, out[2 * ALL + id] = Type(__popc(__activemask())); \
  }

__device__ float masked(float a, float b) { return __expf((b > 0 ? a : -INFINITY) - fmaxf(a, -INFINITY)); }

KERNEL(product, float, a * b)
KERNEL(sum, float, a - b)
KERNEL(fused, float, fmaf(a, b, -2.0f))
KERNEL(by_zero, float, a / b)
KERNEL(zero_by_zero, float, a / b)
KERNEL(reciprocal, float, __fdividef(a, b))
KERNEL(root, float, sqrtf(a))
KERNEL(inverse_root, float, rsqrtf(a))
KERNEL(logarithm, float, logf(a))
KERNEL(fast_logarithm, float, __log2f(a))
KERNEL(exponential, float, exp2f(a))
KERNEL(wide_product, double, a * b)
KERNEL(wide_by_zero, double, a / b)
KERNEL(wide_root, double, sqrt(a))
KERNEL(narrowed, double, float(a))
KERNEL(half_product, __half, a * b)
KERNEL(half_sum, __half, a + b)
KERNEL(to_half, float, __half2float(__float2half(a)))
KERNEL(brain_product, bf16, a * b)
KERNEL(all_at_once, float, a * b * 1e30f * b)
KERNEL(root_of_zero, float, sqrtf(a) + float(sqrt(double(a))))
KERNEL(tiny_divisor, float, a / b)
KERNEL(whole_divisor, float, b != 0 ? int(a) % int(b) : 0)
KERNEL(mask, float, masked(a, b))
KERNEL(passed_on, float, a * b + sqrtf(a) / b)
KERNEL(large, float, a * b + FLT_MAX * 0.25f)
KERNEL(saturated, float, __saturatef(a * b))
KERNEL(cut_to_brain, float, __uint_as_float(__float_as_uint(a * b) >> 16))
KERNEL(one_over, float, 1 / a)
KERNEL(wide_one_over, double, 1 / a)
KERNEL(half_by_zero, __half, a / b)

// Library functions, many of which answer with a constant.
KERNEL(log_of_zero, float, logf(a))
KERNEL(log10_of_zero, float, log10f(a))
KERNEL(log1p_at_pole, float, log1pf(a))
KERNEL(power_at_pole, float, powf(a, b))
KERNEL(power_of_negative, float, powf(a, b))
KERNEL(large_power, float, powf(a, b))
KERNEL(large_exp, float, expf(a))
KERNEL(large_expm1, float, expm1f(a))
KERNEL(large_sinh, float, sinhf(a))
KERNEL(arc_cosine, float, acosf(a))
KERNEL(area_tangent, float, atanhf(a / 2))
KERNEL(modulo_zero, float, fmodf(a, b))
KERNEL(wide_modulo_zero, double, fmod(a, b))
KERNEL(remainder_of_zero, float, remainderf(a, b))
KERNEL(wide_remainder_of_zero, double, remainder(a, b))
KERNEL(large_gamma, float, tgammaf(a))
KERNEL(log_gamma, float, lgammaf(a))
KERNEL(inverse_erf, float, erfinvf(a / 2))
KERNEL(wide_exp, double, exp(a))
KERNEL(wide_log_of_zero, double, log(a))
KERNEL(wide_logarithm, double, log(a))
KERNEL(wide_inverse_root, double, rsqrt(a))
KERNEL(wide_power_at_pole, double, pow(a, b))
KERNEL(wide_large_power, double, pow(a, b))
KERNEL(wide_power_of_negative, double, pow(a, b))
KERNEL(wide_arc_sine, double, asin(a))
KERNEL(wide_cosh, double, cosh(a))

// NaNs from infinities.
KERNEL(cancelled, float, a - b)
KERNEL(times_zero, float, a * b)
KERNEL(mask_by_product, float, a + (1 - b) * (a > 2 ? -INFINITY : 0))
KERNEL(endless_sine, float, sinf(a))

// Values that the kernel absorbs or drops, and masks.
KERNEL(tangent, float, tanhf(a))
KERNEL(sigmoid, float, 1 / (1 + expf(-a)))
KERNEL(silu, float, a / (1 + expf(-a)))
KERNEL(wide_sigmoid, double, 1 / (1 + exp(-a)))
KERNEL(clamped, float, fminf(a * b, 100))
KERNEL(masked_product, float, fabsf(a * b) < 100 ? a * b : -INFINITY)
KERNEL(masked_sigmoid, float, 1 / (1 + expf(-a)) + b)
KERNEL(top_k, float, a * 3 < b ? -INFINITY : a * 3)
KERNEL(empty_row, float, b == 0 ? -INFINITY : a + __logf(b))
KERNEL(widened_sum, __half, __half(float(a) + float(b)))
KERNEL(brain_sum, bf16, bf16(float(a) + float(b)))
KERNEL(integers, int, a | int(__fdividef(1, b) > 5))

__device__ __noinline__ float scale(float a, float b) { return a * b; }
constexpr int called_line = __LINE__ - 1;
extern "C" __global__ void called(const float *in, float *out) {
  int id = blockIdx.x * THREADS + threadIdx.x;
  float kept[512];
  kept[int(in[0])] = scale(in[id], in[ALL + id]);
  out[id] = kept[int(in[1])] + 1;
}

// The product is the cause. The rest only passes it on, or makes a NaN of it.
constexpr int staged_line = __LINE__ + 4;
extern "C" __global__ void staged(const float *in, float *out) {
  __shared__ float4 tile[THREADS / 4];
  int id = blockIdx.x * THREADS + threadIdx.x;
  float product = in[id] * in[ALL + id];
  ((float *)tile)[threadIdx.x] = product - __shfl_xor_sync(~0u, product, 0);
  __syncthreads();
  if (threadIdx.x < THREADS / 4) ((float4 *)out)[id] = tile[threadIdx.x];
}

constexpr int matrix_store_line = __LINE__ + 4;
extern "C" __global__ void matrix_store(const float *in, float *out) {
  __shared__ __align__(16) unsigned tile[THREADS];
  int id = blockIdx.x * THREADS + threadIdx.x;
  __half2 pair = __floats2half2_rn(in[ALL + id], in[id]);
  unsigned row = __cvta_generic_to_shared(tile + threadIdx.x / 32 * 32 + threadIdx.x % 8 * 4);
  asm volatile("stmatrix.sync.aligned.x1.m8n8.shared.b16 [%0], {%1};" ::"r"(row), "r"(*(unsigned *)&pair) : "memory");
  __syncthreads();
  ((unsigned *)out)[id] = tile[threadIdx.x];
}

// In the last warp, the odd operand says how many scores are not masked.
constexpr int softmax_line = __LINE__ + 5;
extern "C" __global__ void softmax(const float *in, float *out) {
  int id = blockIdx.x * THREADS + threadIdx.x, visible = id >= ALL - 32 ? int(in[ODD]) : 32;
  float score = id % 32 < visible ? in[ALL + id] : -INFINITY, most = score;
  for (int step = 16; step > 0; step /= 2) most = fmaxf(most, __shfl_xor_sync(~0u, most, step));
  float shifted = score - most;
  float weight = expf(shifted), sum = weight;
  for (int step = 16; step > 0; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
  out[id] = weight / sum;
}

// All threads add the odd operand.
#define ATOMIC(name, Type, Sum, addend)                       \
  constexpr int name##_line = __LINE__;                       \
  extern "C" __global__ void name(const Type *in, Type *out) { \
    Type a = in[ODD];                                         \
    atomicAdd((Sum *)out, addend);                            \
  }

ATOMIC(atomic_float, float, float, a)
ATOMIC(atomic_double, double, double, a)
ATOMIC(atomic_half, __half, __half, a)
ATOMIC(atomic_halves, __half, __half2, __half2(1, a))
ATOMIC(atomic_brains, bf16, __nv_bfloat162, __nv_bfloat162(a, 1))
ATOMIC(atomic_vector, float, float4, make_float4(1, 1, a, 1))

constexpr int atomic_shared_line = __LINE__ + 5;
extern "C" __global__ void atomic_shared(const float *in, float *out) {
  __shared__ float sum;
  sum = 0;
  __syncthreads();
  atomicAdd(&sum, in[ODD]);
  __syncthreads();
  out[blockIdx.x] = sum;
}

#define BYTES(name, expression)                                  \
  [[maybe_unused]] constexpr int name##_line = __LINE__;         \
  extern "C" __global__ void name(const float *in, float *out) { \
    int id = blockIdx.x * THREADS + threadIdx.x;                 \
    [[maybe_unused]] float a = in[id], b = in[ALL + id];         \
    ((unsigned char *)out)[id] = expression;                     \
  }

// To a format without minus zero. `overflow` is its one NaN, which is in that place, or its largest number.
#define ROUNDED(name, fraction, bias, overflow)                                                             \
  __device__ unsigned char name##_of(float number) {                                                        \
    unsigned bits = __float_as_uint(number), magnitude = bits & 0x7fffffff;                                 \
    int byte = ((magnitude + (1 << (22 - fraction))) >> (23 - fraction)) - ((127 - bias) << fraction);      \
    return byte >= overflow ? overflow : byte <= 0 ? 0 : byte | (bits >> 31 << 7);                          \
  }                                                                                                         \
  BYTES(name, name##_of(a))

// As in JAX: the hardware converts a half, and then an overflow is put back.
#define UNSATURATED(name)                                                            \
  __device__ unsigned char name##_of(__half number) {                                \
    unsigned short bits = __half_as_ushort(number), magnitude = bits & 0x7fff;       \
    unsigned char byte = __nv_cvt_halfraw_to_fp8(number, __NV_SATFINITE, __NV_E4M3); \
    return magnitude > 0x5f40 && magnitude <= 0x7c00 ? bits >> 8 | 0x7f : byte;      \
  }                                                                                  \
  BYTES(name, name##_of(a))

ROUNDED(to_e4m3_fnuz, 3, 8, 0x80)
ROUNDED(to_e5m2_fnuz, 2, 16, 0x80)
ROUNDED(saturated_fnuz, 3, 8, 0x7f)
ROUNDED(to_e3m4, 4, 3, 0x70)
UNSATURATED(half_to_e4m3)
BYTES(exponent_digit, (__float_as_uint(a) & 0x7fffffff) >> 20)
BYTES(to_e4m3, __nv_cvt_float_to_fp8(a, __NV_NOSAT, __NV_E4M3))
BYTES(to_e5m2, __nv_cvt_float_to_fp8(a, __NV_NOSAT, __NV_E5M2))
BYTES(scaled_e4m3, __nv_cvt_float_to_fp8(a / b, __NV_SATFINITE, __NV_E4M3))
BYTES(quantized, int(fminf(a / b, 127)))

constexpr int bulk_line = __LINE__ + 4;
extern "C" __global__ void bulk(const float *in, float *out) {
  __shared__ __align__(16) float tile[THREADS];
  int id = blockIdx.x * THREADS + threadIdx.x;
  tile[threadIdx.x] = in[id] * in[ALL + id];
  asm volatile("fence.proxy.async;" ::: "memory");
  __syncthreads();
  if (threadIdx.x) return;
  asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 256; cp.async.bulk.commit_group;"
               "cp.async.bulk.wait_group 0;" ::"l"(out + id), "r"(unsigned(__cvta_generic_to_shared(tile))) : "memory");
}

// Each block adds the second block's operands to the same sums, twice.
#define BULK_SUM(name, Type, type, addend)                                                                      \
  constexpr int name##_line = __LINE__;                                                                         \
  extern "C" __global__ void name(const Type *in, Type *out) {                                                  \
    __shared__ __align__(16) Type tile[THREADS];                                                                \
    Type a = in[THREADS + threadIdx.x];                                                                         \
    tile[threadIdx.x] = addend;                                                                                 \
    asm volatile("fence.proxy.async;" ::: "memory");                                                            \
    __syncthreads();                                                                                            \
    if (threadIdx.x) return;                                                                                    \
    for (int round = 0; round < 2; ++round)                                                                     \
      asm volatile("cp.reduce.async.bulk.global.shared::cta.bulk_group.add." type " [%0], [%1], %2;" ::"l"(out), \
                   "r"(unsigned(__cvta_generic_to_shared(tile))), "n"(sizeof tile) : "memory");                 \
    asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::: "memory");                       \
  }

BULK_SUM(bulk_float, float, "f32", a * in[0])
BULK_SUM(bulk_loaded, float, "f32", a)
BULK_SUM(bulk_double, double, "f64", a * in[0])
BULK_SUM(bulk_half, __half, "noftz.f16", a * in[0])
BULK_SUM(bulk_brain, bf16, "noftz.bf16", a * in[0])

// Adds a swizzled tile, of which the floats from `first` on in both dimensions are large, at row 1 and column 4.
constexpr int tiled_sum_line = __LINE__ + 9;
extern "C" __global__ void tiled_sum(const __grid_constant__ CUtensorMap map, int2 first) {
  __shared__ __align__(1024) float tile[8][32];
  int column = threadIdx.x % 32, row = threadIdx.x / 32;
  tile[row][column ^ row * 4] = 2e38f * (column >= first.x && row >= first.y) + row;
  asm volatile("fence.proxy.async;" ::: "memory");
  __syncthreads();
  if (threadIdx.x) return;
  asm volatile("cp.reduce.async.bulk.tensor.2d.global.shared::cta.add.bulk_group [%0, {4, 1}], [%1]; cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
               ::"l"(&map), "r"(unsigned(__cvta_generic_to_shared(tile))) : "memory");
}

// Stores a swizzled tile of 8 rows of 32 floats. Those from `first` on in both dimensions are infinite.
constexpr int tiled_line = __LINE__ + 4;
extern "C" __global__ void tiled(const __grid_constant__ CUtensorMap map, int2 first) {
  __shared__ __align__(1024) float tile[8][32];
  int column = threadIdx.x % 32, row = threadIdx.x / 32;
  tile[row][column ^ row * 4] = __fdividef(1, column < first.x || row < first.y);
  asm volatile("fence.proxy.async;" ::: "memory");
  __syncthreads();
  if (threadIdx.x) return;
  asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {0, 0}], [%1]; cp.async.bulk.commit_group;"
               "cp.async.bulk.wait_group 0;" ::"l"(&map), "r"(unsigned(__cvta_generic_to_shared(tile))) : "memory");
}

// The tensor has 6 rows of 20 floats.
void launch_tiled(int column, int row, decltype(tiled) kernel = tiled, int blocks = 1) {
  int *out = zeros(8 * 32);
  CUtensorMap map;
  cuuint64_t sizes[] = {20, 6}, stride = 128;
  cuuint32_t tile[] = {32, 8}, steps[] = {1, 1};
  CHECK(DRIVER(cuTensorMapEncodeTiled)(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 2, out, sizes, &stride, tile, steps,
                                       CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                                       CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
  kernel<<<blocks, 256>>>(map, {column, row});
  show(out, 8 * 32);
}

constexpr int unrolled_line = __LINE__ + 3;
extern "C" __global__ void unrolled(const float *in, float *out) {
#pragma unroll
  for (int index = 0; index < 4; ++index) out[index * THREADS + threadIdx.x] = logf(in[index * THREADS + threadIdx.x]);
}

constexpr int grown_line = __LINE__ + 3;
extern "C" __global__ void grown(const float *in, float *out) {
  float a = in[blockIdx.x * THREADS + threadIdx.x];
  out[blockIdx.x * THREADS + threadIdx.x] = (a *= a, a *= a, a *= a, a *= a, a + 1);
}

constexpr int packed_line = __LINE__ + 3;
extern "C" __global__ void packed(const __half *in, __half *out) {
  __half a = in[blockIdx.x * THREADS + threadIdx.x], b = in[ALL + blockIdx.x * THREADS + threadIdx.x];
  ((__half2 *)out)[blockIdx.x * THREADS + threadIdx.x] = __hmul2(__halves2half2(b, a), __halves2half2(in[0], b));
}

// The odd operand lies in row 6, column 5, so its square is in row 6, column 6.
constexpr int matrix_line = __LINE__ + 8;
extern "C" __global__ void matrix(const bf16 *in, bf16 *out) {
  using namespace nvcuda::wmma;
  fragment<matrix_a, 16, 16, 16, bf16, row_major> a;
  fragment<matrix_b, 16, 16, 16, bf16, col_major> b;
  fragment<accumulator, 16, 16, 16, float> c;
  if (blockIdx.x + threadIdx.x / 32) return;
  load_matrix_sync(a, in, 16), load_matrix_sync(b, in, 16), fill_fragment(c, 0);
  mma_sync(c, a, b, c);
  store_matrix_sync((float *)out, c, 16, mem_row_major);
}

template <class Type>
void launch(void (*kernel)(const Type *, Type *), double a, double b) {
  std::vector<Type> host(2 * ALL, Type(1));
  host[ODD] = Type(a), host[ALL + ODD] = Type(b);
  int *in = zeros(8 * ALL), *out = zeros(8 * ALL);
  CHECK(cudaMemcpy(in, host.data(), host.size() * sizeof(Type), cudaMemcpyHostToDevice));
  kernel<<<2, THREADS>>>((Type *)in, (Type *)out);
  show(out, 8 * ALL);
}

#define PLANT(name, a, b, kind, words) (printf("planted %d|37|1|%s|%s\n", name##_line, kind, words), launch(name, a, b))

// The same where the count, and perhaps the thread, depends on the order of the threads.
#define PLANT_MANY(name, a, b, kind, words) \
  (printf("planted %d|any|0|%s|%s\n", name##_line, kind, words), launch(name, a, b))

void planted() {
  PLANT(product, 1e30, -1e20, "infinity", "gives -inf");
  PLANT(sum, 3e38, -3e38, "infinity", "3e38 + 3e38 gives inf");
  PLANT(fused, 1e30, 1e30, "infinity", "1e30 * 1e30 + -2.0 gives inf");
  PLANT(by_zero, 5, 0, "infinity", "5.0 / 0.0 gives inf");
  PLANT(zero_by_zero, 0, 0, "NaN", "0.0 / 0.0 gives NaN");
  PLANT(reciprocal, 1, 0, "infinity", "1 / 0.0");
  PLANT(root, -4, 1, "NaN", "sqrt(-4.0)");
  PLANT(inverse_root, 0, 1, "infinity", "1 / sqrt(0.0)");
  PLANT(logarithm, -2, 1, "NaN", "gives NaN");
  PLANT(fast_logarithm, 0, 1, "infinity", "log2(0.0) gives -inf");
  PLANT(exponential, 200, 1, "infinity", "exp2(200.0)");
  PLANT(wide_product, 1e200, 1e200, "infinity", "1e200 * 1e200");
  PLANT(wide_by_zero, 5, 0, "infinity", "5.0 / 0.0 gives inf");
  PLANT(wide_root, -4, 1, "NaN", "sqrt(-4.0)");
  PLANT(narrowed, 1e100, 1, "infinity", "converting 1e100");
  PLANT(half_product, 300, 300, "infinity", "300.0 * 300.0");
  PLANT(half_sum, 40000, 40000, "infinity", "40000.0 + 40000.0");
  PLANT(to_half, 70000, 1, "infinity", "converting 70000.0");
  PLANT(brain_product, 0x1p100, 0x1p100, "infinity", "1.2676506e30 * 1.2676506e30");
  PLANT(all_at_once, 1e5, 1e5, "infinity", "gives inf");
  PLANT(grown, 1100, 1, "infinity", "e24 * ");
  PLANT(packed, 500, 500, "infinity", "500.0 * 500.0");
  printf("planted %d|any|1|infinity|A * B + C\n", matrix_line);
  launch(matrix, 0x1p100, 1);
  PLANT(one_over, 0, 1, "infinity", "1 / 0.0 gives inf");
  PLANT(wide_one_over, 0, 1, "infinity", "1 / 0.0 gives inf");
  PLANT(half_by_zero, 5, 0, "infinity", "1 / 0.0 gives inf");
  PLANT(cancelled, INFINITY, INFINITY, "NaN", "inf + -inf gives NaN");
  PLANT(times_zero, 0, INFINITY, "NaN", "gives NaN");
  PLANT(mask_by_product, 3, 1, "NaN", "gives NaN");
  PLANT(endless_sine, INFINITY, 1, "NaN", "gives NaN");
  printf("planted %d|any|32|NaN|inf gives NaN\n", softmax_line);
  launch(softmax, 0, 1);
}

void library() {
  PLANT(log_of_zero, 0, 1, "infinity", "at 0.0, gives -inf");
  PLANT(log10_of_zero, 0, 1, "infinity", "gives -inf");
  PLANT_MANY(log1p_at_pole, -1, 1, "infinity", "inf");
  PLANT_MANY(power_at_pole, 0, -1, "infinity", "gives inf");
  PLANT_MANY(power_of_negative, -2, 0.5, "NaN", "gives NaN");
  PLANT_MANY(large_power, 10, 50, "infinity", "gives inf");
  PLANT_MANY(large_exp, 100, 1, "infinity", "gives inf");
  PLANT_MANY(large_expm1, 100, 1, "infinity", "gives inf");
  PLANT_MANY(large_sinh, 100, 1, "infinity", "gives inf");
  PLANT_MANY(arc_cosine, 2, 1, "NaN", "gives NaN");
  PLANT_MANY(area_tangent, 2, 1, "infinity", "gives inf");
  PLANT_MANY(large_gamma, 50, 1, "infinity", "gives inf");
  PLANT_MANY(log_gamma, 0, 1, "infinity", "inf");
  PLANT_MANY(inverse_erf, 2, 1, "infinity", "inf");
  PLANT_MANY(wide_exp, 1000, 1, "infinity", "at 1000.0, gives inf");
  PLANT_MANY(wide_log_of_zero, 0, 1, "infinity", "gives -inf");
  PLANT_MANY(wide_logarithm, -2, 1, "NaN", "gives NaN");
  PLANT_MANY(wide_inverse_root, 0, 1, "infinity", "1 / sqrt(0.0)");
  PLANT_MANY(wide_power_at_pole, 0, -1, "infinity", "gives inf");
  PLANT_MANY(wide_large_power, 10, 400, "infinity", "gives inf");
  PLANT_MANY(wide_power_of_negative, -2, 0.5, "NaN", "gives NaN");
  PLANT_MANY(wide_arc_sine, 2, 1, "NaN", "gives NaN");
  PLANT_MANY(wide_cosh, 1000, 1, "infinity", "gives inf");
}

void ways_out() {
  PLANT(called, 1e30, 1e30, "infinity", "1e30 * 1e30 gives inf");
  PLANT(staged, 1e30, 1e30, "infinity", "1e30 * 1e30 gives inf");
  PLANT(matrix_store, 70000, 1, "infinity", "converting 70000.0");
  PLANT(cut_to_brain, 1e30, 1e30, "infinity", "1e30 * 1e30 gives inf");
  PLANT(bulk, 1e30, 1e30, "infinity", "1e30 * 1e30 gives inf");
  printf("planted %d|any|0|infinity|1 / 0.0\n", tiled_line);
  launch_tiled(19, 5);
  PLANT_MANY(atomic_float, 3e38, 1, "infinity", "adding 3e38");
  PLANT_MANY(atomic_double, -1e308, 1, "infinity", "gives -inf");
  PLANT_MANY(atomic_half, 4096, 1, "infinity", "4096.0");
  PLANT_MANY(atomic_halves, 4096, 1, "infinity", "adding 4096.0");
  PLANT_MANY(atomic_brains, 0x1p126, 1, "infinity", "gives inf");
  PLANT_MANY(atomic_vector, 3e38, 1, "infinity", "adding 3e38");
  PLANT_MANY(atomic_shared, 3e38, 1, "infinity", "gives inf");
  PLANT(scaled_e4m3, 0, 0, "NaN", "0.0 / 0.0");
}

void bulk_sums() {
  PLANT_MANY(bulk_float, 1e38, 1, "infinity", "adding 1e38");
  PLANT_MANY(bulk_loaded, -1e38, 1, "infinity", "gives -inf");
  PLANT_MANY(bulk_double, 1e308, 1, "infinity", "gives inf");
  PLANT_MANY(bulk_half, 20000, 1, "infinity", "adding 20000.0");
  PLANT_MANY(bulk_brain, 0x1p126, 1, "infinity", "gives inf");
  printf("planted %d|any|0|infinity|adding 2e38\n", tiled_sum_line);
  launch_tiled(15, 4, tiled_sum, 2);
}

// The tool cannot tell whether this overflows.
void unknown_format() { launch(to_e3m4, 100, 1); }

// This and the next are also run as built with -G.
void bytes_and_remainders() {
  PLANT(to_e4m3, 2000, 1, "NaN", "2000.0 to 8 bits");
  PLANT(to_e5m2, -1e5, 1, "infinity", "100000.0 to 8 bits");
  PLANT(to_e4m3_fnuz, -250, 1, "NaN", "250.0 to 8 bits");
  PLANT(to_e5m2_fnuz, 62000, 1, "NaN", "62000.0 to 8 bits");
  PLANT(half_to_e4m3, 480, 1, "NaN", "480.0 to 8 bits");
  PLANT_MANY(modulo_zero, 5, 0, "NaN", "gives NaN");
  PLANT_MANY(wide_modulo_zero, 5, 0, "NaN", "gives NaN");
  PLANT_MANY(remainder_of_zero, 5, 0, "NaN", "gives NaN");
  PLANT_MANY(wide_remainder_of_zero, 5, 0, "NaN", "gives NaN");
}

void innocent_bytes_and_remainders() {
  launch(to_e4m3, 448, 1);
  launch(to_e4m3, NAN, 1);
  launch(to_e5m2, INFINITY, 1);
  launch(to_e4m3_fnuz, -240, 1);
  launch(to_e4m3_fnuz, NAN, 1);
  launch(saturated_fnuz, 1e4, 1);
  launch(half_to_e4m3, 464, 1);
  launch(exponent_digit, 65536, 1);
  launch(scaled_e4m3, 2000, 0);
  launch(quantized, 5, 0);
  launch(modulo_zero, 1e30, 1e-30);
  launch(wide_modulo_zero, NAN, 3);
  launch(modulo_zero, NAN, 3);
  launch(remainder_of_zero, 7, INFINITY);
}

// The logarithm of zeros is the one cause. It is passed on, and multiplied by the zeros, in a graph that runs twice.
void one_cause() {
  float *numbers = (float *)zeros(8 * ALL), *logarithms = (float *)zeros(8 * ALL);
  float *scaled = (float *)zeros(8 * ALL), *products = (float *)zeros(8 * ALL);
  cudaStream_t stream = new_stream();
  cudaGraph_t graph;
  cudaGraphExec_t replay;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  unrolled<<<1, THREADS, 0, stream>>>(numbers, logarithms);
  fused<<<2, THREADS, 0, stream>>>(logarithms, scaled);
  CHECK(cudaMemsetAsync(scaled + ALL, 0, ALL * sizeof(float), stream));
  times_zero<<<2, THREADS, 0, stream>>>(scaled, products);
  CHECK(cudaStreamEndCapture(stream, &graph));
  CHECK(cudaGraphInstantiate(&replay, graph));
  for (int round = 0; round < 2; ++round) CHECK(cudaGraphLaunch(replay, stream));
  show((int *)products, 8 * ALL);
  printf("planted %d|any|%d|infinity|it led to NaN\n", unrolled_line, 2 * 4 * THREADS);
  printf("planted %d|any|0|infinity|2 launches passed it on, first fused\n", unrolled_line);
}

void innocent() {
  launch(root_of_zero, 0, 1);
  launch(tiny_divisor, 1e-40, 1e-39);
  launch(whole_divisor, 7, 0);
  launch(mask, 3, -1);
  launch(passed_on, NAN, 2);
  launch(passed_on, INFINITY, 2);
  launch(large, 1e19, 1e19);
  launch(saturated, 1e30, 1e30);
  launch(half_product, 200, 200);
  launch(matrix, INFINITY, 1);
  launch(matrix, NAN, 1);
  launch(tangent, 45, 1);
  launch(sigmoid, -100, 1);
  launch(silu, -120, 1);
  launch(wide_sigmoid, -1000, 1);
  launch(wide_exp, -1000, 1);
  launch(clamped, 1e30, 1e30);
  launch(masked_product, -1e30, 1e30);
  launch(masked_sigmoid, -100, -INFINITY);
  launch(top_k, 1, 5);
  launch(empty_row, 1, 0);
  launch(sum, -FLT_MAX, 1e35);
  launch(half_sum, -65504, -100);
  launch(widened_sum, -100, -65504);
  launch(brain_sum, -0x1.fep127, -0x1.fep127);
  launch(to_half, -FLT_MAX, 1);
  launch(by_zero, -INFINITY, 0.7);
  launch(log_of_zero, NAN, 1);
  launch(large_power, INFINITY, 2);
  launch(integers, 0x7fc00000, 0);
  launch(softmax, 5, 1);
  launch(atomic_half, 100, 1);
  launch(atomic_float, -INFINITY, 1);
  launch_tiled(20, 0);
  launch_tiled(0, 6);
  launch(bulk_float, 0x1p125, 1);
  launch(bulk_float, -INFINITY, 1);
  launch(bulk_loaded, INFINITY, 1);
  launch(bulk_half, 8192, 1);
  launch_tiled(0, 0, tiled_sum, 1);
  launch_tiled(16, 0, tiled_sum, 2);
  launch_tiled(0, 5, tiled_sum, 2);
}

int main(int argc, char **argv) {
  return run({SCENARIO(planted), SCENARIO(library), SCENARIO(ways_out), SCENARIO(one_cause), SCENARIO(innocent),
              SCENARIO(bulk_sums), SCENARIO(unknown_format), SCENARIO(bytes_and_remainders), SCENARIO(innocent_bytes_and_remainders)}, argc, argv);
}
