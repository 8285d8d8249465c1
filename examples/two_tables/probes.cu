#include <gpuinst.cuh>

struct Traffic {
  uint64_t loaded, stored;
};

GPUINST_PROBE void count_bytes(bool is_store, uint32_t bytes, Traffic* of_context, Traffic* of_launch) {
  uint32_t total = bytes * __popc(gpuinst::active_mask());
  if (!gpuinst::is_leader()) return;
  gpuinst::add(is_store ? &of_context->stored : &of_context->loaded, total);
  gpuinst::add(is_store ? &of_launch->stored : &of_launch->loaded, total);
}
