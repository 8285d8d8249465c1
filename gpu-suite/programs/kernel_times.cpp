// A library for steps.py that sums each kernel's time from CUPTI's activity records. Those need no subscriber, so
// unlike torch.profiler it works beside a tool. CUPTI must be loaded first, with its symbols global.
#include <cupti.h>
#include <cxxabi.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <string>
#include <utility>

namespace {
constexpr size_t BUFFER_BYTES = 1 << 20;
struct Sum {
  uint64_t launches, ns;
};
std::mutex lock;
std::map<std::string, Sum> sums;

void give_buffer(uint8_t **buffer, size_t *size, size_t *most_records) {
  *buffer = (uint8_t *)calloc(1, BUFFER_BYTES), *size = BUFFER_BYTES, *most_records = 0;
}

void take_buffer(CUcontext, uint32_t, uint8_t *buffer, size_t, size_t filled) {
  std::lock_guard guard(lock);
  for (CUpti_Activity *record = nullptr; cuptiActivityGetNextRecord(buffer, filled, &record) == CUPTI_SUCCESS;) {
    // Later versions of the record only add fields.
    auto kernel = (CUpti_ActivityKernel9 *)record;
    if (record->kind != CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL || !kernel->start || kernel->end < kernel->start) continue;
    Sum &sum = sums[kernel->name ? kernel->name : "(no name)"];
    sum.launches += 1, sum.ns += kernel->end - kernel->start;
  }
  free(buffer);
}

std::map<std::string, Sum> take_sums() {
  cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  std::lock_guard guard(lock);
  return std::exchange(sums, {});
}
}  // namespace

extern "C" int start_tracing() {
  if (int error = cuptiActivityRegisterCallbacks(give_buffer, take_buffer)) return error;
  return cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
}

extern "C" void forget_kernels() { take_sums(); }

// Prints "traced STEP|LAUNCHES|MICROSECONDS|NAME", for one iteration, of each kernel since the last call.
extern "C" void print_kernels(const char *step, int iterations) {
  for (auto &[symbol, sum] : take_sums()) {
    char *name = symbol.rfind("_Z", 0) ? nullptr : abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr);
    printf("traced %s|%g|%.3f|%s\n", step, 1.0 * sum.launches / iterations, sum.ns / 1e3 / iterations, name ? name : symbol.c_str());
    free(name);
  }
  fflush(stdout);
}

extern "C" void stop_tracing() {
  cuptiActivityDisable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
  take_sums();
}
