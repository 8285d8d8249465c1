// The probes of the mem_profile tool. Each thread of an access moves `bytes`, a power of two, at a multiple of that.
#include <gpuinst_copy.cuh>

#include "requests.cuh"

struct Global {
  uint64_t requests, sectors, used_bytes;
};

struct Shared {
  uint64_t requests, conflicts;
};

constexpr uint32_t BANK_BYTES = 4, BANKS = 32, ROW_BYTES = BANK_BYTES * BANKS;

// `lanes` are those that take part, and all of them are here.
static __device__ __forceinline__ void note_global(uint32_t lanes, uint64_t address, uint32_t bytes, Global* sums) {
  Novelty it = novelty(lanes, address);
  uint32_t places = __popc(__ballot_sync(lanes, it.is_new)), sectors = __popc(__ballot_sync(lanes, it.is_in_new_sector));
  if (!is_first_of(lanes)) return;
  gpuinst::add(&sums->requests, 1);
  gpuinst::add(&sums->sectors, sectors);
  gpuinst::add(&sums->used_bytes, places * bytes);
}

// Whether each lane wants the same as the lane that is `distance` away, as far as both take part.
static __device__ __forceinline__ bool are_pairs(uint32_t lanes, uint32_t address, uint32_t distance) {
  uint32_t other = gpuinst::lane() ^ distance;
  return __all_sync(lanes, address == __shfl_sync(lanes, address, lanes >> other & 1 ? other : gpuinst::lane()));
}

// A pass serves as many neighbouring lanes as fill a row of banks, or twice as many of an `LDS` whose lanes are all in
// pairs. It is repeated until each bank has given all the different words that they want of it.
static __device__ __forceinline__ uint32_t repeats(uint32_t lanes, uint32_t address, uint32_t bytes, bool may_pair) {
  uint32_t shift = __ffs(max(bytes, BANK_BYTES)) - 1, per_row = ROW_BYTES >> shift, lane = gpuinst::lane();
  uint32_t per_pass = per_row << (may_pair && (are_pairs(lanes, address, 1) || are_pairs(lanes, address, 2)));
  uint32_t unit = address >> shift, pass = (~0u >> (32 - per_pass)) << (lane & -per_pass), rivals = pass;
#pragma unroll
  for (uint32_t bit = 1; bit < BANKS; bit *= 2) {
    bool is_set = unit & bit & (per_row - 1);
    uint32_t set = __ballot_sync(lanes, is_set);
    rivals &= is_set ? set : ~set;
  }
  uint32_t count = 0;
  for (uint32_t waiting = lanes;;) {
    waiting &= ~__ballot_sync(lanes, unit == __shfl_sync(lanes, unit, __ffs(rivals & waiting) - 1));
    if (waiting == 0) return count;
    count += __popc(__ballot_sync(lanes, (waiting >> lane & 1) && is_first_of(waiting & pass)));
  }
}

static __device__ __forceinline__ void note_shared(uint32_t lanes, uint32_t address, uint32_t bytes, bool may_pair,
                                                   Shared* sums) {
  // Words within one row's length of each other are in different banks.
  uint32_t first = __shfl_sync(lanes, address, __ffs(lanes) - 1) & -BANK_BYTES;
  uint32_t conflicts = __all_sync(lanes, address - first < ROW_BYTES) ? 0 : repeats(lanes, address, bytes, may_pair);
  if (!is_first_of(lanes)) return;
  gpuinst::add(&sums->requests, 1);
  if (conflicts != 0) gpuinst::add(&sums->conflicts, conflicts);
}

// The low bits of an address may hold something else.
GPUINST_PROBE void global_access(uint64_t address, uint32_t bytes, Global* sums) {
  note_global(gpuinst::active_mask(), address & -uint64_t(bytes), bytes, sums);
}

// Only threads in which `condition` is as `wanted` take part.
GPUINST_PROBE void global_access_if(uint64_t address, uint32_t bytes, bool condition, bool wanted, Global* sums) {
  uint32_t lanes = gpuinst::ballot(condition == wanted);
  if (condition == wanted) note_global(lanes, address & -uint64_t(bytes), bytes, sums);
}

// Of a word or less.
GPUINST_PROBE void shared_access(uint64_t address, Shared* sums) {
  note_shared(gpuinst::active_mask(), address, BANK_BYTES, false, sums);
}

GPUINST_PROBE void wide_shared_access(uint64_t address, uint32_t bytes, bool may_pair, Shared* sums) {
  note_shared(gpuinst::active_mask(), address, bytes, may_pair, sums);
}

// Only the lanes below `limit` give the address of a row.
GPUINST_PROBE void matrix_access(uint64_t address, uint32_t limit, Shared* sums) {
  uint32_t lanes = gpuinst::ballot(gpuinst::lane() < limit);
  if (gpuinst::lane() < limit) note_shared(lanes, address, 16, false, sums);
}

GPUINST_PROBE void generic_access(uint64_t address, uint32_t bytes, bool condition, bool wanted, Global* global,
                                  Shared* shared) {
  gpuinst::Space space = gpuinst::space_of(address);
  bool is_global = condition == wanted && space == gpuinst::Space::GLOBAL;
  bool is_shared = condition == wanted && space == gpuinst::Space::SHARED;
  uint32_t in_global = gpuinst::ballot(is_global), in_shared = gpuinst::ballot(is_shared);
  if (is_global) note_global(in_global, address, bytes, global);
  if (is_shared) note_shared(in_shared, __cvta_generic_to_shared(reinterpret_cast<const void*>(address)), bytes, false, shared);
}

static __device__ __forceinline__ uint32_t sectors_of(uint32_t first, uint32_t bytes) {
  constexpr uint32_t LAST = (1 << SECTOR_SHIFT) - 1;
  return bytes ? ((first & LAST) + bytes + LAST) >> SECTOR_SHIFT : 0;
}

// The global side of a bulk or tensor copy is one request. Of a tile, only what lies within its tensor is moved.
//
// One thread mostly makes all the copies of its block, and the others wait for it. `gpuinst::copy` would work out all
// five dimensions and keep them on the stack, so this takes one at a time.
GPUINST_PROBE void global_copy(gpuinst::List registers, uint32_t form, Global* sums) {
  using namespace gpuinst::detail;
  // Strides are multiples of half a sector, so each row starts where the first does, or half a sector from there.
  uint32_t first, row_bytes, like_first = 1, others = 0;
  if (form & MAP) {
    uint32_t words[16], map_at = __popc(form % MAP);
    load_map(words, registers[map_at] | uint64_t(registers[map_at + 1]) << 32);
    Map map{words};
    first = words[0], row_bytes = read_map(words, true).bytes;
#pragma unroll
    for (uint32_t index = 0; index < 5; ++index) {
      if (index >= map.rank() || form & IM2COL) break;
      Axis axis = map.axis(index, false);
      int64_t corner = int32_t(registers[map_at + 2 + index]);
      auto below = [&](int64_t end) { return uint32_t(min(max(end - corner, int64_t(0)), int64_t(axis.tile))); };
      uint32_t skipped = below(0), reached = below(axis.size), step = axis.step, stride = axis.stride;
      if (__builtin_expect(step > 1, false)) skipped = (skipped + step - 1) / step, reached = (reached + step - 1) / step;
      uint32_t count = reached - skipped;
      first += (uint32_t(corner) + skipped * step) * stride;
      if (index == 0) {
        row_bytes = count * map.element_bytes();
      } else {
        uint32_t odd = step * stride & 16 ? count / 2 : 0, even = count - odd, before = like_first;
        like_first = before * even + others * odd;
        others = others * even + before * odd;
      }
    }
  } else {
    gpuinst::Copy copy = gpuinst::copy(registers, form & ~MAP);
    first = copy.address, row_bytes = copy.bytes;
  }
  if (!gpuinst::is_leader()) return;
  gpuinst::add(&sums->requests, 1);
  gpuinst::add(&sums->sectors, like_first * sectors_of(first, row_bytes) + others * sectors_of(first + 16, row_bytes));
  gpuinst::add(&sums->used_bytes, (like_first + others) * row_bytes);
}
