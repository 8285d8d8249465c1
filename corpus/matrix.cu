// Tensor-core instructions of a warp and of a warp group, with the loads and stores that feed them.

#include <cstdint>

#define OUT2(kind, v) "+" kind(v[0]), "+" kind(v[1])
#define OUT4(kind, v) OUT2(kind, v), OUT2(kind, (v + 2))
#define OUT8(kind, v) OUT4(kind, v), OUT4(kind, (v + 4))
#define IN2(kind, v) kind(v[0]), kind(v[1])
#define IN4(kind, v) IN2(kind, v), IN2(kind, (v + 2))

template <typename T, int N>
struct Fragment {
    T v[N];
    __device__ explicit Fragment(const void* data) {
        for (int i = 0; i < N; i++) v[i] = static_cast<const T*>(data)[threadIdx.x + 128 * i];
    }
    __device__ void store(void* data) const {
        for (int i = 0; i < N; i++) static_cast<T*>(data)[threadIdx.x + 128 * i] = v[i];
    }
};

// The shapes with four accumulator registers, by their registers for A and B.
#define MMA_2_1(op, kind, d)                                        \
    asm volatile(op " {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};" \
                 : OUT4(kind, d.v)                                  \
                 : IN2("r", a.v), "r"(b.v[0]))
#define MMA_4_2(op, kind, d)                                                 \
    asm volatile(op " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
                 : OUT4(kind, d.v)                                           \
                 : IN4("r", a.v), IN2("r", b.v))
#define MMA_SPARSE(op, kind, d)                                                              \
    asm volatile(op " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9,%10,%11}, {%0,%1,%2,%3}, %12, 0;" \
                 : OUT4(kind, d.v)                                                           \
                 : IN4("r", a.v), IN4("r", b.v), "r"(metadata))
#define MMA "mma.sync.aligned."
#define SPARSE "mma.sp::ordered_metadata.sync.aligned."

extern "C" __global__ void warp_matrices(unsigned* data, float* reals, int* integers, unsigned metadata) {
    __shared__ uint4 tile[256];
    unsigned row = __cvta_generic_to_shared(tile + threadIdx.x);
    Fragment<unsigned, 4> a(data), b(data + 512), h(data + 1024);
    Fragment<float, 4> f(reals);
    Fragment<int, 4> n(integers);
#if __CUDA_ARCH__ >= 900
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1,%2,%3,%4};" ::"r"(row), IN4("r", a.v));
    asm volatile("stmatrix.sync.aligned.m8n8.x2.trans.shared.b16 [%0+512], {%1,%2};" ::"r"(row),
                 IN2("r", b.v));
#endif
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : OUT4("r", a.v)
                 : "r"(row));
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0,%1}, [%2+512];" : OUT2("r", b.v) : "r"(row));
    asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1+1024];" : "=r"(b.v[2]) : "r"(row));
    asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(b.v[3]));
    MMA_2_1(MMA "m16n8k8.row.col.f32.f16.f16.f32", "f", f);
#if __CUDA_ARCH__ >= 800
    MMA_2_1(MMA "m16n8k4.row.col.f32.tf32.tf32.f32", "f", f);
    MMA_4_2(MMA "m16n8k16.row.col.f32.bf16.bf16.f32", "f", f);
    MMA_4_2(MMA "m16n8k8.row.col.f32.tf32.tf32.f32", "f", f);
#endif
#if __CUDA_ARCH__ >= 890
    MMA_4_2(MMA "m16n8k32.row.col.f32.e4m3.e5m2.f32", "f", f);
#endif
#if __CUDA_ARCH__ >= 800
    MMA_SPARSE(SPARSE "m16n8k32.row.col.f32.f16.f16.f32", "f", f);
    MMA_2_1(MMA "m16n8k16.row.col.s32.u8.s8.s32", "r", n);
    MMA_4_2(MMA "m16n8k32.row.col.satfinite.s32.s8.s8.s32", "r", n);
    MMA_4_2(MMA "m16n8k256.row.col.s32.b1.b1.s32.and.popc", "r", n);
    MMA_SPARSE(SPARSE "m16n8k64.row.col.s32.s8.u8.s32", "r", n);
    asm volatile(MMA "m16n8k16.row.col.f16.f16.f16.f16 {%0,%1}, {%2,%3,%4,%5}, {%6,%7}, {%0,%1};"
                 : OUT2("r", h.v)
                 : IN4("r", a.v), IN2("r", b.v));
#else
    asm volatile(MMA "m8n8k16.row.col.s32.u8.s8.s32 {%0,%1}, {%2}, {%3}, {%0,%1};"
                 : OUT2("r", n.v)
                 : "r"(a.v[0]), "r"(b.v[0]));
#endif
    h.store(data);
    f.store(reals);
    n.store(integers);
}

#if __CUDA_ARCH__ >= 800
extern "C" __global__ void double_matrices(double* data) {
    Fragment<double, 8> a(data);
    Fragment<double, 4> b(data + 1024), d(data + 2048);
    asm volatile(MMA "m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"
                 : OUT2("d", d.v)
                 : "d"(a.v[0]), "d"(b.v[0]));
#if __CUDA_ARCH__ >= 900
    asm volatile(MMA
                 "m16n8k16.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5,%6,%7,%8,%9,%10,%11},"
                 "{%12,%13,%14,%15}, {%0,%1,%2,%3};"
                 : OUT4("d", d.v)
                 : IN4("d", a.v), IN4("d", (a.v + 4)), IN4("d", b.v));
#endif
    d.store(data);
}
#endif

#if __CUDA_ARCH__ == 900
// Eight accumulator registers. A comes from shared memory (%8) or from registers (%10-%13).
#define WGMMA(op, kind, d, operands)                                             \
    asm volatile(                                                                \
        "{ .reg .pred keep; setp.ne.u32 keep, %14, 0; wgmma.fence.sync.aligned;" \
        "wgmma.mma_async." op " {%0,%1,%2,%3,%4,%5,%6,%7}, " operands            \
        ";"                                                                      \
        "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0; }"    \
        : OUT8(kind, d.v)                                                        \
        : "l"(left), "l"(right), IN4("r", a.v), "r"(keep)                        \
        : "memory")

extern "C" __global__ void __launch_bounds__(384, 1)
    warp_group_matrices(unsigned* data, float* reals, uint64_t left, uint64_t right, unsigned keep) {
    if (threadIdx.x < 128) {
        asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
        return;
    }
    asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    Fragment<unsigned, 4> a(data);
    Fragment<unsigned, 8> n(data + 512);
    Fragment<float, 8> f(reals);
    WGMMA("sync.aligned.m64n16k16.f32.bf16.bf16", "f", f, "%8, %9, keep, 1, -1, 1, 0");
    WGMMA("sync.aligned.m64n16k16.f32.f16.f16", "f", f, "{%10,%11,%12,%13}, %9, 1, 1, 1, 1");
    WGMMA("sync.aligned.m64n16k8.f32.tf32.tf32", "f", f, "%8, %9, 1, 1, 1");
    WGMMA("sync.aligned.m64n16k32.f32.e4m3.e5m2", "f", f, "{%10,%11,%12,%13}, %9, keep, 1, 1");
    WGMMA("sp.sync.aligned.m64n16k32.f32.f16.f16", "f", f, "%8, %9, %10, 0, 1, 1, 1, 0, 0");
    WGMMA("sync.aligned.m64n32k16.f16.f16.f16", "r", n, "%8, %9, 1, 1, 1, 0, 0");
    WGMMA("sync.aligned.m64n16k32.s32.s8.u8", "r", n, "{%10,%11,%12,%13}, %9, 1");
    WGMMA("sync.aligned.m64n16k256.s32.b1.b1.and.popc", "r", n, "%8, %9, keep");
    n.store(data);
    f.store(reals);
}
#endif

#if __CUDA_ARCH__ / 100 == 10
// Blackwell's matrices are in tensor memory.
extern "C" __global__ void tensor_memory(unsigned* data, uint64_t left, uint64_t right, unsigned shape, int rounds) {
    __shared__ unsigned allocated;
    __shared__ uint64_t barrier;
    unsigned to = __cvta_generic_to_shared(&allocated), done = __cvta_generic_to_shared(&barrier);
    if (threadIdx.x < 32) {
        asm volatile("tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%0], 64;" ::"r"(to) : "memory");
        asm volatile("tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned;");
    }
    __syncthreads();
    unsigned at = allocated;
    Fragment<unsigned, 4> a(data);
    asm volatile("tcgen05.st.sync.aligned.32x32b.x4.b32 [%0], {%1,%2,%3,%4};" ::"r"(at), IN4("r", a.v));
    asm volatile("tcgen05.wait::st.sync.aligned; tcgen05.fence::before_thread_sync;" ::: "memory");
    __syncthreads();
    for (int round = 0; threadIdx.x == 0 && round < rounds; round++) {
        asm volatile("tcgen05.cp.cta_group::1.128x256b [%0], %1;" ::"r"(at + 32), "l"(left));
        asm volatile("{ .reg .pred keep; setp.ne.u32 keep, %4, 0;"
                     "tcgen05.mma.cta_group::1.kind::f16 [%0], %1, %2, %3, keep;"
                     "tcgen05.mma.cta_group::1.kind::f8f6f4 [%0], [%0+32], %2, %3, keep; }" ::"r"(at),
                     "l"(left + round), "l"(right), "r"(shape), "r"(round));
        asm volatile("tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [%0];" ::"r"(done));
    }
    __syncthreads();
    asm volatile("tcgen05.ld.sync.aligned.16x256b.x1.b32 {%0,%1,%2,%3}, [%4];" : OUT4("r", a.v) : "r"(at));
    asm volatile("tcgen05.wait::ld.sync.aligned;" ::: "memory");
    a.store(data);
    if (threadIdx.x < 32) asm volatile("tcgen05.dealloc.cta_group::1.sync.aligned.b32 %0, 64;" ::"r"(at));
}
#endif
