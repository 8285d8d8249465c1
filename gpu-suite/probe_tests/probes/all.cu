// The probes of every mode.
#include <gpuinst.cuh>

#include "clobber.cuh"
#include "notes.cuh"
#include "numbered.cuh"

GPUINST_PROBE void count_warp(uint64_t* counter) {
  if (gpuinst::is_leader()) gpuinst::add(counter, 1);
}

GPUINST_PROBE void count_thread(uint64_t* counter) { gpuinst::add(counter, 1); }

struct Leaders {
  uint64_t threads, weighed, lanes, lowest;
};

// The native engine simplifies this one, and then has the hardware choose the leader.
GPUINST_PROBE void count_leaders(uint32_t weight, Leaders* sums) {
  uint32_t active = gpuinst::active_mask();
  gpuinst::add(&sums->threads, 1);
  if (!gpuinst::is_leader()) return;
  gpuinst::add(&sums->weighed, weight * __popc(active));
  gpuinst::add(&sums->lanes, gpuinst::lane());
  gpuinst::add(&sums->lowest, __ffs(active) - 1);
}

GPUINST_PROBE uint32_t add_word(uint32_t a, uint32_t b) { return a + b; }
GPUINST_PROBE uint64_t add_wide(uint64_t a, uint64_t b) { return a + b; }
GPUINST_PROBE double add_double(double a, double b) { return a + b; }
GPUINST_PROBE bool negate(bool value) { return !value; }

// A cell that was not zeroed, or that two launches share, ends up with another value.
GPUINST_PROBE void stamp(uint64_t value, uint64_t* cells, uint64_t* sum, uint64_t* total) {
  cells[gpuinst::thread_in_grid()] += value;
  gpuinst::add(sum, value);
  gpuinst::add(total, value);
}

// The kernel `names` has a variable and a function of the same names, and its first literal is `$str` too.
__device__ uint32_t tally[32] = {700, 800};
__device__ __noinline__ uint32_t helper(uint32_t x) { return 3 * x + 1; }

GPUINST_PROBE void raise_tally() { tally[gpuinst::lane()] += 30; }

GPUINST_PROBE void keep_names(Row* rows) {
  keep("a literal that only the probe has"[gpuinst::lane()], rows);
  keep(helper(gpuinst::lane()), rows + 1);
  keep(tally[gpuinst::lane()], rows + 2);
}

// ptxas makes this a table of branches, which must work wherever the probe stands.
#define CASE(k) \
  case k: return atomicAdd(cells + k * k % 32, 0) << k;

__device__ __noinline__ uint32_t by_switch(uint32_t* cells, uint32_t n) {
  switch (n) { CASE(0) CASE(1) CASE(2) CASE(3) CASE(4) CASE(5) CASE(6) CASE(7) CASE(8) CASE(9) }
  return n;
}

GPUINST_PROBE void keep_by_switch(Row* row) { keep(by_switch(tally, gpuinst::lane() % 11), row); }
