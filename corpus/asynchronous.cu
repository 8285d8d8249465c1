// Asynchronous copies, the tensor memory accelerator, transaction barriers and clusters.

#include <cooperative_groups.h>
#include <cuda.h>

#include <cstdint>

namespace cg = cooperative_groups;

__device__ unsigned shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

__device__ void wait(unsigned barrier, unsigned phase) {
    asm volatile(
        "{ .reg .pred done; again: mbarrier.try_wait.parity.shared.b64 done, [%0], %1; @!done bra again; }" ::
            "r"(barrier),
        "r"(phase)
        : "memory");
}

#if __CUDA_ARCH__ >= 800
extern "C" __global__ void async_copies(uint4* data, int size) {
    __shared__ uint4 tile[512];
    __shared__ uint64_t barrier;
    unsigned to = shared_address(tile + threadIdx.x), at = shared_address(&barrier), ready;
    const uint4* from = data + threadIdx.x;
    uint64_t state;
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(at), "r"(size));
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(to), "l"(from));
    asm volatile("cp.async.ca.shared.global [%0+8], [%1], 8, %2;" ::"r"(to), "l"(from), "r"(size));
    asm volatile("cp.async.commit_group;");
    asm volatile("cp.async.cg.shared.global.L2::128B [%0+4096], [%1], 16;" ::"r"(to), "l"(from));
    asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(at));
    asm volatile("cp.async.wait_group 1;" ::: "memory");
    asm volatile("mbarrier.arrive.shared.b64 %0, [%1];" : "=l"(state) : "r"(at));
    asm volatile("{ .reg .pred done; mbarrier.test_wait.shared.b64 done, [%1], %2; selp.u32 %0, 1, 0, done; }"
                 : "=r"(ready)
                 : "r"(at), "l"(state)
                 : "memory");
    asm volatile("mbarrier.arrive_drop.shared.b64 _, [%0];" ::"r"(at));
    asm volatile("mbarrier.inval.shared.b64 [%0];" ::"r"(at));
    data[threadIdx.x] = tile[threadIdx.x + ready];
}
#endif

#if __CUDA_ARCH__ >= 900
#define LOAD "shared::cluster.global.mbarrier::complete_tx::bytes"

extern "C" __global__ void __cluster_dims__(2, 1, 1)
    tensor_copies(const __grid_constant__ CUtensorMap map, float* data, int x, int y, uint64_t policy) {
    __shared__ alignas(128) float tile[1024];
    __shared__ uint64_t barrier;
    unsigned to = shared_address(tile), at = shared_address(&barrier), leader;
    asm volatile("{ .reg .pred one; elect.sync _|one, 0xffffffff; selp.u32 %0, 1, 0, one; }" : "=r"(leader));
    if (leader) {
        asm volatile("prefetch.tensormap [%0];" ::"l"(&map));
        asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.mbarrier_init.release.cluster;" ::"r"(at));
        asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 4096;" ::"r"(at));
        asm volatile("cp.async.bulk." LOAD " [%0], [%1], 512, [%2];" ::"r"(to), "l"(data), "r"(at));
        asm volatile("cp.async.bulk.tensor.1d." LOAD " [%0], [%1, {%3}], [%2];" ::"r"(to), "l"(&map), "r"(at),
                     "r"(x));
#if __CUDA_ARCH__ < 1200
        asm volatile("cp.async.bulk.tensor.2d." LOAD
                     ".multicast::cluster [%0], [%1, {%3,%4}], [%2], %5;" ::"r"(to),
                     "l"(&map), "r"(at), "r"(x), "r"(y), "h"(uint16_t(3)));
#endif
        asm volatile("cp.async.bulk.tensor.5d." LOAD
                     ".L2::cache_hint [%0], [%1, {%3,%4,%3,%4,%3}], [%2], %5;" ::"r"(to),
                     "l"(&map), "r"(at), "r"(x), "r"(y), "l"(policy));
        asm volatile("cp.async.bulk.tensor.4d.im2col." LOAD
                     " [%0], [%1, {%3,%4,%3,%4}], [%2], {%5,%5};" ::"r"(to),
                     "l"(&map), "r"(at), "r"(x), "r"(y), "h"(uint16_t(y)));
        asm volatile("cp.async.bulk.prefetch.tensor.3d.L2.global [%0, {%1,%2,%1}];" ::"l"(&map), "r"(x),
                     "r"(y));
        asm volatile("cp.async.bulk.prefetch.L2.global [%0], 256;" ::"l"(data));
    }
    wait(at, 0);
    tile[threadIdx.x] *= 2;
    asm volatile("fence.proxy.async;" ::: "memory");
    __syncthreads();
    if (leader) {
        asm volatile("fence.proxy.tensormap::generic.acquire.gpu [%0], 128;" ::"l"(data));
        asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 512;" ::"l"(data), "r"(to));
        asm volatile(
            "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f32 [%0], [%1], 512;" ::"l"(data),
            "r"(to));
        asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%2,%3}], [%1];" ::"l"(&map),
                     "r"(to), "r"(x), "r"(y));
        asm volatile(
            "cp.reduce.async.bulk.tensor.3d.global.shared::cta.max.bulk_group [%0, {%2,%3,%2}], [%1];" ::"l"(
                &map),
            "r"(to), "r"(x), "r"(y));
        asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;");
    }
}

extern "C" __global__ void __cluster_dims__(4, 1, 1) clusters(int* data) {
    __shared__ alignas(16) int tile[256];
    __shared__ uint64_t barrier;
    cg::cluster_group cluster = cg::this_cluster();
    unsigned peer = (cluster.block_rank() + 1) % cluster.num_blocks(), to, at;
    asm volatile("griddepcontrol.wait;");
    int x = tile[threadIdx.x] = data[threadIdx.x];
    cluster.sync();
    int* remote = cluster.map_shared_rank(tile, peer);
    x += remote[threadIdx.x] + atomicAdd(remote, x);
    asm("mapa.shared::cluster.u32 %0, %1, %2;"
        : "=r"(to)
        : "r"(shared_address(tile + 4 * threadIdx.x)), "r"(peer));
    asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(at) : "r"(shared_address(&barrier)), "r"(peer));
    asm volatile(
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%2,%2,%2,%2}, [%1];" ::"r"(
            to),
        "r"(at), "r"(x));
    asm volatile(
        "red.async.relaxed.cluster.shared::cluster.mbarrier::complete_tx::bytes.add.u32 [%0], %2, [%1];" ::
            "r"(to),
        "r"(at), "r"(x));
    asm volatile("mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%0];" ::"r"(at));
    wait(shared_address(&barrier), 0);
    asm volatile("griddepcontrol.launch_dependents;");
    cluster.sync();
    data[threadIdx.x] = tile[threadIdx.x];
}
#endif
