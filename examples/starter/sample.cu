// The test instruments this kernel. It never runs.
extern "C" __global__ void add(const float* x, const float* y, float* sum) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  sum[i] = x[i] + y[i];
}
