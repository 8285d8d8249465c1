// The probes of every mode.
#include <gpuinst.cuh>

#include "clobber.cuh"

GPUINST_PROBE void count_warp(uint64_t* counter) {
  if (gpuinst::is_leader()) gpuinst::add(counter, 1);
}
