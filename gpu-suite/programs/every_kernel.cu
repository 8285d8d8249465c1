// The six kernels of kernels.cu in one process, two launches each. Starting a process costs more than they do.
#define main run_workload
#include "../../workloads/kernels.cu"
#undef main

int main() {
  for (const char *name : {"saxpy", "sgemm", "collatz", "stencil", "gather", "reduce"}) {
    const char *arguments[] = {"kernels", name, "2"};
    run_workload(3, const_cast<char **>(arguments));
  }
}
