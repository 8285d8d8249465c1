// Looks at the numbers that a bulk or tensor copy takes from shared memory to global memory, or adds there.
#pragma once

#include <gpuinst_copy.cuh>

#include "nan_numbers.cuh"

namespace {

// A bit for each byte of the word at `offset` in a tile that lies inside its tensor. The copy drops the others.
__device__ uint32_t bytes_inside(const gpuinst::Tensor& tensor, uint32_t offset) {
  if (tensor.rank == 0 || tensor.is_im2col) return 15;
  uint32_t row_bytes = tensor.tile[0] * tensor.element_bytes, row = offset / row_bytes, bytes = 0;
  int64_t first = int64_t(tensor.corner[0]) * tensor.element_bytes + offset % row_bytes;
#pragma unroll
  for (uint32_t byte = 0; byte < 4; ++byte) bytes |= (uint64_t(first + byte) < tensor.sizes[0] * tensor.element_bytes) << byte;
#pragma unroll
  for (uint32_t axis = 1; axis < 5; ++axis) {
    if (axis >= tensor.rank) break;
    uint32_t extent = (tensor.tile[axis] + tensor.steps[axis] - 1) / tensor.steps[axis];
    if (uint64_t(int64_t(tensor.corner[axis]) + row % extent * tensor.steps[axis]) >= tensor.sizes[axis]) bytes = 0;
    row /= extent;
  }
  return bytes;
}

// Where the byte at `offset` in what `copy` takes goes, if that is inside its tensor.
__device__ uint64_t target_of(const gpuinst::Copy& copy, uint32_t offset) {
  const gpuinst::Tensor& tensor = copy.tensor;
  if (tensor.rank == 0) return copy.address + offset;
  uint32_t row_bytes = tensor.tile[0] * tensor.element_bytes, row = offset / row_bytes;
  uint64_t address = copy.address + int64_t(tensor.corner[0]) * tensor.element_bytes + offset % row_bytes;
#pragma unroll
  for (uint32_t axis = 1; axis < 5; ++axis) {
    if (axis >= tensor.rank) break;
    uint32_t extent = (tensor.tile[axis] + tensor.steps[axis] - 1) / tensor.steps[axis];
    address += (int64_t(tensor.corner[axis]) + row % extent * tensor.steps[axis]) * tensor.strides[axis];
    row /= extent;
  }
  return address;
}

// The word of a tensor map that has its type and its swizzling, or 0 without a map. The load then reads `spare`:
// one with a guard would keep the native engine from calling the probe where few registers are free.
__device__ uint32_t kind_of(uint64_t map, const void* spare) {
  uint32_t kind;
  asm volatile("ld.relaxed.cta.u32 %0, [%1];" : "=r"(kind) : "l"(map ? map + 8 : reinterpret_cast<uint64_t>(spare)));
  return map ? kind : 0;
}

// That of a tensor's elements, or ENCODINGS if they are integers. `read_map` lists the types.
__device__ uint32_t encoding_of(uint32_t kind) { return 0x7771'1301'1277'7777 >> 4 * (kind >> 7 & 15) & 7; }
static_assert(F64 == 0 && F32 == 1 && F16 == 2 && BF16 == 3 && ENCODINGS == 7, "as in `encoding_of`");

// Which of an address's bits 4 to 6 a tensor map has flipped by its bits 7 to 9.
__device__ uint32_t swizzled_bits(uint32_t kind) { return ((1 << (kind >> 13 & 3)) - 1) << 4; }

// The classes of the numbers that `copy` takes from the shared address `source`. The active threads share the work.
__device__ uint32_t classes_copied(const gpuinst::Copy& copy, uint32_t source, uint32_t swizzle, uint32_t encoding) {
  uint32_t lanes = gpuinst::active_mask(), stride = encoding == F64 ? 8 : 4, classes = 0;
  uint32_t first = stride - 4 + stride * __popc(lanes & gpuinst::lower_lanes());
#pragma unroll 1
  for (uint32_t offset = first; offset < copy.bytes; offset += stride * __popc(lanes)) {
    uint32_t address = source + offset, word;
    asm volatile("ld.shared.u32 %0, [%1];" : "=r"(word) : "r"(address ^ (address >> 3 & swizzle)) : "memory");
    if (classes_in(word, encoding, 15) & ~classes) classes |= classes_in(word, encoding, bytes_inside(copy.tensor, offset));
  }
  return classes;
}

}  // namespace
