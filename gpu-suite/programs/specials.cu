// Planted NaNs and infinities for nan_check, and code that passes through both and is right.
//
// Thread 37 of block 1 gets the odd operands, and all others get 1. For each finding the program prints
// "planted LINE|THREAD|TIMES|KIND|WORDS" as faults.cu does.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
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
  // The slow part of the division takes the reciprocal again.
  printf("planted %d|37|2|infinity|1 / 0.0\n", wide_by_zero_line);
  launch(wide_by_zero, 5, 0);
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
}

void innocent() {
  launch(root_of_zero, 0, 1);
  launch(tiny_divisor, 1e-40, 1e-39);
  launch(whole_divisor, 7, 0);
  launch(mask, 3, -1);
  launch(passed_on, NAN, 2);
  launch(passed_on, INFINITY, 0);
  launch(large, 1e19, 1e19);
  launch(saturated, 1e30, 1e30);
  launch(half_product, 200, 200);
  launch(matrix, INFINITY, 1);
}

int main(int argc, char **argv) { return run({SCENARIO(planted), SCENARIO(innocent)}, argc, argv); }
