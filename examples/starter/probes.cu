#include <gpuinst.cuh>

// Rust gets this record as `probes::Traffic`, and the probe as `probes::count_bytes`.
struct Traffic {
  uint64_t loaded, stored;
};

GPUINST_PROBE void count_bytes(bool is_store, uint32_t bytes, Traffic* traffic) {
  // One thread adds for its whole warp, which is much faster than each for itself.
  uint32_t total = bytes * __popc(gpuinst::active_mask());
  if (gpuinst::is_leader()) gpuinst::add(is_store ? &traffic->stored : &traffic->loaded, total);
}
