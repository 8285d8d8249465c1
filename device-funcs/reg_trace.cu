// The probe of the reg_trace tool.
#include <gpuinst_trace.cuh>

// The registers have a site each, from `site` on.
GPUINST_PROBE void record(gpuinst::Trace trace, uint32_t site, gpuinst::List registers) {
  uint32_t lanes = gpuinst::active_mask();
#pragma unroll 1
  for (uint32_t index = 0; index < registers.size(); ++index) trace.values(site + index, lanes, registers[index]);
}
