// The probe of the branch_divergence tool.
#include <gpuinst.cuh>

// Each time that a warp executes the branch counts in exactly one of the first three.
struct Branch {
  uint64_t taken, not_taken, divergent;
  uint64_t threads_taken, threads_not_taken;
};

GPUINST_PROBE void count_branch(bool taken, Branch* branch) {
  uint32_t threads = __popc(gpuinst::active_mask()), going = __popc(gpuinst::ballot(taken));
  if (!gpuinst::is_leader()) return;
  gpuinst::add(going == threads ? &branch->taken : going == 0 ? &branch->not_taken : &branch->divergent, 1);
  gpuinst::add(&branch->threads_taken, going);
  gpuinst::add(&branch->threads_not_taken, threads - going);
}
