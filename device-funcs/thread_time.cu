// Reads the clocks where a warp starts and where its threads exit, and tallies the difference.
//
// tools/thread_time/src/cells.rs is the host's side of a launch's cells.
#include <gpuinst_trace.cuh>

// Where the engine cannot keep a warp's start in registers, it is stored here, indexed by the warp's hardware slot (its
// seat).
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

struct Class {
  // The cycles of its slowest run above that run's id, and the complement of its fastest's.
  uint64_t slowest, not_fastest;
  // Of all its runs. Only `end_warp` adds the nanoseconds.
  uint64_t cycles, nanoseconds;
};

// The totals of the runs that were timed through a `Seat`.
struct Totals {
  uint64_t visits;
  // Both clocks, over the same whole runs.
  uint64_t rated_cycles, rated_nanoseconds;
};

namespace {

enum Unit : uint32_t { THREAD, WARP, BLOCK };
constexpr uint32_t BINS = 512, BINS_PER_CELL = sizeof(Class) / sizeof(uint32_t);
// A large launch of warps has this many classes and histograms, and after them a count for each of the shortest lengths.
constexpr uint32_t LARGE_CLASSES = 512, LARGE_HISTOGRAMS = 8, LENGTHS = 8192;
constexpr uint32_t FIRST_LENGTH_CELL = 1 + LARGE_CLASSES + LARGE_HISTOGRAMS * BINS / BINS_PER_CELL;
// The short warps of one in so many blocks are tallied in full, for the clock rate. A block ends with its last warp, so
// single warps would delay more blocks.
constexpr uint32_t RATED_BLOCKS = 64;

struct Layout {
  uint32_t bits;

  __device__ uint32_t id_bits() const { return bits & 63; }
  __device__ Unit unit() const { return Unit(bits >> 6 & 3); }
  __device__ bool has_region() const { return bits >> 8 & 1; }
  // Both lengths are powers of two, so these are masks too.
  __device__ uint32_t last_class() const { return bits >> 9 & 1023; }
  __device__ uint32_t last_bin() const { return bits >> 19; }
  // Without them, each thread or warp has a class to itself, and one bin stands in for all.
  __device__ bool has_histograms() const { return last_bin() != 0; }
  // No other launch of warps has these two numbers.
  __device__ bool has_lengths() const { return bits >> 9 == ((LARGE_HISTOGRAMS * BINS - 1) << 10 | (LARGE_CLASSES - 1)); }
  // Each has the complement of its start, and its end. They follow the spare class, the others, and the bins.
  __device__ uint64_t* blocks(Class* cells) const { return &cells[last_class() + 3 + last_bin() / BINS_PER_CELL].slowest; }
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

// Tallies `count` runs of one length. They go to the spare class if their cycles and their id do not fit into 64 bits,
// as for a warp that moved to an SM with another clock, or a run of minutes in a huge grid.
__device__ __forceinline__ Class& tally(Class* cells, Layout layout, uint32_t spread, uint32_t count, uint64_t cycles,
                                        uint64_t with_id, bool fits, float rounded) {
  Class& own = cells[fits ? (spread & layout.last_class()) + 1 : 0];
  keep_most(&own.slowest, with_id);
  keep_most(&own.not_fastest, ~cycles);
  gpuinst::add(&own.cycles, cycles * count);
  // Sixteen bins for each power of two, which the bits of a float give. Neighbours are the busy ones, so the odd factor
  // puts them in different cache lines. Any of the histograms will do.
  uint32_t bin = ((__float_as_uint(fminf(rounded, 0x1.fp35f)) >> 19) * 33 + spread * BINS) & layout.last_bin();
  uint32_t* bins = reinterpret_cast<uint32_t*>(cells + 2);
  gpuinst::add(&bins[layout.last_class() * BINS_PER_CELL + bin], fits ? count : 0);
  return own;
}

__device__ __forceinline__ volatile Visits& visits_of(Visits* all, Layout layout) {
  return all[layout.unit() == THREAD ? gpuinst::seat() * 32 + gpuinst::lane() : gpuinst::seat()];
}

// What the active threads do as they exit. `store` gets each run's lanes, clocks, cycles and visits.
template <class Store>
__device__ __forceinline__ void finish(Seat* seats, Visits* all_visits, Class* cells, Layout layout, Totals* totals,
                                       Store store) {
  Clocks end = Clocks::now();
  uint32_t threads = gpuinst::active_mask(), leader = __ffs(threads) - 1;
  uint64_t warp = gpuinst::warp_in_grid();
  volatile Seat& seat = seats[gpuinst::seat()];
  Clocks start{seat.cycle, seat.nanosecond};
  uint32_t owner = seat.owner, left = __shfl_sync(threads, seat.lanes_left, leader);
  Clocks latest{seat.end_cycle, seat.end_nanosecond};
  // A preempted warp may resume in another slot.
  if (owner != uint32_t(warp) || threads & ~left) return;
  if (layout.unit() != THREAD && left != threads) {
    // Other threads of the warp may overtake these, so the last to finish here need not be the last to have arrived.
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
    bool by_thread = layout.unit() == THREAD, is_alone = by_thread && !layout.has_histograms();
    if (is_alone ? lanes >> gpuinst::lane() & 1 : gpuinst::lane() == first) {
      uint64_t id = by_thread ? gpuinst::thread_in_grid() : warp;
      uint32_t count = by_thread && !is_alone ? __popc(lanes) : 1;
      uint64_t above = cycles << layout.id_bits();
      bool fits = above >> layout.id_bits() == cycles;
      tally(cells, layout, is_alone ? id : warp, count, cycles, above | id, fits, fmaxf(__ull2float_rz(cycles), 16));
      if (fits && layout.has_region()) gpuinst::add(&totals->visits, visits * count);
      if (fits && gpuinst::lane() == first) {
        gpuinst::add(&totals->rated_cycles, lived);
        gpuinst::add(&totals->rated_nanoseconds, nanoseconds);
      }
      if (layout.unit() == BLOCK) {
        uint64_t* block = layout.blocks(cells) + 2 * gpuinst::block_in_grid();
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
  uint32_t upper = __byte_perm(now.nanosecond >> 32, uint32_t(now.cycle | now.cycle >> 63), 0x5410);
  return uint64_t(upper) << 32 | uint32_t(now.nanosecond);
}

// One thread calls it. A warp's cycles and its id, of fewer than 32 bits, share one 64-bit word.
//
// Each atomic costs a short warp as much as a dozen instructions do. So in a large launch, such a warp adds to a count
// for just its length, which gives the bin, the sum and the fastest with one atomic.
GPUINST_PROBE void end_warp(uint64_t clock, uint64_t both, Class* cells, uint32_t layout, uint32_t warps_per_block) {
  Clocks end = Clocks::now();
  uint64_t cycles = end.cycle - clock - uint16_t((both >> 48) - clock);
  uint32_t block = gpuinst::block_in_grid(), warp = block * warps_per_block + gpuinst::warp_in_block();
  uint64_t with_id = cycles << (layout & 31) | warp;
  if ((cycles < LENGTHS) & Layout{layout}.has_lengths() & (block % RATED_BLOCKS != 0)) {
    keep_most(&cells[warp % LARGE_CLASSES + 1].slowest, with_id);
    // The odd factor puts neighbours in different cache lines.
    gpuinst::add(reinterpret_cast<uint32_t*>(cells + FIRST_LENGTH_CELL) + uint32_t(cycles) * 33 % LENGTHS, 1);
    return;
  }
  bool fits = (Layout{layout}.id_bits() < 32) & (with_id >> (layout & 31) == cycles);
  Class& own = tally(cells, {layout}, warp, 1, cycles, with_id, fits, __ull2float_rz(cycles));
  gpuinst::add(&own.nanoseconds, (end.nanosecond - both) << 16 >> 16);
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

GPUINST_PROBE void exit_threads(Seat* seats, Visits* all_visits, Class* cells, uint32_t layout, Totals* totals) {
  finish(seats, all_visits, cells, {layout}, totals, [](uint32_t, Clocks, Clocks, uint64_t, uint64_t) {});
}

GPUINST_PROBE void exit_traced(Seat* seats, Visits* all_visits, Class* cells, uint32_t layout, Totals* totals,
                               gpuinst::Trace trace, uint32_t site) {
  finish(seats, all_visits, cells, {layout}, totals, [&](uint32_t lanes, Clocks start, Clocks end, uint64_t cycles, uint64_t visits) {
    trace.run(site, {start.cycle, end.cycle, start.nanosecond, end.nanosecond, cycles, visits, lanes, gpuinst::sm()});
  });
}
