// Reads the clocks where a warp starts and where its threads exit, and tallies the difference.
//
// tools/thread_time/src/cells.rs is the host's side of a launch's cells.
#include <gpuinst_trace.cuh>

// Where the engine cannot keep a warp's start in registers, it is in the seat that the warp has on its SM.
struct Seat {
  uint64_t cycle, nanosecond;
  // The latest exit so far.
  uint64_t end_cycle, end_nanosecond;
  uint32_t owner, lanes_left;
};

// The visits of one warp or thread to the region. The latest is not in the total, since it may reach further.
struct Visits {
  uint64_t start, end, total, count;
};

struct RegionSums {
  // The cycles of the whole runs, to which the tallied nanoseconds belong.
  uint64_t lived, visits;
};

namespace {

enum Unit : uint32_t { THREAD, WARP, BLOCK };
constexpr uint32_t CLASS_CELLS = 4, BINS = 512;

struct Layout {
  uint32_t bits;

  __device__ uint32_t id_bits() const { return bits & 63; }
  __device__ Unit unit() const { return Unit(bits >> 6 & 3); }
  __device__ bool has_region() const { return bits >> 8 & 1; }
  // With none, each thread or warp has a class to itself.
  __device__ uint32_t histograms() const { return bits >> 9 & 127; }
  __device__ uint32_t classes() const { return bits >> 16; }
  // A class that takes what is to be ignored comes before the others.
  __device__ uint32_t first_bin() const { return (1 + classes()) * CLASS_CELLS; }
};

struct Clocks {
  uint64_t cycle, nanosecond;

  // Both ends of a run use this, so that the gap between the two readings drops out.
  __device__ __forceinline__ static Clocks now() {
    Clocks clocks;
    asm volatile("mov.u64 %0, %%clock64; mov.u64 %1, %%globaltimer;" : "=l"(clocks.cycle), "=l"(clocks.nanosecond)::"memory");
    return clocks;
  }
};

__device__ __forceinline__ void keep_most(uint64_t* place, uint64_t value) {
  asm volatile("red.global.max.u64 [%0], %1;" ::"l"(__cvta_generic_to_global(place)), "l"(value) : "memory");
}

// Sixteen bins for each power of two from 16 on. Neighbours are the busy ones, so they lie in different cache lines.
__device__ __forceinline__ uint32_t bin_of(uint64_t cycles) {
  uint32_t bin = min((__float_as_uint(fmaxf(__ull2float_rz(cycles), 16)) >> 19) - 131 * 16, BINS - 1);
  return bin % 16 * 32 + bin / 16;
}

// Tallies `count` runs of one length, of which `id` is the first. That takes three steps, of which this thread makes
// every `stride`th from `first` on. Threads that share them need fewer instructions and fewer turns in the cache.
__device__ __forceinline__ void tally(uint64_t* cells, Layout layout, uint64_t id, uint32_t spread, uint32_t count,
                                      uint64_t cycles, uint64_t nanoseconds, uint32_t first = 0, uint32_t stride = 1) {
  // Only a warp that was moved to an SM with another clock, or a run of minutes in a vast grid, does not fit.
  bool fits = cycles >> 1 >> (63 - layout.id_bits()) == 0;
  uint32_t bin = layout.first_bin() + (spread & (layout.histograms() - 1)) * BINS + bin_of(cycles);
  uint32_t own = (fits ? 1 + (spread & (layout.classes() - 1)) : 0) * CLASS_CELLS;
  bin = fits && layout.histograms() ? bin : 0;
#pragma unroll 1
  for (uint32_t step = first; step < 3; step += stride) {
    keep_most(cells + (own + step % 2), step % 2 ? ~cycles : cycles << layout.id_bits() | id);
    gpuinst::add(cells + (step < 2 ? own + 2 + step : bin), (step == 0 ? cycles : step == 1 ? nanoseconds : 1) * count);
  }
}

__device__ __forceinline__ volatile Visits& visits_of(Visits* all, Layout layout) {
  return all[layout.unit() == THREAD ? gpuinst::seat() * 32 + gpuinst::lane() : gpuinst::seat()];
}

// What the active threads do as they exit. `store` gets each run's lanes, clocks, cycles and visits.
template <class Store>
__device__ __forceinline__ void finish(Seat* seats, Visits* all_visits, uint64_t* cells, Layout layout, RegionSums* sums,
                                       Store store) {
  Clocks end = Clocks::now();
  uint32_t threads = gpuinst::active_mask(), leader = __ffs(threads) - 1;
  uint64_t warp = gpuinst::warp_in_grid();
  volatile Seat& seat = seats[gpuinst::seat()];
  Clocks start{seat.cycle, seat.nanosecond};
  uint32_t owner = seat.owner, left = __shfl_sync(threads, seat.lanes_left, leader);
  Clocks latest{seat.end_cycle, seat.end_nanosecond};
  // The hardware does not promise that a warp keeps its seat.
  if (owner != uint32_t(warp) || threads & ~left) return;
  if (layout.unit() != THREAD && left != threads) {
    // Other threads of the warp may overtake these, so the last to get through need not be the last to have come.
    if (gpuinst::lane() == leader) {
      Seat& shared = const_cast<Seat&>(seat);
      keep_most(&shared.end_cycle, end.cycle);
      keep_most(&shared.end_nanosecond, end.nanosecond);
      left = atomicAnd(&shared.lanes_left, ~threads);
    }
    if (__shfl_sync(threads, left, leader) != threads) return;
    latest = {seat.end_cycle, seat.end_nanosecond};
  }
  if (latest.cycle > end.cycle) end = latest;

  uint64_t lived = end.cycle - start.cycle, nanoseconds = end.nanosecond - start.nanosecond, own = lived, own_visits = 1;
  if (layout.has_region()) {
    volatile Visits& visits = visits_of(all_visits, layout);
    uint64_t from = visits.start, to = visits.end;
    own = visits.total + (to ? to - from : 0), own_visits = visits.count + (to != 0);
  }
  // One round for all the threads that took equally long.
#pragma unroll 1
  for (uint32_t rest = __ballot_sync(threads, own_visits != 0), lanes; rest; rest &= ~lanes) {
    uint32_t first = __ffs(rest) - 1;
    uint64_t cycles = __shfl_sync(threads, own, first), visits = __shfl_sync(threads, own_visits, first);
    lanes = __ballot_sync(threads, own == cycles && own_visits == visits);
    store(lanes, start, end, cycles, visits);

    // Where each thread has a class, it tallies itself.
    bool by_thread = layout.unit() == THREAD, is_alone = by_thread && !layout.histograms();
    if (is_alone ? lanes >> gpuinst::lane() & 1 : gpuinst::lane() == first) {
      uint64_t id = by_thread ? gpuinst::thread_in_grid() : warp;
      uint32_t count = by_thread && !is_alone ? __popc(lanes) : 1;
      tally(cells, layout, id, is_alone ? id : warp, count, cycles, nanoseconds);
      if (layout.has_region()) {
        gpuinst::add(&sums->lived, lived * count);
        gpuinst::add(&sums->visits, visits * count);
      }
      if (layout.unit() == BLOCK) {
        uint64_t* block = cells + layout.first_bin() + layout.histograms() * BINS + 2 * gpuinst::block_in_grid();
        keep_most(block, layout.has_region() ? ~0ull : ~start.cycle);
        keep_most(block + 1, layout.has_region() ? cycles : end.cycle);
      }
    }
    __syncwarp(threads);
  }
}

}  // namespace

// A warp's start takes two values, since a probe returns 64 bits. The second has the timer and the end of a later clock.
GPUINST_PROBE uint64_t read_clock() { return clock64(); }

GPUINST_PROBE uint64_t read_both() {
  Clocks now = Clocks::now();
  // The top bit is 0. Using it keeps ptxas from reading the clock with another instruction than at the end.
  return now.nanosecond << 16 | uint16_t(now.cycle | now.cycle >> 63);
}

GPUINST_PROBE void end_warp(uint64_t clock, uint64_t both, uint64_t* cells, uint32_t layout) {
  Clocks end = Clocks::now();
  uint64_t cycles = end.cycle - clock - uint16_t(both - clock), nanoseconds = (end.nanosecond - (both >> 16)) << 16 >> 16;
  uint64_t warp = gpuinst::warp_in_grid();
  uint32_t threads = gpuinst::active_mask();
  tally(cells, {layout}, warp, warp, 1, cycles, nanoseconds, __popc(threads & gpuinst::lower_lanes()), __popc(threads));
}

GPUINST_PROBE void take_seat(Seat* seats, Visits* all_visits, uint32_t layout) {
  if (Layout{layout}.has_region()) {
    volatile Visits& visits = visits_of(all_visits, {layout});
    visits.start = 0;
    visits.end = 0;
    visits.total = 0;
    visits.count = 0;
  }
  // All lanes store the same, which takes no longer than one does.
  volatile Seat& seat = seats[gpuinst::seat()];
  seat.owner = gpuinst::warp_in_grid();
  seat.lanes_left = gpuinst::active_mask();
  seat.end_cycle = 0;
  seat.end_nanosecond = 0;
  Clocks now = Clocks::now();
  seat.cycle = now.cycle;
  seat.nanosecond = now.nanosecond;
}

GPUINST_PROBE void enter_region(Visits* all_visits, uint32_t layout) {
  volatile Visits& visits = visits_of(all_visits, {layout});
  uint64_t start = visits.start, end = visits.end, total = visits.total, count = visits.count;
  if (end) {
    visits.total = total + (end - start);
    visits.count = count + 1;
    visits.end = 0;
  }
  if (end || !start) visits.start = clock64();
}

GPUINST_PROBE void leave_region(Visits* all_visits, uint32_t layout) {
  uint64_t now = clock64();
  volatile Visits& visits = visits_of(all_visits, {layout});
  if (visits.start) visits.end = now;
}

GPUINST_PROBE void exit_threads(Seat* seats, Visits* all_visits, uint64_t* cells, uint32_t layout, RegionSums* sums) {
  finish(seats, all_visits, cells, {layout}, sums, [](uint32_t, Clocks, Clocks, uint64_t, uint64_t) {});
}

GPUINST_PROBE void exit_traced(Seat* seats, Visits* all_visits, uint64_t* cells, uint32_t layout, RegionSums* sums,
                               gpuinst::Trace trace, uint32_t site) {
  finish(seats, all_visits, cells, {layout}, sums, [&](uint32_t lanes, Clocks start, Clocks end, uint64_t cycles, uint64_t visits) {
    trace.run(site, {start.cycle, end.cycle, start.nanosecond, end.nanosecond, cycles, visits, lanes, gpuinst::sm()});
  });
}
