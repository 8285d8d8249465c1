// The probes of the profile tool. They sum the bytes of global memory that a launch asks for, and note each sector that
// it touches in a sketch, from which tools/profile/src/sketch.rs estimates how many there are.
#include <gpuinst_copy.cuh>

#include "requests.cuh"

constexpr uint32_t LEVELS = 16, LEVEL_BITS = 1 << 16, RECENT_COPIES = 4096, BANK_BYTES = 1 << 16;
// The bits of `sides`.
constexpr uint32_t READS = 1, WRITES = 2;

// Each level of a sketch gets half as many sectors as the one before, and the last gets the rest.
struct Footprint {
  uint32_t read[LEVELS * LEVEL_BITS / 32], written[LEVELS * LEVEL_BITS / 32];
  // The hashes of some bulk copies whose sectors are noted.
  uint64_t copies[RECENT_COPIES];
  // A bit for each byte of constant bank 0 that is read through a register.
  uint32_t parameters[BANK_BYTES / 32];
};

// The finalizer of SplitMix64.
static __device__ __forceinline__ uint64_t mix(uint64_t value) {
  value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
  value = (value ^ value >> 27) * 0x94d049bb133111eb;
  return value ^ value >> 31;
}

// Looking first keeps the warps that share a sector from queueing at one word. A stale look only costs that.
static __device__ __forceinline__ void set(uint32_t* word, uint32_t bit, bool looks) {
  if (looks && (*word & bit) == bit) return;
  asm volatile("red.global.or.b32 [%0], %1;" ::"l"(__cvta_generic_to_global(word)), "r"(bit) : "memory");
}

static __device__ __forceinline__ void note_sector(uint64_t sector, uint32_t sides, bool looks, Footprint* footprint) {
  uint64_t hash = mix(sector);
  uint32_t place = min(__clzll(hash), LEVELS - 1) * LEVEL_BITS + uint32_t(hash) % LEVEL_BITS;
  if (sides & READS) set(&footprint->read[place / 32], 1u << place % 32, looks);
  if (sides & WRITES) set(&footprint->written[place / 32], 1u << place % 32, looks);
}

// Each thread moves `bytes`, a power of two, at a multiple of that. The low bits of its address may hold something else.
GPUINST_PROBE void global_access(uint64_t address, uint32_t bytes, bool takes_part, uint32_t sides, uint64_t* asked,
                                 Footprint* footprint) {
  uint32_t lanes = gpuinst::ballot(takes_part);
  if (!takes_part) return;
  Novelty it = novelty(lanes, address & -uint64_t(bytes));
  uint32_t places = __popc(__ballot_sync(lanes, it.is_new));
  if (is_first_of(lanes)) gpuinst::add(asked, places * bytes);
  if (it.is_in_new_sector) note_sector(address >> SECTOR_SHIFT, sides, true, footprint);
}

GPUINST_PROBE void generic_access(uint64_t address, uint32_t bytes, bool takes_part, uint32_t sides, uint64_t* asked,
                                  Footprint* footprint) {
  // To `space_of`, constants are global too.
  bool is_global = takes_part && __isGlobal(reinterpret_cast<const void*>(address));
  global_access(address, bytes, is_global, sides, asked, footprint);
}

GPUINST_PROBE void parameter_access(uint64_t address, uint32_t bytes, Footprint* footprint) {
  uint32_t first = uint32_t(address) % BANK_BYTES;
  set(&footprint->parameters[first / 32], ((1u << bytes) - 1) << first % 32, true);
}

static __device__ __forceinline__ void note_row(uint64_t first, uint32_t bytes, uint32_t sides, Footprint* footprint) {
#pragma unroll 1
  for (uint64_t sector = first >> SECTOR_SHIFT; bytes && sector << SECTOR_SHIFT < first + bytes; ++sector) {
    note_sector(sector, sides, false, footprint);
  }
}

// The part of a tile that lies within its tensor, along one dimension.
struct Extent {
  uint32_t first, count;
};

static __device__ __forceinline__ Extent extent(const gpuinst::Tensor& tensor, uint32_t axis) {
  int64_t corner = tensor.corner[axis];
  uint32_t step = tensor.steps[axis];
  auto below = [&](int64_t end) {
    return (uint32_t(min(max(end - corner, int64_t(0)), int64_t(tensor.tile[axis]))) + step - 1) / step;
  };
  uint32_t skipped = below(0);
  return {uint32_t(corner) + skipped * step, below(tensor.sizes[axis]) - skipped};
}

// The global side of a bulk or tensor copy. A product copies each tile many times, and only the first is noted.
//
// The pixels of an im2col tile are taken to be those that follow its corner, with all that the convolution's stride
// passes over. Together with the other tiles of the input that is right, unless the stride is larger than the filter.
GPUINST_PROBE void global_copy(gpuinst::List registers, uint32_t form, uint32_t sides, uint64_t* asked,
                               Footprint* footprint) {
  gpuinst::Copy copy = gpuinst::copy(registers, form);
  if (!gpuinst::is_leader()) return;
  const gpuinst::Tensor& tensor = copy.tensor;
  Extent extents[5] = {};
  uint64_t hash = mix(copy.address + copy.bytes * (uint64_t(sides) << 40));
  uint32_t rows = 1, row_bytes = copy.bytes;
#pragma unroll
  for (uint32_t axis = 0; axis < 5; ++axis) {
    if (axis >= tensor.rank) break;
    hash = mix(hash + uint32_t(tensor.corner[axis]));
    if (axis == 0 || !tensor.is_im2col) {
      extents[axis] = extent(tensor, axis);
    } else {
      extents[axis].first = max(tensor.corner[axis], 0);
      extents[axis].count = axis == 1 ? tensor.tile[1] * tensor.steps[1] : tensor.steps[axis];
    }
    if (axis == 0) row_bytes = extents[0].count * tensor.element_bytes;
    if (axis > 0) rows *= extents[axis].count;
  }
  gpuinst::add(asked, tensor.is_im2col ? copy.bytes : rows * row_bytes);
  if (atomicExch(reinterpret_cast<unsigned long long*>(&footprint->copies[hash % RECENT_COPIES]), hash) == hash) return;
#pragma unroll 1
  for (uint32_t row = 0; row < rows; ++row) {
    uint64_t address = copy.address + uint64_t(extents[0].first) * tensor.element_bytes;
    uint32_t rest = row;
#pragma unroll
    for (uint32_t axis = 1; axis < 5; ++axis) {
      if (axis >= tensor.rank) break;
      uint32_t first = extents[axis].first;
      uint32_t count = tensor.is_im2col ? uint32_t(tensor.sizes[axis]) : extents[axis].count;
      if (tensor.is_im2col) rest += first, first = 0;
      address += (first + uint64_t(rest % count) * (tensor.is_im2col ? 1 : tensor.steps[axis])) * tensor.strides[axis];
      rest /= count;
    }
    if (rest == 0) note_row(address, row_bytes, sides, footprint);
  }
}
