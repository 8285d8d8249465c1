// Loads, stores and atomics in every address space, textures and surfaces.

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <cuda/atomic>

__constant__ uint4 constants[64];

// The compiler cannot tell which space this points into.
template <typename T>
__device__ T* either(T* global, T* shared, int which) {
    return which ? global : shared;
}

template <typename T>
__global__ void copies(T* data, const T* __restrict__ source, int n) {
    __shared__ T tile[256];
    T local[16];
    int i = threadIdx.x;
    for (int j = 0; j < 16; j++) local[j] = source[i + 32 * j];
    tile[i] = local[n & 15];
    __syncthreads();
    T* generic = either(data, tile, n);
    generic[i + 1] = generic[n];
    data[i] = tile[255 - i];
    data[i + 256] = reinterpret_cast<const T*>(constants)[i & 15];
    data[i + 512] = reinterpret_cast<const T*>(constants)[n];
    __stcs(data + i + 768, __ldcg(source + n));
    __stwt(data + i + 1024, __ldlu(source + i));
    __stcg(data + i + 1280, __ldcv(source + i + 1));
    if (__isShared(generic + i)) data[n] = tile[0];
}
template __global__ void copies(signed char*, const signed char*, int);
template __global__ void copies(unsigned short*, const unsigned short*, int);
template __global__ void copies(float*, const float*, int);
template __global__ void copies(double*, const double*, int);
template __global__ void copies(uint4*, const uint4*, int);

#if __CUDA_ARCH__ >= 800
extern "C" __global__ void cache_control(float* data) {
    float* mine = data + 32 * threadIdx.x;
    uint64_t policy;
    float a, b;
    asm volatile("createpolicy.fractional.L2::evict_last.b64 %0, 0.5;" : "=l"(policy));
    asm volatile("ld.global.L2::cache_hint.f32 %0, [%1], %2;" : "=f"(a) : "l"(mine), "l"(policy));
    asm volatile("ld.global.L1::no_allocate.L2::256B.f32 %0, [%1 + 8];" : "=f"(b) : "l"(mine));
    asm volatile("prefetch.global.L2 [%0];" ::"l"(mine + 4096));
    asm volatile("discard.global.L2 [%0], 128;" ::"l"(mine + 8192));
    *mine = a + b;
    __threadfence_block();
    mine[1] = a;
    __threadfence();
    mine[2] = b;
    __threadfence_system();
}
#endif

template <typename T>
__device__ T integer_atomics(T* p, T x) {
    atomicAdd(p + 9, x);
    atomicMax(p + 10, x);
    atomicOr(p + 11, x);
    return atomicAdd(p, x) + atomicMin(p + 1, x) + atomicAnd(p + 2, x) + atomicXor(p + 3, x) +
           atomicExch(p + 4, x) + atomicCAS(p + 5, x, x + 1) + atomicAdd_system(p + 6, x) +
           atomicAdd_block(p + 7, 1);
}

template <typename T>
__global__ void atomics(T* data, int which) {
    __shared__ T tile[256];
    T x = data[threadIdx.x];
    x = integer_atomics(data + threadIdx.x, x);
    x = integer_atomics(tile + threadIdx.x, x);
    x = integer_atomics(either(data, tile, which) + threadIdx.x, x);
    cuda::atomic_ref<T, cuda::thread_scope_device> flag(data[1024]);
    while (flag.load(cuda::memory_order_acquire) != x) {
    }
    flag.store(x + 1, cuda::memory_order_release);
}
template __global__ void atomics(int*, int);
template __global__ void atomics(unsigned long long*, int);

template <typename T>
__global__ void real_atomics(T* data, int which) {
    __shared__ T tile[256];
    T x = atomicAdd(data + threadIdx.x, data[512]);
    x = atomicAdd(tile + threadIdx.x, x);
    x = atomicAdd(either(data, tile, which) + threadIdx.x, x);
    atomicAdd(data + 256 + threadIdx.x, x);
}
template __global__ void real_atomics(float*, int);
template __global__ void real_atomics(double*, int);
template __global__ void real_atomics(__half2*, int);
template __global__ void real_atomics(__nv_bfloat162*, int);

#if __CUDA_ARCH__ >= 900
extern "C" __global__ void wide_atomics(float4* vectors, unsigned __int128* wide, unsigned* counters) {
    __shared__ unsigned histogram[64];
    int i = threadIdx.x;
    vectors[i] = atomicAdd(vectors + 64, vectors[i]);
    atomicAdd(reinterpret_cast<float2*>(vectors) + i, make_float2(1, i));
    wide[i] = atomicCAS(wide + 64, wide[i], atomicExch(wide + 65, wide[i + 1]));
    atomicAdd(histogram + (atomicInc(counters, 63) ^ atomicDec(counters + 1, 63)), 1);
    __syncthreads();
    counters[i] = histogram[i];
}

extern "C" __global__ void multicast(float* data) {
    float sum;
    asm volatile("multimem.ld_reduce.relaxed.sys.global.add.f32 %0, [%1];"
                 : "=f"(sum)
                 : "l"(data + threadIdx.x));
    asm volatile("multimem.st.relaxed.sys.global.f32 [%0], %1;" ::"l"(data + threadIdx.x), "f"(sum));
}
#endif

extern "C" __global__ void textures(const cudaTextureObject_t* many, cudaTextureObject_t one, float4* out) {
    float4 at = out[threadIdx.x];
    float2 slope = make_float2(at.z, at.w);
    float4* next = out + threadIdx.x;
    for (cudaTextureObject_t texture : {one, many[threadIdx.x]}) {
        *(next += 32) = tex1Dfetch<float4>(texture, threadIdx.x);
        *(next += 32) = tex2D<float4>(texture, at.x, at.y);
        *(next += 32) = tex3DLod<float4>(texture, at.x, at.y, at.z, at.w);
        *(next += 32) = tex2Dgather<float4>(texture, at.x, at.y, 2);
        *(next += 32) = tex2DGrad<float4>(texture, at.x, at.y, slope, slope);
        *(next += 32) = texCubemapLayered<float4>(texture, at.x, at.y, at.z, 3);
        (next += 32)->x = tex1D<float>(texture, at.x) + tex2DLayered<float2>(texture, at.x, at.y, 1).y;
        int width;
        asm("txq.width.b32 %0, [%1];" : "=r"(width) : "l"(texture));
        next->y = width;
    }
}

extern "C" __global__ void surfaces(const cudaSurfaceObject_t* many, cudaSurfaceObject_t one) {
    int x = threadIdx.x, y = threadIdx.y;
    for (cudaSurfaceObject_t surface : {one, many[x]}) {
        surf1Dwrite(surf2Dread<unsigned char>(surface, x, y), surface, x);
        surf2Dwrite(surf3Dread<float4>(surface, 16 * x, y, 2, cudaBoundaryModeClamp), surface, 16 * x, y);
        surf2DLayeredwrite(surf1Dread<int2>(surface, 8 * x, cudaBoundaryModeZero), surface, 8 * x, y, 1);
        asm volatile("sured.b.add.2d.u32.trap [%0, {%1, %2}], %1;" ::"l"(surface), "r"(x), "r"(y));
    }
}
