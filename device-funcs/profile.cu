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

// A product copies each tile many times, and only the first need be noted. `variant` tells copies with one corner apart.
static __device__ __forceinline__ bool is_recent(const gpuinst::Copy& copy, uint32_t variant, Footprint* footprint) {
  uint64_t hash = mix(mix(copy.address) + (uint64_t(variant) << 32 | copy.bytes));
#pragma unroll
  for (uint32_t axis = 0; axis < 5; ++axis) {
    if (axis < copy.tensor.rank) hash = mix(hash + uint32_t(copy.tensor.corner[axis]));
  }
  return atomicExch(reinterpret_cast<unsigned long long*>(&footprint->copies[hash % RECENT_COPIES]), hash) == hash;
}

// The global side of a bulk copy, or of a tensor copy that moves a tile.
GPUINST_PROBE void global_copy(gpuinst::List registers, uint32_t form, uint32_t sides, uint64_t* asked,
                               Footprint* footprint) {
  gpuinst::Copy copy = gpuinst::copy(registers, form);
  if (!gpuinst::is_leader()) return;
  const gpuinst::Tensor& tensor = copy.tensor;
  Extent extents[5] = {};
  uint32_t rows = 1, row_bytes = copy.bytes;
#pragma unroll
  for (uint32_t axis = 0; axis < 5; ++axis) {
    if (axis >= tensor.rank) break;
    extents[axis] = extent(tensor, axis);
    if (axis == 0) row_bytes = extents[0].count * tensor.element_bytes;
    if (axis > 0) rows *= extents[axis].count;
  }
  gpuinst::add(asked, rows * row_bytes);
  if (is_recent(copy, sides, footprint)) return;
#pragma unroll 1
  for (uint32_t row = 0; row < rows; ++row) {
    uint64_t address = copy.address + uint64_t(extents[0].first) * tensor.element_bytes;
    uint32_t rest = row;
#pragma unroll
    for (uint32_t axis = 1; axis < 5; ++axis) {
      if (axis >= tensor.rank) break;
      auto [first, count] = extents[axis];
      address += (first + uint64_t(rest % count) * tensor.steps[axis]) * tensor.strides[axis];
      rest /= count;
    }
    note_row(address, row_bytes, sides, footprint);
  }
}

// The global side of an im2col copy. It walks through the map's bounding box from its corner on, and takes the pixel at
// `offsets` from each position, if that is in the tensor.
GPUINST_PROBE void global_pixels(gpuinst::List registers, uint32_t form, uint64_t map_address, uint32_t offsets,
                                 uint32_t sides, uint64_t* asked, Footprint* footprint) {
  gpuinst::Copy copy = gpuinst::copy(registers, form);
  if (!gpuinst::is_leader()) return;
  gpuinst::add(asked, copy.bytes);
  if (is_recent(copy, offsets << 16 | sides, footprint)) return;
  uint32_t words[16];
  gpuinst::detail::load_map(words, map_address);
  gpuinst::detail::Map map{words};
  gpuinst::Tensor& tensor = copy.tensor;
  Extent channels = extent(tensor, 0);
#pragma unroll 1
  for (uint32_t pixel = 0; pixel < tensor.tile[1]; ++pixel) {
    uint64_t address = copy.address + uint64_t(channels.first) * tensor.element_bytes;
    bool is_within = true, carries = true;
#pragma unroll
    for (uint32_t axis = 1; axis < 5; ++axis) {
      if (axis >= tensor.rank) break;
      bool is_image = axis + 1 == tensor.rank;
      int32_t& position = tensor.corner[axis];
      uint32_t offset = is_image ? 0 : offsets >> (axis - 1) * map.pixel_bits() & (1 << map.pixel_bits()) - 1;
      uint64_t coordinate = int64_t(position) + offset;
      is_within &= coordinate < tensor.sizes[axis];
      address += coordinate * tensor.strides[axis];
      if (!carries) continue;
      position += tensor.steps[axis];
      carries = !is_image && position >= int64_t(tensor.sizes[axis]) + map.corner(axis, true);
      if (carries) position = map.corner(axis, false);
    }
    if (is_within) note_row(address, channels.count * tensor.element_bytes, sides, footprint);
  }
}
