// The blocks that kernels have from `malloc`, for memcheck.
//
// Each 16 bytes of the heap have an entry, which those 8 MiB apart share. An address whose entry is another's is not judged.
#pragma once

#include <gpuinst.cuh>

// As in tools/memcheck/src/heap.rs.
constexpr uint32_t HEAP_ENTRY_BITS = 19, PENDING_SIZES = 1 << 18;

struct Heap {
  static constexpr uint32_t GRANULE = 16;
  // An entry has a tag, these flags, and how many of its bytes a block has. Beside a block there is one that has none.
  static constexpr uint32_t TAG_AT = 7, IS_FREED = 64, IS_LAST = 32, BYTES = 31;

  // The entries, then the sizes that threads are asking for, and then whether one of those was lost.
  uint64_t* memory;

  __device__ uint32_t* entry(uint64_t address) const {
    return reinterpret_cast<uint32_t*>(memory) + address / GRANULE % (1 << HEAP_ENTRY_BITS);
  }
  __device__ volatile uint64_t& pending(uint32_t thread) const { return memory[(1 << HEAP_ENTRY_BITS) / 2 + thread % PENDING_SIZES]; }
  __device__ volatile uint64_t& is_off() const { return memory[(1 << HEAP_ENTRY_BITS) / 2 + PENDING_SIZES]; }

  __device__ static uint32_t tag(uint64_t address) { return address / GRANULE >> HEAP_ENTRY_BITS << TAG_AT; }
  __device__ static uint32_t state_in(uint32_t entry, uint64_t address) { return (entry ^ tag(address)) >> TAG_AT ? 0 : entry % (1 << TAG_AT); }

  // 0 if nothing is known.
  __device__ uint32_t state(uint64_t address) const { return state_in(*static_cast<volatile uint32_t*>(entry(address)), address); }
  __device__ void set(uint64_t address, uint32_t state) const { *static_cast<volatile uint32_t*>(entry(address)) = tag(address) | state; }

  __device__ bool is_faulty(uint64_t address) const {
    uint32_t found = state(address);
    return found != 0 & address % GRANULE >= (found & BYTES) & !is_off();
  }

  // Another thread may be getting a block there just now.
  __device__ void set_beside(uint64_t address) const {
    uint32_t seen = *static_cast<volatile uint32_t*>(entry(address));
    atomicCAS(entry(address), state_in(seen, address) & BYTES ? ~0u : seen, tag(address) | IS_LAST);
  }

  __device__ void add(uint64_t start, uint32_t bytes) const {
    uint32_t marked = min(bytes, GRANULE << HEAP_ENTRY_BITS), at = 0;
#pragma unroll 1
    for (; at < marked; at += GRANULE) set(start + at, bytes - at > GRANULE ? GRANULE : bytes - at | IS_LAST);
    set_beside(start - GRANULE);
    if (marked == bytes) set_beside(start + at);
    __threadfence();
  }

  __device__ void remove(uint64_t start) const {
#pragma unroll 1
    for (uint32_t found = state(start); found & BYTES; found = found & IS_LAST ? 0 : state(start += GRANULE)) set(start, IS_FREED);
    __threadfence();
  }
};
