// Integer, floating-point and packed arithmetic, conversions and the maths library.

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <cstdint>

// Each result is stored apart from the others, so that none is optimised away.
template <typename T>
struct Sink {
    T* next;
    __device__ explicit Sink(T* out) : next(out + threadIdx.x) {}
    template <typename... Values>
    __device__ void operator()(Values... values) {
        ((*next = static_cast<T>(values), next += 1024), ...);
    }
};

template <typename T>
__global__ void integers(const T* in, T* out, T uniform) {
    T a = in[threadIdx.x], b = in[threadIdx.x + 32], c = in[threadIdx.x + 64];
    Sink<T> keep(out);
    keep(a + b + c, a - b, a * b + c, a / b, a % c, a / 7, a % 10, a * 8, a * uniform, a * 65536, -a);
    keep(a << b, a >> c, a << 3, a >> 5, (a << 4) + b, a & b | ~c, a ^ b ^ uniform);
    keep(min(a, b), max(a, uniform), a < b && b != c ? a : c, a >= uniform || c == 5, a < 1 ? -a : a);
}
template __global__ void integers(const int8_t*, int8_t*, int8_t);
template __global__ void integers(const uint16_t*, uint16_t*, uint16_t);
template __global__ void integers(const int*, int*, int);
template __global__ void integers(const unsigned*, unsigned*, unsigned);
template __global__ void integers(const int64_t*, int64_t*, int64_t);
template __global__ void integers(const uint64_t*, uint64_t*, uint64_t);

extern "C" __global__ void wide_integers(const __int128* in, __int128* out) {
    __int128 a = in[threadIdx.x], b = in[threadIdx.x + 32];
    Sink<__int128> keep(out);
    keep(a + b, a * b, a >> int(b), a < b);
}

extern "C" __global__ void bit_tricks(const unsigned* in, unsigned* out) {
    unsigned a = in[threadIdx.x], b = in[threadIdx.x + 32], c = in[threadIdx.x + 64], mask, extended, packed;
    asm("bmsk.clamp.b32 %0, %1, %2;" : "=r"(mask) : "r"(a), "r"(b));
    asm("szext.wrap.s32 %0, %1, %2;" : "=r"(extended) : "r"(a), "r"(b));
    asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %3;" : "=r"(packed) : "r"(a), "r"(b), "r"(c));
    Sink<unsigned> keep(out);
    keep(mask, extended, packed, __popc(a), __clz(a), __ffs(b), __brev(c), __fns(a, b, c));
    keep(__byte_perm(a, b, c), __funnelshift_l(a, b, c), __funnelshift_rc(a, b, c), __mul24(a, b));
    keep(__umulhi(a, b), __mulhi(a, b), __umul64hi(uint64_t(a) << 32 | b, ~uint64_t(c)), __sad(a, b, c));
    keep(__dp4a(a, b, c), __dp2a_lo(int(a), int(b), int(c)), __dp2a_hi(a, b, c));
    keep(__vabsdiffu4(a, b), __vsadu4(a, b), __vadd2(a, b), __vmaxs2(a, c), __vcmpltu4(a, b),
         __vaddss4(a, b));
    keep(__vimax3_s32(a, b, c), __viaddmin_u32(a, b, c), __viaddmax_s16x2_relu(a, b, c),
         __vimin3_u16x2(a, b, c));
    bool greater;
    keep(__vibmax_s32(a, b, &greater));
    keep(greater);
}

// Arithmetic on parameters and block indices goes to the uniform data path.
extern "C" __global__ void uniform_arithmetic(unsigned* out, unsigned a, unsigned b, uint64_t c, int rounds) {
    unsigned x = blockIdx.x;
#pragma unroll 1
    for (int i = 0; i < rounds; i++) {
        x = x * a + __popc(x) + __clz(b ^ x) + __brev(x) + __byte_perm(x, a, 0x3120) + int8_t(x);
        c += uint64_t(x) * b + (c >> (x & 31));
        out[c + threadIdx.x] = x > a && i != b ? x << 3 : x & b;
    }
}

// More conditions than there are predicates, which get packed into registers.
extern "C" __global__ void many_conditions(const int* in, float* out, int rounds) {
    bool wanted[24];
    unsigned flags = in[threadIdx.x + 4096];
    for (int i = 0; i < 24; i++) wanted[i] = in[threadIdx.x + 32 * i] > rounds;
#pragma unroll 1
    for (int round = 0; round < rounds; round++, out += 4096, flags = flags * 3 + 1) {
        for (int i = 0; i < 24; i++)
            if (wanted[i]) out[threadIdx.x + 32 * i] += 1;
        for (int i = 0; i < 16; i++)
            if (flags >> i & 1) out[threadIdx.x + 32 * i + 1024] = 0;
    }
}

template <typename T>
__global__ void reals(const T* in, T* out, T uniform) {
    T a = in[threadIdx.x], b = in[threadIdx.x + 32], c = in[threadIdx.x + 64];
    Sink<T> keep(out);
    keep(a + b, a * uniform, fma(a, b, -c), a / b, T(1) / c, fmin(a, b), fmax(fabs(a), uniform),
         a * T(0.3) + 2);
    keep(a < b ? a : c, !(a >= b), isnan(a), isinf(b), copysign(a, b), floor(a), ceil(b), trunc(c), rint(a));
    keep(sqrt(a), rsqrt(b), cbrt(c), exp(a), exp2(b), log(c), log1p(a), pow(a, b), sin(a), cos(b), tan(c));
    keep(atan2(a, b), asin(c), tanh(a), erf(b), lgamma(c), fmod(a, b), hypot(a, c), ldexp(a, int(b)));
}
template __global__ void reals(const float*, float*, float);
template __global__ void reals(const double*, double*, double);

extern "C" __global__ void roundings(const float* in, double* out) {
    float a = in[threadIdx.x], b = in[threadIdx.x + 32], tanh;
    double x = out[threadIdx.x], y = out[threadIdx.x + 32];
    asm("tanh.approx.f32 %0, %1;" : "=f"(tanh) : "f"(a));
    Sink<double> keep(out);
    keep(__fadd_rd(a, b), __fmul_ru(a, b), __fmaf_rz(a, b, a), __saturatef(a + b), __fdividef(a, b), tanh);
    keep(__sinf(a), __cosf(b), __log2f(a), __expf(b), __frcp_rz(a), __fsqrt_ru(b));
    keep(__dadd_rd(x, y), __dmul_ru(x, y), __fma_rz(x, y, x), __double2float_rd(x), __float2int_ru(a));
    keep(__double2ll_rd(x), __float2ull_rn(b), __ll2float_rz(__double_as_longlong(y)));
}

template <typename From, typename... To>
__device__ void convert(const void* in, void* out) {
    From value = static_cast<const From*>(in)[threadIdx.x];
    int slot = 0;
    ((static_cast<To*>(out)[threadIdx.x + 8192 * slot++] = static_cast<To>(value)), ...);
}

template <typename From>
__global__ void conversions(const void* in, void* out) {
    convert<From, int8_t, uint8_t, short, unsigned short, int, unsigned, long long, unsigned long long,
            __half, __nv_bfloat16, float, double>(in, out);
}
template __global__ void conversions<short>(const void*, void*);
template __global__ void conversions<unsigned>(const void*, void*);
template __global__ void conversions<long long>(const void*, void*);
template __global__ void conversions<__half>(const void*, void*);
template __global__ void conversions<float>(const void*, void*);
template __global__ void conversions<double>(const void*, void*);

extern "C" __global__ void narrow_conversions(const float2* in, unsigned* out) {
    float2 pair = in[threadIdx.x];
    unsigned tf32 = 0;
#if __CUDA_ARCH__ >= 800
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(tf32) : "f"(pair.x));
#endif
    __nv_fp8x2_storage_t e4m3 = __nv_cvt_float2_to_fp8x2(pair, __NV_SATFINITE, __NV_E4M3);
    __half2_raw halves = __nv_cvt_fp8x2_to_halfraw2(out[threadIdx.x], __NV_E5M2);
    Sink<unsigned> keep(out);
    keep(tf32, e4m3, halves.x, __nv_cvt_halfraw2_to_fp8x2(halves, __NV_SATFINITE, __NV_E4M3));
    keep(__nv_cvt_float_to_fp8(pair.y, __NV_SATFINITE, __NV_E5M2),
         __bfloat162int_rz(__float2bfloat16_rz(pair.x)));
}

template <typename Pair>
__global__ void packed(const Pair* in, Pair* out) {
    Pair a = in[threadIdx.x], b = in[threadIdx.x + 32], c = in[threadIdx.x + 64];
    Sink<Pair> keep(out);
    keep(a + b, a * b, __hfma2(a, b, c), __hfma2_relu(a, b, c), __hadd2_sat(a, c), a / b, __habs2(a), -b);
    keep(__hmin2(a, b), __hmax2_nan(a, c), __hmax2(__hmax2(a, b), c), __hlt2(a, b), __hbgeu2(a, b) ? a : c);
    keep(h2exp(a), h2log2(b), h2rsqrt(c), h2floor(a), h2sin(b), __lowhigh2highlow(a),
         Pair(a.x * b.y, c.x + a.y));
}
template __global__ void packed(const __half2*, __half2*);
#if __CUDA_ARCH__ >= 800
template __global__ void packed(const __nv_bfloat162*, __nv_bfloat162*);
#endif

#if __CUDA_ARCH__ >= 1000
extern "C" __global__ void packed_floats(float2* data, float uniform) {
    float2 a = data[threadIdx.x], b = data[threadIdx.x + 32], c = data[threadIdx.x + 64];
    Sink<float2> keep(data);
    keep(__ffma2_rn(a, b, c), __fadd2_rn(a, make_float2(b.y, b.x)), __fmul2_rn(a, make_float2(uniform, uniform)));
    keep(make_float2(uniform * blockIdx.x + 3, fmaxf(uniform, 1)));
}
#endif

extern "C" __global__ void special_registers(uint64_t* out) {
    uint64_t time;
    unsigned sm, lanes;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    asm volatile("mov.u32 %0, %%smid;" : "=r"(sm));
    asm volatile("mov.u32 %0, %%lanemask_lt;" : "=r"(lanes));
    __nanosleep(sm);
    __prof_trigger(3);
    Sink<uint64_t> keep(out);
    keep(time, sm, lanes, clock(), clock64(), threadIdx.z, blockIdx.y, gridDim.x);
}
