// What the fake driver shares with the fake CUPTI.
#pragma once
#define __CUDA_API_VERSION_INTERNAL
#include <cupti_callbacks.h>
#include <cupti_driver_cbid.h>

#include <stdint.h>

// A launch, a copy or a memset that has run. One that has faulted has no times.
struct Activity {
  enum { KERNEL, TO_DEVICE, TO_HOST, MEMSET } kind;
  char name[64];
  unsigned grid, shared_bytes, stream, correlation;
  uint64_t bytes, node, start, end;
};

struct Subscriber {
  CUpti_CallbackFunc callback;
  void *data;
  bool enabled[CUPTI_CB_DOMAIN_SIZE][CUPTI_DRIVER_TRACE_CBID_SIZE];
  // The last of the program's kernels to run, the size of its cubin, and the warps since sampling started.
  char kernel[64];
  size_t cubin_size;
  unsigned warps;
  // While CUPTI records.
  void (*record)(const Activity &);
};

extern "C" {
extern Subscriber fake_subscriber;
void fake_log(const char *line);
}
