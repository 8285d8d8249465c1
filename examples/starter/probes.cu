#include <gpuinst.cuh>

// Rust gets this record as `probes::Traffic`, and the probe as `probes::count_bytes`.
struct Traffic {
  uint64_t loaded, stored;
};

GPUINST_PROBE void count_bytes(bool is_store, uint32_t bytes, Traffic* traffic) {
  gpuinst::add(is_store ? &traffic->stored : &traffic->loaded, bytes);
}
