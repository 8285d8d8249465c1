// Library code: CUB's device-wide sort, scan and reduction. Naming them instantiates their kernels.

#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>

void instantiate(void* scratch, size_t size, float* keys, int* values, double* reals, int count) {
    cub::DeviceRadixSort::SortPairs(scratch, size, keys, keys + count, values, values + count, count);
    cub::DeviceScan::ExclusiveSum(scratch, size, values, values + count, count);
    cub::DeviceReduce::Sum(scratch, size, reals, reals + count, count);
}
