// The probes of the accelsim_trace tool. An instruction has an event even if its guard holds in no lane.
#include <gpuinst_trace.cuh>

GPUINST_PROBE void plain(gpuinst::Trace trace, uint32_t site, bool guard) { trace.mark(site, gpuinst::ballot(guard)); }

GPUINST_PROBE void access(gpuinst::Trace trace, uint32_t site, bool guard, uint64_t address, uint32_t ignored) {
  trace.values(site, gpuinst::ballot(guard), address & ~uint64_t(ignored));
}

// Where the guard is false, the registers need not point to a tensor map.
GPUINST_PROBE void bulk(gpuinst::Trace trace, uint32_t site, bool guard, gpuinst::List registers, uint32_t form) {
  if (gpuinst::ballot(guard) == 0) {
    trace.mark(site, 0);
  } else if (guard) {
    trace.copy(site, gpuinst::copy(registers, form));
  }
}

GPUINST_PROBE void value(gpuinst::Trace trace, uint32_t site, uint32_t bits) {
  trace.values(site, gpuinst::active_mask(), bits);
}

GPUINST_PROBE void wide_value(gpuinst::Trace trace, uint32_t site, uint64_t bits) {
  trace.values(site, gpuinst::active_mask(), bits);
}

// The first warp of the grid tells what is the same for the whole launch.
GPUINST_PROBE void facts(gpuinst::Trace trace, uint32_t shared_site, uint32_t local_site, uint32_t cluster_site) {
  if (gpuinst::warp_in_grid() != 0) return;
  uint32_t x = 1, y = 1, z = 1, lanes = gpuinst::active_mask();
#if __CUDA_ARCH__ >= 900
  asm("mov.u32 %0, %%cluster_nctaid.x;" : "=r"(x));
  asm("mov.u32 %0, %%cluster_nctaid.y;" : "=r"(y));
  asm("mov.u32 %0, %%cluster_nctaid.z;" : "=r"(z));
#endif
  trace.values(shared_site, lanes, reinterpret_cast<uint64_t>(__cvta_shared_to_generic(0)));
  trace.values(local_site, lanes, reinterpret_cast<uint64_t>(__cvta_local_to_generic(0)));
  trace.values(cluster_site, lanes, x | y << 16 | uint64_t(z) << 32);
}
