// Shuffles, votes, matches, reductions and barriers, both converged and under divergence.
// cubin warp: -lineinfo
// cubin warp_plain:

#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>

namespace cg = cooperative_groups;

__device__ __forceinline__ unsigned collectives(unsigned mask, unsigned x) {
    int same;
    x += __shfl_sync(mask, x, x & 31) + __shfl_up_sync(mask, x, 1) + __shfl_down_sync(mask, x, x, 8);
    x += __shfl_xor_sync(mask, double(x), 4);
    x += __ballot_sync(mask, x & 1) + __any_sync(mask, x > 9) + __all_sync(mask, x < 99) +
         __uni_sync(mask, x & 2);
    x += __match_any_sync(mask, x) + __match_all_sync(mask, x * 5ull << 20, &same);
    __syncwarp(mask);
#if __CUDA_ARCH__ >= 800
    return same + __reduce_add_sync(mask, x) + __reduce_min_sync(mask, int(x)) + __reduce_xor_sync(mask, x);
#else
    return same + x;
#endif
}

extern "C" __global__ void converged(unsigned* data) {
    data[threadIdx.x] = collectives(~0u, data[threadIdx.x]);
}

extern "C" __global__ void diverged(unsigned* data, const unsigned* masks) {
    unsigned x = data[threadIdx.x];
    while (x % 7) {
        if (x & 1) x = collectives(masks[threadIdx.x], x);
        else x = collectives(__activemask(), x / 2);
    }
    data[threadIdx.x] = x;
}

extern "C" __global__ void barriers(int* data, int id) {
    int x = data[threadIdx.x];
    x += __syncthreads_count(x > 1) + __syncthreads_and(x > 2) + __syncthreads_or(x > 3);
    if (threadIdx.x < 64) asm volatile("bar.arrive 1, 128;");
    else asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(x));
    asm volatile("barrier.sync %0;" ::"r"(x));
    data[threadIdx.x] = x;
}

extern "C" __global__ void groups(float* data) {
    float x = data[threadIdx.x];
    auto tile = cg::tiled_partition<16>(cg::this_thread_block());
    x = cg::reduce(tile, x, cg::plus<float>());
    if (x > 0) {
        auto active = cg::coalesced_threads();
        x = cg::inclusive_scan(cg::labeled_partition(active, int(x) & 3), x);
        cg::invoke_one(active, [&] { atomicAdd(data, x); });
    }
    cg::this_grid().sync();
    data[threadIdx.x] = x;
}
