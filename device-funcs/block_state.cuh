// Gives each running thread block a piece of a context's pool, from its first warp's start until its last thread's exit.
//
// The pool has arenas of 64 units, after a bitmap for each. A launch finds a block's piece through a table, in which
// blocks share entries. A block whose entry is taken waits for the earlier one to end, which cannot depend on it.
#pragma once

#include <gpuinst.cuh>

// As in gpuinst-checks/src/block_state.rs.
constexpr uint32_t BLOCK_ENTRIES = 8192, BITMAP_BYTES = 8192;
// A unit stands for so many bytes of shared memory.
constexpr uint32_t SHARED_IN_UNIT = 4096;

// An entry has the piece's address over 256, the threads that have exited, and a tag that is not 0.
constexpr uint32_t EXITED_AT = 40, TAG_AT = 51;
// In place of the address, while the piece is being cleared and if there was none to be had.
constexpr uint64_t NOT_READY = 0, NO_ROOM = 1;

__device__ __forceinline__ uint64_t* entry_of_block(uint64_t* blocks) {
  return blocks + uint32_t(gpuinst::block_in_grid()) % BLOCK_ENTRIES;
}

__device__ __forceinline__ uint64_t piece_in(uint64_t entry) { return entry << (64 - EXITED_AT) >> (64 - EXITED_AT); }

template <class T>
__device__ __forceinline__ T* state_in(uint64_t entry) {
  return piece_in(entry) > NO_ROOM ? static_cast<T*>(gpuinst::detail::Global{piece_in(entry) << 8}) : nullptr;
}

// Null if the block has none.
template <class T>
__device__ __forceinline__ T* state_of_block(uint64_t* blocks) {
  return state_in<T>(*entry_of_block(blocks));
}

__device__ __forceinline__ uint32_t active_rank() { return __popc(gpuinst::active_mask() & gpuinst::lower_lanes()); }

template <class T>
__device__ __forceinline__ T from_leader(T value) {
  uint32_t active = gpuinst::active_mask();
  return __shfl_sync(active, value, __ffs(active) - 1);
}

// The active threads share the work. `to` and `bytes` are multiples of 16.
__device__ __forceinline__ void fill(void* to, uint32_t bytes, uint32_t word) {
  uint32_t count = __popc(gpuinst::active_mask());
#pragma unroll 1
  for (uint32_t at = active_rank(); at < bytes / 16; at += count) static_cast<uint4*>(to)[at] = {word, word, word, word};
}

template <uint32_t UNIT_BYTES>
struct BlockPool {
  static_assert(UNIT_BYTES % 256 == 0);
  using Bits = unsigned long long;

  uint8_t* pool;
  // One for the block's own state, and those for its shared memory.
  uint32_t units;

  __device__ __forceinline__ BlockPool(uint8_t* pool, uint32_t shared_bytes)
      : pool(pool), units(1 + (shared_bytes + SHARED_IN_UNIT - 1) / SHARED_IN_UNIT) {}

  // Gives the block's piece to one warp, which must clear it and then `publish` it. The others wait for that, and get
  // null. So does that warp if the pool is full, which it counts in `unchecked`.
  __device__ __forceinline__ uint8_t* enter(uint64_t* blocks, uint32_t arenas, uint32_t* unchecked) const {
    Bits* entry = reinterpret_cast<Bits*>(entry_of_block(blocks));
    uint64_t tag = 1 << 12 | gpuinst::block_in_grid() / BLOCK_ENTRIES % (1 << 12), seen;
#pragma unroll 1
    do {
      seen = from_leader(*static_cast<volatile Bits*>(entry));
      seen = from_leader(seen == 0 & gpuinst::is_leader() ? atomicCAS(entry, 0, tag << TAG_AT) : seen);
    } while (seen != 0 & (seen >> TAG_AT != tag | piece_in(seen) == NOT_READY));
    __threadfence_block();
    if (seen != 0) return nullptr;
    uint8_t* piece = take(arenas);
    if (!piece & gpuinst::is_leader()) gpuinst::add(unchecked, 1), atomicOr(entry, NO_ROOM);
    return piece;
  }

  __device__ __forceinline__ static void publish(uint64_t* blocks, uint8_t* piece) {
    __threadfence_block();
    __syncwarp(gpuinst::active_mask());
    if (gpuinst::is_leader()) atomicOr(reinterpret_cast<Bits*>(entry_of_block(blocks)), uint64_t(piece) >> 8);
  }

  // The active threads are about to exit.
  __device__ __forceinline__ void leave(uint64_t* blocks) const {
    Bits* entry = reinterpret_cast<Bits*>(entry_of_block(blocks));
    uint64_t count = __popc(gpuinst::active_mask());
    // No store may land after the piece has gone to another block.
    __threadfence();
    __syncwarp(gpuinst::active_mask());
    if (!gpuinst::is_leader()) return;
    uint64_t before = atomicAdd(entry, count << EXITED_AT);
    if ((before >> EXITED_AT) % (1 << (TAG_AT - EXITED_AT)) + count < gpuinst::threads_per_block()) return;
    if (uint8_t* piece = state_in<uint8_t>(before)) {
      uint32_t unit = uint32_t(piece - pool - BITMAP_BYTES) / UNIT_BYTES;
      atomicAnd(reinterpret_cast<Bits*>(pool) + unit / 64, ~(run() << unit % 64));
    }
    atomicExch(entry, 0);
  }

 private:
  __device__ __forceinline__ uint64_t run() const { return ~0ull >> (64 - units); }

  // It starts at the SM's own arena, and looks at each twice.
  __device__ __forceinline__ uint8_t* take(uint32_t arenas) const {
    uint32_t arena = gpuinst::sm() * 7 / 4 % arenas;
#pragma unroll 1
    for (uint32_t tried = 0; units <= 64 & tried < 2 * arenas;) {
      Bits* bitmap = reinterpret_cast<Bits*>(pool) + arena;
      uint64_t taken = from_leader(*static_cast<volatile Bits*>(bitmap)), starts = ~taken;
#pragma unroll
      for (uint32_t length = 1; length < 64; length *= 2) starts &= starts >> (length < units ? min(length, units - length) : 0);
      uint32_t first = __ffsll(starts) - 1;
      bool wins = starts != 0 & gpuinst::is_leader() && atomicCAS(bitmap, taken, taken | run() << first) == taken;
      if (gpuinst::ballot(wins)) return pool + BITMAP_BYTES + uint64_t(64 * arena + first) * UNIT_BYTES;
      if (starts == 0) ++tried, arena = arena + 1 == arenas ? 0 : arena + 1;
    }
    return nullptr;
  }
};
