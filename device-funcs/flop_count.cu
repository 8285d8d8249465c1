// The probe of the flop_count tool. A product in Blackwell's tensor memory has its shape in an instruction descriptor.
#include <gpuinst.cuh>

// Twice the elements of the results, by the format of the first factor.
struct Products {
  uint64_t by_format[8];
};

// The warp makes one product. With four bits to a number, the top bit asks for half as many terms again.
GPUINST_PROBE void count_product(uint32_t descriptor, bool has_four_bits, Products* products) {
  uint32_t rows = (descriptor >> 24 & 31) * 16, columns = (descriptor >> 17 & 63) * 8, halves = 2 + (has_four_bits & descriptor >> 31);
  if (gpuinst::is_leader()) gpuinst::add(&products->by_format[descriptor >> 7 & 7], uint64_t(rows * columns * halves));
}
