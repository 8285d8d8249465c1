// What one warp's request to global memory asks for.
#pragma once

#include <gpuinst.cuh>

constexpr uint32_t SECTOR_SHIFT = 5;

static __device__ __forceinline__ bool is_first_of(uint32_t lanes) { return (lanes & gpuinst::lower_lanes()) == 0; }

// Whether no lower lane has the same address, and whether none has the same sector.
struct Novelty {
  bool is_new, is_in_new_sector;
};

// `lanes` are those that take part, and all of them are here.
static __device__ __forceinline__ Novelty novelty(uint32_t lanes, uint64_t address) {
  // Addresses mostly rise with the lane, and then equal ones are neighbours. Matching takes a step for each value.
  uint64_t before = __shfl_sync(lanes, address, 31 - __clz(lanes & gpuinst::lower_lanes()));
  bool is_first = is_first_of(lanes);
  if (__all_sync(lanes, is_first || before <= address)) {
    return {is_first || before != address, is_first || (before ^ address) >> SECTOR_SHIFT != 0};
  }
  return {is_first_of(__match_any_sync(lanes, address)), is_first_of(__match_any_sync(lanes, address >> SECTOR_SHIFT))};
}
