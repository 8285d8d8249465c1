// Scenarios whose kernels are so short that a tool's fixed costs are all there is to see. Each prints the line of kernels.cu.
#include <algorithm>
#include <chrono>

#include "scenario.cuh"

constexpr int CELLS = 1 << 18;  // 1 MiB

__global__ void advance(int *cells) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  cells[i] = (cells[i] * 3 + i) % 1000003;
}

void measure(const char *name, int iterations, const int *cells, const std::function<void()> &step) {
  std::vector<double> ms;
  for (int i = 0; i < iterations; ++i) {
    auto start = std::chrono::steady_clock::now();
    step();
    CHECK(cudaGetLastError());
    CHECK(cudaDeviceSynchronize());
    ms.push_back(std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count());
  }
  std::sort(ms.begin() + 1, ms.end());
  std::vector<int> host(CELLS);
  CHECK(cudaMemcpy(host.data(), cells, CELLS * sizeof *cells, cudaMemcpyDeviceToHost));
  unsigned checksum = 0;
  for (int value : host) checksum = checksum * 31 + value;
  printf("RESULT %s first_ms=%.3f steady_ms=%.4f checksum=%08x\n", name, ms[0], ms[iterations / 2], checksum);
}

// Replays a chain of 200 kernels.
void graph() {
  int *cells = zeros(CELLS);
  cudaStream_t stream = new_stream();
  cudaGraph_t captured;
  cudaGraphExec_t executable;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  for (int node = 0; node < 200; ++node) advance<<<32, 256, 0, stream>>>(cells);
  CHECK(cudaStreamEndCapture(stream, &captured));
  CHECK(cudaGraphInstantiate(&executable, captured));
  measure("graph", 501, cells, [&] { CHECK(cudaGraphLaunch(executable, stream)); });
}

// Holds 40 GB, of which the kernel reaches none.
void held() {
  for (int i = 0; i < 40; ++i) {
    void *unused;
    CHECK(cudaMalloc(&unused, 1000000000));
  }
  int *cells = zeros(CELLS);
  measure("held", 51, cells, [&] { advance<<<CELLS / 256, 256>>>(cells); });
}

int main(int argc, char **argv) { return run({SCENARIO(graph), SCENARIO(held)}, argc, argv); }
