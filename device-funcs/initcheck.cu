// The probes of the initcheck tool. Each byte of memory has a bit, which is set once something has written it.
#include <gpuinst_copy.cuh>

#include "access.cuh"
#include "block_state.cuh"
#include "findings.cuh"

struct Read {
  uint64_t address;
  uint32_t key, thread;
  uint32_t is_shared;
  uint32_t unwritten;  // A bit for each byte from `address` on.
};

struct Gaps {
  uint32_t blocks;  // For which the pool had no room.
  uint32_t has_clusters;
};

namespace {

// The table of pages, as tools/initcheck/src/shadow.rs writes and describes it.
constexpr uint32_t PAGE_BITS = 21, PAGES = 1 << 20, CHUNK_BITS = PAGE_BITS - 3;

// As tools/initcheck/src/calls.rs makes it.
struct Form : AccessForm {
  __device__ bool fills_zeros() const { return bits >> 5 & 1; }
  // Whether one unwritten byte is enough for a finding.
  __device__ bool needs_all() const { return bits >> 6 & 1; }
  __device__ uint32_t key() const { return (bits >> 7) + 1; }
};

struct Block {
  uint32_t start, bytes;  // Of its shared memory. It has no bytes if other blocks can write to that.
  uint32_t copies[126];   // A hash of each bulk copy that has been marked.

  __device__ uint32_t offset_of(uint32_t address) const { return (address & SHARED_MASK) - start; }
  __device__ uint32_t* word(uint32_t offset) { return reinterpret_cast<uint32_t*>(this + 1) + offset / 32; }
};
static_assert(sizeof(Block) == SHARED_IN_UNIT / 8, "tools/initcheck/src/lib.rs has the size");

using Pool = BlockPool<sizeof(Block)>;

// The word with the bit of an address, or null if that counts as written.
__device__ uint32_t* global_word(const uint64_t* pages, uint64_t address) {
  uint64_t page = address >> PAGE_BITS, entry = pages[uint32_t(page) % PAGES];
  uint64_t word = (entry >> 32 << CHUNK_BITS) + uint32_t(address) % (1 << PAGE_BITS) / 32 * 4;
  return uint32_t(entry) == uint32_t(page / PAGES + 1) ? static_cast<uint32_t*>(gpuinst::detail::Global{word}) : nullptr;
}

__device__ uint32_t* shared_word(uint64_t* blocks, uint32_t address) {
  Block* block = state_of_block<Block>(blocks);
  return block && block->offset_of(address) < block->bytes ? block->word(block->offset_of(address)) : nullptr;
}

__device__ bool is_own_shared(uint64_t generic) { return __isShared(reinterpret_cast<const void*>(generic)); }

// `blocks` is not looked at unless the kernel `has_shared`.
__device__ uint32_t* generic_word(const uint64_t* pages, uint64_t* blocks, bool has_shared, uint64_t address) {
  return has_shared & is_own_shared(address) ? shared_word(blocks, to_shared(address)) : global_word(pages, address);
}

__device__ void set(uint32_t* word, uint32_t bits) {
  if (word) asm volatile("red.global.or.b32 [%0], %1;" ::"l"(word), "r"(bits) : "memory");
}

// The bits of the bytes from `from` up to `to`, in the word of the first.
__device__ uint32_t bits_between(uint64_t from, uint64_t to) {
  uint32_t count = min(to - from, uint64_t(32));
  return ~0u >> (32 - count) << from % 32;
}

// `needed` has a bit for each byte from `address` on. The shadow of other SMs' writes may be stale in L1.
__device__ void check(const uint32_t* word, uint64_t address, bool is_shared, uint32_t needed, Form form, Count* counts,
                      gpuinst::Channel<Read> reads) {
  uint32_t zeros = form.fills_zeros() ? address % form.width() : 0;
  address -= zeros, needed &= ~0u >> (32 - form.width() + zeros);
  uint32_t unwritten = word ? ~*static_cast<const volatile uint32_t*>(word) >> address % 32 & needed : 0;
  bool is_found = unwritten != 0 & (form.needs_all() | unwritten == needed) & gpuinst::lane() < form.lanes();
  report(is_found, counts, reads, Read{address, form.key(), gpuinst::thread_in_block(), is_shared, unwritten});
}

__device__ bool is_written(const uint32_t* word, uint32_t address, uint32_t needed) {
  return ((word ? ~*word : 0) >> address % 32 & needed) == 0;
}

// The rows of a bulk copy's global side. Of a tile, only what lies within its tensor is copied.
struct Rows {
  uint64_t first, strides[4] = {};
  uint32_t bytes, counts[4] = {1, 1, 1, 1};
  // With im2col, the rows are so many pixels from this one on.
  uint32_t first_pixel = 0, pixels = ~0u;

  __device__ explicit Rows(const gpuinst::Copy& copy) : first(copy.address), bytes(copy.bytes) {
    const gpuinst::Tensor& tensor = copy.tensor;
#pragma unroll
    for (uint32_t axis = 0; axis < 5; ++axis) {
      if (axis >= tensor.rank) continue;
      if (axis > 0 & tensor.is_im2col) {
        first_pixel += max(tensor.corner[axis], 0) * counts[0] * counts[1] * counts[2];
        pixels = (axis == 1 ? tensor.tile[1] : pixels) * tensor.steps[axis];
        counts[axis - 1] = tensor.sizes[axis], strides[axis - 1] = tensor.strides[axis];
        continue;
      }
      int64_t corner = tensor.corner[axis], low = max(corner, int64_t(0));
      uint32_t count = max(min(corner + tensor.tile[axis], int64_t(tensor.sizes[axis])) - low, int64_t(0));
      first += low * tensor.strides[axis];
      if (axis == 0) bytes = count * tensor.element_bytes;
      else counts[axis - 1] = count, strides[axis - 1] = tensor.strides[axis];
    }
  }

  __device__ uint32_t count() const {
    uint32_t all = bytes ? counts[0] * counts[1] * counts[2] * counts[3] : 0;
    return min(all - min(all, first_pixel), pixels);
  }

  __device__ uint64_t start(uint32_t row) const {
    uint64_t address = first;
    row += first_pixel;
#pragma unroll
    for (uint32_t axis = 0; axis < 4; ++axis) {
      uint32_t rest = row < counts[axis] ? 0 : row / counts[axis];
      address += (row - rest * counts[axis]) * strides[axis], row = rest;
    }
    return address;
  }
};

}  // namespace

GPUINST_PROBE void enter(uint8_t* pool, uint32_t arenas, uint64_t* blocks, Gaps* gaps, uint32_t start, uint32_t static_bytes) {
  uint32_t bytes = shared_bytes(static_bytes), blocks_in_cluster = 1;
#if __CUDA_ARCH__ >= 900
  asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(blocks_in_cluster));
#endif
  uint8_t* piece = Pool(pool, bytes).enter(blocks, arenas, &gaps->blocks);
  if (!piece) return;
  Block* block = reinterpret_cast<Block*>(piece);
  fill(block, sizeof *block + (bytes + 127) / 128 * 16, 0);
  __syncwarp(gpuinst::active_mask());
  block->start = start, block->bytes = blocks_in_cluster == 1 ? bytes : 0;
  if (blocks_in_cluster != 1) gaps->has_clusters = 1;
  Pool::publish(blocks, piece);
}

GPUINST_PROBE void leave(uint8_t* pool, uint64_t* blocks, uint32_t static_bytes) {
  Pool(pool, shared_bytes(static_bytes)).leave(blocks);
}

// `bytes` has a bit for each from `address` on.
GPUINST_PROBE void write_global(uint64_t* pages, uint64_t address, uint32_t bytes) {
  set(global_word(pages, address), bytes << address % 32);
}

GPUINST_PROBE void write_shared(uint64_t* blocks, uint64_t address, uint32_t bytes, uint32_t lanes) {
  set(gpuinst::lane() < lanes ? shared_word(blocks, address) : nullptr, bytes << address % 32);
}

GPUINST_PROBE void write_generic(uint64_t* pages, uint64_t* blocks, bool has_shared, uint64_t address, uint32_t bytes) {
  set(generic_word(pages, blocks, has_shared, address), bytes << address % 32);
}

GPUINST_PROBE bool is_global_written(uint64_t* pages, uint64_t address, bool takes_part, uint32_t needed) {
  return !takes_part | is_written(global_word(pages, address), address, needed);
}

GPUINST_PROBE bool is_shared_written(uint64_t* blocks, uint64_t address, bool takes_part, uint32_t needed) {
  return !takes_part | is_written(shared_word(blocks, address), address, needed);
}

// The same for `count` loads, the first of which is at `address + from`.
GPUINST_PROBE bool is_strided_written(uint64_t* blocks, uint64_t address, bool takes_part, uint32_t needed, int32_t from,
                                      uint32_t stride, uint32_t count) {
  Block* block = state_of_block<Block>(blocks);
  uint32_t offset = block ? block->offset_of(address + from) : 0, bytes = block ? block->bytes : 0, unwritten = 0;
#pragma unroll 1
  do {
    unwritten |= (offset < bytes ? ~*block->word(offset) : 0) >> offset % 32;
    offset += stride;
  } while (--count);
  return !takes_part | (unwritten & needed) == 0;
}

GPUINST_PROBE bool is_generic_written(uint64_t* pages, uint64_t* blocks, bool has_shared, uint64_t address, bool takes_part,
                                      uint32_t needed) {
  return !takes_part | is_written(generic_word(pages, blocks, has_shared, address), address, needed);
}

GPUINST_PROBE void read_global(uint64_t* pages, Count* counts, gpuinst::Channel<Read> reads, uint64_t address, uint32_t needed,
                               uint32_t form) {
  check(global_word(pages, address), address, false, needed, {form}, counts, reads);
}

GPUINST_PROBE void read_shared(uint64_t* blocks, Count* counts, gpuinst::Channel<Read> reads, uint64_t base, int32_t distance,
                               uint32_t needed, uint32_t form) {
  uint32_t address = base + distance;
  check(shared_word(blocks, address), address, true, needed, {form}, counts, reads);
}

// The top bit of `form` says whether the kernel's shared memory is followed.
GPUINST_PROBE void read_generic(uint64_t* pages, uint64_t* blocks, Count* counts, gpuinst::Channel<Read> reads,
                                uint64_t address, uint32_t needed, uint32_t form) {
  bool is_shared = form >> 31 & is_own_shared(address);
  uint32_t* word = generic_word(pages, blocks, form >> 31, address);
  check(word, is_shared ? to_shared(address) : address, is_shared, needed, {form << 1 >> 1}, counts, reads);
}

GPUINST_PROBE void copy_to_global(uint64_t* pages, gpuinst::List registers, uint32_t copy_form) {
  Rows rows(gpuinst::copy(registers, copy_form));
  uint32_t row = active_rank(), step = __popc(gpuinst::active_mask()), count = rows.count();
#pragma unroll 1
  for (; row < count; row += step) {
    uint64_t at = rows.start(row), end = at + rows.bytes;
#pragma unroll 1
    for (; at < end; at = (at | 31) + 1) set(global_word(pages, at), bits_between(at, end));
  }
}

// One tile in eight, by its first two coordinates.
GPUINST_PROBE bool is_not_sampled(bool takes_part, uint32_t x, uint32_t y) { return !takes_part | (x / 64 + y / 64) % 8 != 0; }

// It looks at the first bytes of the first row and the last of the last.
GPUINST_PROBE void copy_from_global(uint64_t* pages, Count* counts, gpuinst::Channel<Read> reads, gpuinst::List registers,
                                    uint32_t copy_form, uint32_t form) {
  Rows rows(gpuinst::copy(registers, copy_form));
  uint32_t count = gpuinst::is_leader() ? rows.count() : 0;
  uint64_t last = rows.start(max(count, 1u) - 1) + rows.bytes - 1;
  uint64_t address = Form{form}.needs_all() && is_written(global_word(pages, rows.first), rows.first, 1) ? last : rows.first;
  check(count ? global_word(pages, address) : nullptr, address, false, 1, {form}, counts, reads);
}

// `what` is the copy's size or its map. A pipeline fills the same places again and again.
GPUINST_PROBE bool is_copy_marked(uint64_t* blocks, bool takes_part, uint32_t to, uint32_t what) {
  Block* block = state_of_block<Block>(blocks);
  return !takes_part | (!block || block->bytes == 0 | block->copies[to / 128 % 125] == (what * 0x9e3779b9 ^ to));
}

GPUINST_PROBE void copy_to_shared(uint64_t* blocks, gpuinst::List registers, uint32_t copy_form, uint32_t what) {
  Block* block = state_of_block<Block>(blocks);
  if (!block) return;
  gpuinst::Copy copy = gpuinst::copy(registers, copy_form);
  uint32_t to = copy.address, at = block->offset_of(to), end = at < block->bytes ? min(at + copy.bytes, block->bytes) : 0;
  uint32_t whole = at % 128 == 0 & at < end ? (end - at) / 128 : 0;
  fill(block->word(at), whole * 16, ~0u);
#pragma unroll 1
  for (at += whole * 128; at < end; at = (at | 31) + 1) set(block->word(at), bits_between(at, end));
  block->copies[to / 128 % 125] = what * 0x9e3779b9 ^ to;
}
