// Prints the best of five rates at which the driver copies 256 MiB from the device to pinned host memory.
#include <algorithm>
#include <chrono>

#include "scenario.cuh"

int main() {
  constexpr size_t BYTES = 256 << 20;
  void *host, *device = zeros(BYTES / sizeof(int));
  CHECK(cudaMallocHost(&host, BYTES));
  double best = 0;
  for (int round = 0; round < 5; ++round) {
    auto start = std::chrono::steady_clock::now();
    CHECK(cudaMemcpy(host, device, BYTES, cudaMemcpyDeviceToHost));
    best = std::max(best, BYTES / std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  printf("RESULT bandwidth bytes_per_second=%.0f\n", best);
}
