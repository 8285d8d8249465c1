// What a probe includes to see bulk and tensor copies (TMA). `arg::copy` gives the first two arguments.
//
//     GPUINST_PROBE void count_bytes(gpuinst::List registers, uint32_t form, uint64_t* bytes) {
//       if (gpuinst::is_leader()) gpuinst::add(bytes, gpuinst::copy(registers, form).bytes);
//     }
#pragma once

#include <gpuinst.cuh>

namespace gpuinst {

// A tile of a tensor. The first dimension is the innermost, and entries from `rank` on are 0.
struct Tensor {
  uint8_t rank;           // From 1 to 5, or 0 if there is no tensor.
  uint8_t element_bytes;  // In an interleaved layout, an element is a slice of 16 or 32 bytes.
  uint8_t is_im2col;      // If so, `tile` has only the channels and the pixels.
  uint8_t unused;
  int32_t corner[5];    // The coordinates of the tile's first element, which may lie outside the tensor.
  uint32_t tile[5];     // Its extent.
  uint32_t steps[5];    // The element stride within the tile.
  uint64_t sizes[5];    // The tensor's extent.
  uint64_t strides[5];  // The bytes from one element to the next.
};

// One side of a bulk or tensor copy.
struct Copy {
  uint64_t address;    // Where the bytes start, or with a tensor where that does.
  uint32_t bytes;      // With those of a tile that lie outside its tensor.
  uint32_t barrier;    // The shared address of the mbarrier that counts them, or 0.
  uint16_t multicast;  // A bit for each block of the cluster that gets them, or 0.
  uint16_t unused[3];
  Tensor tensor;  // For the global side of a tensor copy.
};

static_assert(sizeof(Tensor) == 144 && sizeof(Copy) == 24 + sizeof(Tensor), "they have no padding");

namespace detail {

// The bits of a form. The list has the registers of each bit that is set, in this order, and then the corner.
enum : uint32_t { ADDRESS = 1, UPPER_HALF = 2, BARRIER = 4, SIZE = 8, MULTICAST = 16, MAP = 32, IM2COL = 64 };

// One dimension of a tensor, as in `Tensor`.
struct Axis {
  uint32_t tile, step;
  uint64_t size, stride;
};

// The words of a tensor map. The layout is that of sm_90, where `tensormap.replace` and the maps that the driver
// encodes show it. Sizes, tiles and steps are stored less 1.
//
//     words 0-1   the address
//           2     bits 4-6 the rank, 7-10 the type, 11-12 the interleaving
//           3-6   the strides from the second dimension on, in units of 16 bytes
//           7     four more bits of each of those
//           8-12  the sizes
//           13    three bits for each step, and in the top byte the first extent of the tile
//           14    a byte for each of its other extents, or the lower and the upper corner of im2col's bounding box
//           15    the pixels of im2col
struct Map {
  const uint32_t* words;

  __host__ __device__ __forceinline__ uint32_t rank() const { return (words[2] >> 4 & 7) + 1; }
  __host__ __device__ __forceinline__ uint32_t interleaving() const { return words[2] >> 11 & 3; }

  __host__ __device__ __forceinline__ uint32_t element_bytes() const {
    // A digit for each type, from the right: u8, u16, u32, s32, u64, s64, f16, f32, f32.ftz, f64, bf16.
    constexpr uint64_t TYPE_BYTES = 0x1111'1284'4288'4421;
    return interleaving() ? 8 << interleaving() : TYPE_BYTES >> 4 * (words[2] >> 7 & 15) & 15;
  }

  // Im2col packs a number for each dimension between the channels and the images into 16 bits.
  __host__ __device__ __forceinline__ uint32_t pixel_bits() const { return rank() == 3 ? 16 : rank() == 4 ? 8 : 5; }

  // The first coordinate of the bounding box in such a dimension, and what its end adds to the tensor's.
  __host__ __device__ __forceinline__ int32_t corner(uint32_t index, bool is_upper) const {
    return int32_t(words[14] << (32 - 16 * is_upper - index * pixel_bits())) >> (32 - pixel_bits());
  }

  // Of im2col, only the first has a tile.
  __host__ __device__ __forceinline__ Axis axis(uint32_t index, bool is_im2col) const {
    // Only an interleaved layout has a step in its first dimension.
    uint32_t step = index > 0 || interleaving() ? (words[13] >> 3 * index & 7) + 1 : 1;
    Axis axis = {(words[13] >> 24) + 1, step, uint64_t(words[8 + index]) + 1, element_bytes()};
    if (index > 0) {
      axis.stride = (words[2 + index] | uint64_t(words[7] >> 4 * (index - 1) & 15) << 32) * 16;
      axis.tile = is_im2col ? 0 : (words[14] >> 8 * (index - 1) & 255) + 1;
    }
    // The last dimension but one counts the slices of a pixel, of which the GPU copies one whatever the map says.
    if (interleaving() && !is_im2col && index + 2 == rank()) axis.tile = 1;
    return axis;
  }
};

// The global side of a copy with this tensor map, except its corner.
__host__ __device__ __forceinline__ Copy read_map(const uint32_t* words, bool is_im2col) {
  Map map{words};
  Copy copy = {words[0] | uint64_t(words[1]) << 32, map.element_bytes()};
  Tensor& tensor = copy.tensor;
  tensor = {uint8_t(map.rank()), uint8_t(map.element_bytes()), is_im2col};
#ifdef __CUDA_ARCH__
#pragma unroll
#endif
  for (uint32_t index = 0; index < 5; index++) {
    if (index >= map.rank()) continue;
    Axis axis = map.axis(index, is_im2col);
    tensor.tile[index] = axis.tile, tensor.steps[index] = axis.step;
    tensor.sizes[index] = axis.size, tensor.strides[index] = axis.stride;
    if (!is_im2col) copy.bytes *= (axis.tile + axis.step - 1) / axis.step;
  }
  if (is_im2col) {
    tensor.tile[1] = (words[15] & 1023) + 1;
    copy.bytes *= tensor.tile[0] * tensor.tile[1];
  }
  return copy;
}

// The words of a map that `read_map` needs. The kernel may have changed them, so the loads bypass L1 unless the map is a
// parameter. They are not volatile, since a map in host memory would then cost a bus transfer for each word.
__device__ __forceinline__ void load_map(uint32_t (&words)[16], uint64_t map) {
#pragma unroll
  for (uint32_t at = 0; at < 16; at += 4) {
    asm volatile("{ .reg .pred p; isspacep.param p, %5; @p ld.global.nc.v4.u32 {%0, %1, %2, %3}, [%4];"
                 "  @!p ld.relaxed.gpu.v4.u32 {%0, %1, %2, %3}, [%4]; }"
                 : "=r"(words[at]), "=r"(words[at + 1]), "=r"(words[at + 2]), "=r"(words[at + 3])
                 : "l"(map + 4 * at), "l"(map));
  }
}

}  // namespace detail

// The side of a copy that `arg::copy` described. All lanes get the same, by the same path.
__device__ __forceinline__ Copy copy(List registers, uint32_t form) {
  using namespace detail;
  uint32_t taken = 0;
  auto next = [&](uint32_t bit) { return form & bit ? registers[taken++] : 0; };
  uint32_t lower = next(ADDRESS), upper = next(UPPER_HALF), barrier = next(BARRIER);
  uint32_t size = next(SIZE), multicast = next(MULTICAST), map_lower = next(MAP), map_upper = next(MAP);
  Copy side = {};
  side.bytes = (size & 0xffff) * 16;
  if (form & MAP) {
    uint32_t words[16];
    load_map(words, map_lower | uint64_t(map_upper) << 32);
    side = read_map(words, form & IM2COL);
  }
  if (form & ADDRESS) {
    side.address = lower | uint64_t(upper) << 32;
    side.tensor = {};
  }
#pragma unroll
  for (uint32_t axis = 0; axis < 5; axis++) {
    if (taken + axis < registers.size()) side.tensor.corner[axis] = registers[taken + axis];
  }
  side.barrier = barrier;
  side.multicast = multicast >> 16;
  return side;
}

}  // namespace gpuinst
