// Wide operands, memory and control flow that compile for every architecture from sm_75 on.

#include <cuda_fp16.h>

__constant__ double table[8000];

__noinline__ __device__ double callee(double x, long long n) { return n % 7 ? x / n : rint(x) + table[n]; }

extern "C" __global__ void scalars(double* reals, long long* integers, float* singles, __half2* halves) {
    int i = threadIdx.x;
    long long n = integers[i];
    double x = reals[i];
    while (n > 5 && x < table[7000]) {
        x = fma(x, x, double(singles[n])) + callee(x, n);
        n = n / 3 + (long long)x + __mul64hi(n, clock64());
        singles[i] += float(n) * float(x) + __shfl_xor_sync(__activemask(), i, 1) + __match_any_sync(~0u, n);
    }
    halves[i] = __hfma2(halves[i], halves[n], __float2half2_rn(1.5f));
    reals[i] = x;
    integers[i] = min(n, integers[i + 1]) + __syncthreads_count(x > 1) + __ballot_sync(~0u, n > 2);
}

extern "C" __global__ void memory(uint4* data, unsigned long long* sums, cudaTextureObject_t texture,
                                  cudaSurfaceObject_t surface, int n) {
    __shared__ uint4 tile[256];
    int i = threadIdx.x;
    uint4 local[8];
    for (int j = 0; j < 8; j++) local[j] = data[i + 32 * j];
    tile[i] = local[n & 7];
#if __CUDA_ARCH__ >= 800
    unsigned to = __cvta_generic_to_shared(tile + i + 1);
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16; cp.async.wait_all;" ::"r"(to), "l"(data + i));
#endif
    __syncthreads();
    uint4* either = n ? data : tile;
    either[i] = either[n + i];
    atomicAdd(sums + i, atomicCAS(sums, tile[n].x, atomicAdd(&tile[i].y, n)));
    float4 color = tex2D<float4>(texture, i, n), flat = tex1Dfetch<float4>(texture, i);
    color.x += tex3DLod<float2>(texture, flat.x, flat.y, flat.z, flat.w).y;
    surf2Dwrite(color, surface, 16 * i, surf1Dread<int>(surface, 4 * i));
}

extern "C" __global__ void matrices(float4* data, int4* counts) {
    __shared__ float4 tile[64];
    int i = threadIdx.x;
    float4 d = tile[i] = data[i];
    int4 n = counts[i];
    unsigned a[4], row = __cvta_generic_to_shared(tile + i);
    __syncthreads();
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(a[0]), "=r"(a[1]), "=r"(a[2]), "=r"(a[3])
                 : "r"(row)
                 : "memory");
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
                 : "+f"(d.x), "+f"(d.y), "+f"(d.z), "+f"(d.w)
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]));
    asm volatile("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0,%1}, {%2}, {%3}, {%0,%1};"
                 : "+r"(n.x), "+r"(n.y)
                 : "r"(a[2]), "r"(a[3]));
#if __CUDA_ARCH__ >= 1000
    float2 pair = __ffma2_rn(make_float2(d.x, d.y), make_float2(d.z, d.w), make_float2(d.x, d.x));
    asm volatile("st.global.v8.f32 [%0], {%1,%2,%3,%4,%5,%6,%1,%2};" ::"l"(data + 64), "f"(pair.x), "f"(pair.y),
                 "f"(d.x), "f"(d.y), "f"(d.z), "f"(d.w));
#endif
    data[i] = d;
    counts[i] = n;
}
