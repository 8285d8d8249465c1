// What the checkers' probes ask of an access and of a block's shared memory.
#pragma once

#include <gpuinst.cuh>

// The bits of a shared address above these name a block of the cluster.
constexpr uint32_t SHARED_MASK = 0xffffff;

// The lowest five bits of each checker's form, as `packed` of gpuinst-checks/src/code.rs makes them.
struct AccessForm {
  uint32_t bits;

  __device__ uint32_t width() const { return 1 << (bits & 7); }
  __device__ uint32_t lanes() const { return 32 >> (bits >> 3 & 3); }
};

__device__ __forceinline__ uint32_t shared_bytes(uint32_t static_bytes) {
  uint32_t dynamic;
  asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(dynamic));
  return static_bytes + dynamic;
}

__device__ __forceinline__ uint32_t to_shared(uint64_t generic) {
  return __cvta_generic_to_shared(reinterpret_cast<const void*>(generic));
}
