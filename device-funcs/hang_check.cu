// The probes of the hang_check tool. Each running warp keeps its position in a table that the host reads.
#include <gpuinst.cuh>

struct Warp {
  uint64_t launch;  // The address of its launch's buffer, or 0 once it has ended.
  uint32_t block, warp;
  uint32_t clock;    // When it has last come to a barrier or gone round a loop. Polling an mbarrier does not count.
  uint32_t site;     // The last wait or loop that it has come to, or 0.
  uint32_t barrier;  // The number or the shared address of what it waits for there.
  uint32_t arrival;  // The shared address of the mbarrier at which it has last arrived, or 0.
};

namespace {

__device__ Warp* own(uint64_t address) { return gpuinst::detail::Global{address}; }

__device__ Warp* claim(Warp* warps, uint64_t* launch) {
  Warp* warp = warps + gpuinst::seat();
  uint64_t address = uint64_t(launch);
  uint32_t block = gpuinst::block_in_grid();
  *reinterpret_cast<uint4*>(warp) = {uint32_t(address), uint32_t(address >> 32), block, gpuinst::warp_in_block()};
  return warp;
}

__device__ Warp* start(Warp* warp) {
  *reinterpret_cast<uint4*>(&warp->clock) = {};
  return warp;
}

__device__ void reach(Warp* warp, uint32_t site) { *reinterpret_cast<uint2*>(&warp->clock) = {uint32_t(clock()), site}; }

}  // namespace

// The warp keeps the address that this gives in registers.
GPUINST_PROBE uint64_t enter(Warp* warps, uint64_t* launch) { return uint64_t(start(claim(warps, launch))); }

GPUINST_PROBE void leave(uint64_t warp) { own(warp)->launch = 0; }

GPUINST_PROBE void pass(uint64_t warp, uint32_t site) { reach(own(warp), site); }

GPUINST_PROBE void wait(uint64_t warp, uint32_t site, uint32_t barrier) {
  reach(own(warp), site);
  own(warp)->barrier = barrier;
}

GPUINST_PROBE void poll(uint64_t warp, uint32_t site, uint64_t mbarrier) { own(warp)->site = site, own(warp)->barrier = mbarrier; }

GPUINST_PROBE void arrive(uint64_t warp, uint64_t mbarrier) { own(warp)->arrival = mbarrier; }

// The rest are for a kernel that has no registers to spare. Its warps find their place again each time.
GPUINST_PROBE void enter_seat(Warp* warps, uint64_t* launch) { start(claim(warps, launch)); }

GPUINST_PROBE void leave_seat(Warp* warps) { warps[gpuinst::seat()].launch = 0; }

GPUINST_PROBE void wait_in_seat(Warp* warps, uint64_t* launch, uint32_t site, uint32_t barrier) {
  Warp* warp = claim(warps, launch);
  reach(warp, site);
  warp->barrier = barrier;
}

GPUINST_PROBE void poll_in_seat(Warp* warps, uint64_t* launch, uint32_t site, uint64_t mbarrier) {
  Warp* warp = claim(warps, launch);
  warp->site = site, warp->barrier = mbarrier;
}

GPUINST_PROBE void arrive_in_seat(Warp* warps, uint64_t mbarrier) { warps[gpuinst::seat()].arrival = mbarrier; }
