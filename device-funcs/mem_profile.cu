// The probes of the mem_profile tool. Each thread of an access moves `bytes`, a power of two, at a multiple of that.
#include <gpuinst.cuh>

struct Global {
  uint64_t requests, sectors, used_bytes;
};

struct Shared {
  uint64_t requests, conflicts;
};

constexpr uint32_t SECTOR_SHIFT = 5, BANK_BYTES = 4, BANKS = 32, ROW_BYTES = BANK_BYTES * BANKS;

static __device__ __forceinline__ bool is_first_of(uint32_t lanes) { return (lanes & gpuinst::lower_lanes()) == 0; }

// `lanes` are those that take part, and all of them are here.
static __device__ __forceinline__ void note_global(uint32_t lanes, uint64_t address, uint32_t bytes, Global* sums) {
  // Addresses mostly rise with the lane, and then equal ones are neighbours. Matching takes a step for each value.
  uint64_t before = __shfl_sync(lanes, address, 31 - __clz(lanes & gpuinst::lower_lanes()));
  bool is_first = is_first_of(lanes), is_new, is_in_new_sector;
  if (__all_sync(lanes, is_first || before <= address)) {
    is_new = is_first || before != address;
    is_in_new_sector = is_first || (before ^ address) >> SECTOR_SHIFT != 0;
  } else {
    is_new = is_first_of(__match_any_sync(lanes, address));
    is_in_new_sector = is_first_of(__match_any_sync(lanes, address >> SECTOR_SHIFT));
  }
  uint32_t places = __popc(__ballot_sync(lanes, is_new)), sectors = __popc(__ballot_sync(lanes, is_in_new_sector));
  if (!is_first) return;
  gpuinst::add(&sums->requests, 1);
  gpuinst::add(&sums->sectors, sectors);
  gpuinst::add(&sums->used_bytes, places * bytes);
}

// A pass serves as many neighbouring lanes as fill a row of banks. It is repeated until each bank has given all the
// different words that they want of it.
static __device__ __forceinline__ uint32_t repeats(uint32_t lanes, uint32_t address, uint32_t bytes) {
  uint32_t shift = __ffs(max(bytes, BANK_BYTES)) - 1, per_pass = ROW_BYTES >> shift, lane = gpuinst::lane();
  uint32_t unit = address >> shift, pass = (~0u >> (32 - per_pass)) << (lane & -per_pass), rivals = pass;
#pragma unroll
  for (uint32_t bit = 1; bit < BANKS; bit *= 2) {
    bool is_set = unit & bit & (per_pass - 1);
    uint32_t set = __ballot_sync(lanes, is_set);
    rivals &= is_set ? set : ~set;
  }
  uint32_t count = 0;
  for (uint32_t waiting = lanes;;) {
    waiting &= ~__ballot_sync(lanes, unit == __shfl_sync(lanes, unit, __ffs(rivals & waiting) - 1));
    if (waiting == 0) return count;
    count += __popc(__ballot_sync(lanes, (waiting >> lane & 1) && is_first_of(waiting & pass)));
  }
}

static __device__ __forceinline__ void note_shared(uint32_t lanes, uint32_t address, uint32_t bytes, Shared* sums) {
  // Words within one row's length of each other are in different banks.
  uint32_t first = __shfl_sync(lanes, address, __ffs(lanes) - 1) & -BANK_BYTES;
  uint32_t conflicts = __all_sync(lanes, address - first < ROW_BYTES) ? 0 : repeats(lanes, address, bytes);
  if (!is_first_of(lanes)) return;
  gpuinst::add(&sums->requests, 1);
  if (conflicts != 0) gpuinst::add(&sums->conflicts, conflicts);
}

// Only threads in which `condition` is as `wanted` take part. The low bits of an address may hold something else.
GPUINST_PROBE void global_access(uint64_t address, uint32_t bytes, bool condition, bool wanted, Global* sums) {
  uint32_t lanes = gpuinst::ballot(condition == wanted);
  if (condition == wanted) note_global(lanes, address & -uint64_t(bytes), bytes, sums);
}

// Only the lanes below `limit` give an address.
GPUINST_PROBE void shared_access(uint64_t address, uint32_t bytes, uint32_t limit, Shared* sums) {
  uint32_t lanes = gpuinst::ballot(gpuinst::lane() < limit);
  if (gpuinst::lane() < limit) note_shared(lanes, address, bytes, sums);
}

GPUINST_PROBE void generic_access(uint64_t address, uint32_t bytes, bool condition, bool wanted, Global* global,
                                  Shared* shared) {
  const void* pointer = reinterpret_cast<const void*>(address);
  bool is_global = condition == wanted && __isGlobal(pointer), is_shared = condition == wanted && __isShared(pointer);
  uint32_t in_global = gpuinst::ballot(is_global), in_shared = gpuinst::ballot(is_shared);
  if (is_global) note_global(in_global, address, bytes, global);
  if (is_shared) note_shared(in_shared, __cvta_generic_to_shared(pointer), bytes, shared);
}
