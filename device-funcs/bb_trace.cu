// The probe of the bb_trace tool.
#include <gpuinst_trace.cuh>

GPUINST_PROBE void enter(gpuinst::Trace trace, uint32_t site) { trace.mark(site, gpuinst::active_mask()); }
