// The probes of the racecheck tool: happens-before with vector clocks, for the shared memory of one block.
//
// Each warp is two agents, itself and its asynchronous copies, and knows up to which time the accesses of each agent
// come before its own. Barriers pass that on. Each word remembers its last write and two of its latest reads.
#include <gpuinst_copy.cuh>

#include "access.cuh"
#include "block_state.cuh"
#include "findings.cuh"

struct Hazard {
  uint32_t key, kind;
  uint32_t site, thread;
  uint32_t other_site, other_thread;
  uint32_t detail;  // The offset in the block's shared memory, or a mask of lanes.
};

struct Gaps {
  uint32_t blocks;        // For which the pool had no room.
  uint32_t remote_blocks;  // Not 0 after an access to another block's shared memory.
  uint32_t long_blocks;   // In which a clock has run out.
};

namespace {

// What a `Hazard` is. These and the next two are as in tools/racecheck/src/sites.rs.
enum : uint32_t { RACE, SKIPPED_BARRIER, OTHER_BARRIER, SKIPPED_COLLECTIVE, NOT_IN_MASK };
// A flag is written after a fence, to be waited for. A redundant write has stored what another warp has, too. As the
// kind of a site, it says that the write may put back what the thread has just read.
enum Kind : uint32_t { PLAIN, ATOMIC, FLAG, REDUNDANT };
// The barriers that a block has. The 16 of `bar` come first.
enum : uint32_t { FENCES = 16, CLUSTER, WARPGROUPS, MBARRIERS = WARPGROUPS + 4, BARRIERS = 47 };

constexpr uint32_t AGENTS = 64, CLOCK_BITS = 22, LINE_BYTES = 128;
// A bulk copy is compared with the accesses to so many of its words.
constexpr uint32_t SAMPLED_WORDS = 16;

struct Form : AccessForm {
  __device__ Kind kind() const { return Kind(bits >> 5 & 3); }
  __device__ bool is_async() const { return bits >> 7 & 1; }
  __device__ bool has_bulk_copies() const { return bits >> 8 & 1; }
  __device__ bool trusts_warps() const { return bits >> 9 & 1; }
  __device__ uint32_t site() const { return bits >> 10; }
};

// One access to a word, or 0.
struct Access {
  uint32_t when, what;

  __device__ uint32_t clock() const { return when >> 10; }
  // Of a write, a hash of its value. Of a read, whether the word has a second one, and whether that is another warp's.
  __device__ uint32_t extra() const { return when & 1023; }
  __device__ uint32_t lane() const { return what & 31; }
  __device__ uint32_t agent() const { return what >> 5 & 63; }
  __device__ uint32_t warp() const { return agent() / 2; }
  __device__ uint32_t thread() const { return 32 * warp() + lane(); }
  __device__ bool is_by(Access other) const { return ((what ^ other.what) & 2047) == 0; }
  __device__ bool overlaps(Access other) const { return what & other.what & 15 << 11; }
  __device__ Kind kind() const { return Kind(what >> 15 & 3); }
  __device__ uint32_t site() const { return what >> 17; }
  __device__ uint64_t bits() const { return uint64_t(what) << 32 | when; }
};
constexpr uint32_t HAS_SECOND = 1, HAS_DISTANT_SECOND = 2;

__device__ Access access_of(uint64_t bits) { return {uint32_t(bits), uint32_t(bits >> 32)}; }

// These stay in their order, and may use L1.
__device__ Access load(const uint64_t* from) {
  uint64_t bits;
  asm volatile("ld.relaxed.cta.global.u64 %0, [%1];" : "=l"(bits) : "l"(from) : "memory");
  return access_of(bits);
}

__device__ uint32_t load(const uint32_t* from) {
  uint32_t value;
  asm volatile("ld.relaxed.cta.global.u32 %0, [%1];" : "=r"(value) : "l"(from) : "memory");
  return value;
}

__device__ void store(uint64_t* to, Access access) {
  asm volatile("st.relaxed.cta.global.u64 [%0], %1;" ::"l"(to), "l"(access.bits()) : "memory");
}

__device__ void raise(uint32_t* clock, uint32_t least) {
  asm volatile("red.relaxed.cta.global.max.u32 [%0], %1;" ::"l"(clock), "r"(least) : "memory");
}

struct Shadow {
  uint64_t words[SHARED_IN_UNIT / 4][2];  // The write and the first read.
  uint64_t second_reads[SHARED_IN_UNIT / 4];
  uint64_t bulk_writes[SHARED_IN_UNIT / LINE_BYTES];
};

struct Block {
  uint32_t start, bytes;  // Of its shared memory.
  uint32_t has_remote_accesses;
  uint32_t barrier;  // Its number, its line and a thread, for the latest arrival at barrier 0.
  // Of the threads that have exited after doing more work, the one that has passed barrier 0 least often.
  unsigned long long late_exit;
  uint32_t unused[2];
  uint32_t groups[32];  // The commits of asynchronous copies by each warp.
  uint32_t late_lanes[32], late_sites[32];
  uint32_t clocks[32][AGENTS];
  uint32_t passed[1024];  // Barrier 0, by each thread.
  uint32_t barriers[BARRIERS][AGENTS];

  __device__ Shadow& shadow(uint32_t offset) { return reinterpret_cast<Shadow*>(this)[1 + offset / SHARED_IN_UNIT]; }
  __device__ uint64_t* word(uint32_t offset) { return shadow(offset).words[offset % SHARED_IN_UNIT / 4]; }
  __device__ uint64_t* second_read(uint32_t offset) { return shadow(offset).second_reads + offset % SHARED_IN_UNIT / 4; }
  __device__ uint64_t* bulk_write(uint32_t offset) { return shadow(offset).bulk_writes + offset % SHARED_IN_UNIT / LINE_BYTES; }
  __device__ uint32_t offset_of(uint32_t address) const { return (address & SHARED_MASK) - start; }
};
static_assert(sizeof(Block) <= sizeof(Shadow) && sizeof(Shadow) == 24832, "tools/racecheck/src/lib.rs has the size");

using Pool = BlockPool<sizeof(Shadow)>;
using Hazards = gpuinst::Channel<Hazard>;

__device__ uint32_t warps() { return (gpuinst::threads_per_block() + 31) / 32; }

__device__ void report(bool is_found, Count* counts, Hazards hazards, uint32_t kind, uint32_t site, uint32_t other_site,
                       uint32_t other_thread, uint32_t detail) {
  if (gpuinst::ballot(is_found) == 0) return;
  uint32_t key = 1u << 31 | uint32_t(kind != RACE) << 30 | site << 15 | other_site;
  report(is_found, counts, hazards, Hazard{key, kind, site, gpuinst::thread_in_block(), other_site, other_thread, detail});
}

// Compares one thread's access with the earlier ones.
struct Checker {
  Block* block;
  Form form;
  const uint32_t* clocks;
  Access own, conflict = {};

  __device__ Checker(Block* block, Form form, uint32_t extra) : block(block), form(form) {
    uint32_t warp = gpuinst::warp_in_block(), agent = 2 * warp + form.is_async();
    clocks = block->clocks[warp];
    uint32_t clock = load(form.is_async() ? block->groups + warp : clocks + agent);
    own = {clock << 10 | extra, form.site() << 17 | form.kind() << 15 | 15 << 11 | agent << 5 | gpuinst::lane()};
  }

  __device__ void narrow(uint32_t offset, uint32_t bytes) {
    if (bytes < 4) own.what &= ~(15 << 11) | ((1 << bytes) - 1) << offset % 4 << 11;
  }

  __device__ bool is_concurrent(Access other) const {
    // What a thread has done itself comes before its copies too.
    bool is_own = other.is_by(own) | other.is_by({0, own.what & ~32});
    return other.what != 0 & !is_own & other.clock() >= load(clocks + other.agent());
  }

  __device__ bool is_trusted(Access other) const { return form.trusts_warps() & other.agent() == 2 * own.warp(); }

  __device__ void note(Access other, bool conflicts) {
    if (conflicts & other.overlaps(own) & !is_trusted(other)) conflict = other;
  }

  __device__ void compare_with_bulk_write(uint32_t offset) {
    if (!form.has_bulk_copies()) return;
    Access other = load(block->bulk_write(offset));
    note(other, is_concurrent(other));
  }

  // Doing this twice changes nothing.
  __device__ void record_read(uint32_t offset) {
    uint64_t* word = block->word(offset);
    Access first = load(word + 1);
    uint32_t wanted = first.warp() == own.warp() ? HAS_SECOND : HAS_SECOND | HAS_DISTANT_SECOND;
    bool is_second = is_concurrent(first), adds = is_second & (wanted & ~first.extra()) != 0;
    bool repeats = first.is_by(own) & first.clock() == own.clock();
    Access kept = is_second ? Access{first.when | wanted, first.what} : own;
    if (repeats) kept = {first.when, first.what | own.what & 15 << 11};
    if (adds) store(block->second_read(offset), own);
    if (kept.bits() != first.bits()) store(word + 1, kept);
  }

  // Each side stores before it loads, so that of two accesses at the same moment at least one sees the other.
  __device__ void read(uint32_t offset) {
    if (form.kind() == PLAIN & !form.is_async()) record_read(offset);
    Access other = load(block->word(offset));
    note(other, (other.kind() == PLAIN | other.kind() == ATOMIC & form.kind() == PLAIN) & is_concurrent(other));
    compare_with_bulk_write(offset);
  }

  __device__ void compare_with_reads(uint32_t offset) {
    Access first = load(block->word(offset) + 1);
    Access second = first.extra() & HAS_SECOND ? load(block->second_read(offset)) : Access{};
    note(first, is_concurrent(first));
    note(second, is_concurrent(second));
  }

  __device__ void write(uint32_t offset) {
    uint64_t* word = block->word(offset);
    Access other = access_of(atomicExch_block(reinterpret_cast<unsigned long long*>(word), own.bits()));
    bool is_other = is_concurrent(other), is_atomic = form.kind() != PLAIN;
    bool is_other_atomic = other.kind() == ATOMIC | other.kind() == FLAG;
    bool is_same = is_other & !is_atomic & !is_other_atomic & other.extra() == own.extra() & other.overlaps(own);
    if (is_same & (other.warp() != own.warp() | other.kind() == REDUNDANT)) store(word, {own.when, own.what | REDUNDANT << 15});
    note(other, is_other & !is_same & !(is_atomic & is_other_atomic));
    Access found = conflict;
    compare_with_reads(offset);
    if (is_same | form.kind() == FLAG) conflict = found;
    compare_with_bulk_write(offset);
  }

  __device__ void conclude(Count* counts, Hazards hazards, uint32_t offset) const {
    report(conflict.what != 0, counts, hazards, RACE, form.site(), conflict.site(), conflict.thread(), offset);
  }
};

template <bool WRITES>
__device__ void check(uint64_t* blocks, Count* counts, Hazards hazards, uint32_t address, bool is_own, Form form, uint32_t value) {
  Block* block = state_of_block<Block>(blocks);
  if (!block) return;
  uint32_t first = block->offset_of(address), width = form.width();
  bool is_checked = is_own & gpuinst::lane() < form.lanes() & first < block->bytes & first % width == 0;
  Checker checker(block, form, WRITES ? value * 0x9e3779b9 >> 22 : 0);
  checker.narrow(first, width);
#pragma unroll 1
  for (uint32_t offset = first; is_checked & offset - first < width; offset += 4) {
    WRITES ? checker.write(offset) : checker.read(offset);
  }
  checker.conclude(counts, hazards, first);
}

__device__ bool is_own_shared(uint64_t* blocks, uint64_t generic) {
  bool is_own = __isShared(reinterpret_cast<const void*>(generic));
  Block* block = state_of_block<Block>(blocks);
  if (block != nullptr & !is_own & gpuinst::space_of(generic) == gpuinst::Space::SHARED) block->has_remote_accesses = 1;
  return is_own;
}

__device__ uint32_t mbarrier_at(uint32_t address) { return MBARRIERS + (address & SHARED_MASK) / 8 % (BARRIERS - MBARRIERS); }

// Has the warp's accesses so far come before its later ones. Its threads may have diverged, and do this at the same time.
__device__ uint32_t tick(Block* block) {
  uint32_t warp = gpuinst::warp_in_block(), *own = &block->clocks[warp][2 * warp], now = load(own) + 1;
  if (gpuinst::active_mask() == ~0u) *own = now;
  else raise(own, now);
  __syncwarp(gpuinst::active_mask());
  return now;
}

// Calls `visit` with each agent, in one of the active threads that have the same barrier.
template <class Visit>
__device__ void for_agents(uint32_t barrier, bool is_wanted, Visit visit) {
  uint32_t peers = __match_any_sync(gpuinst::active_mask(), is_wanted ? barrier : ~0u), end = is_wanted ? 2 * warps() : 0;
#pragma unroll 1
  for (uint32_t agent = __popc(peers & gpuinst::lower_lanes()); agent < end; agent += __popc(peers)) visit(agent);
}

// Passes on all that the warp knows and has done.
__device__ void release(Block* block, uint32_t barrier) {
  uint32_t warp = gpuinst::warp_in_block(), now = tick(block);
  for_agents(barrier, true, [&](uint32_t agent) {
    uint32_t known = agent == 2 * warp ? now : load(&block->clocks[warp][agent]);
    if (known != 0) raise(&block->barriers[barrier][agent], known);
  });
  __threadfence_block();
}

__device__ void acquire(Block* block, uint32_t barrier, bool is_wanted = true) {
  uint32_t* clocks = block->clocks[gpuinst::warp_in_block()];
  bool is_alone = __match_any_sync(gpuinst::active_mask(), barrier) == ~0u;
  for_agents(barrier, is_wanted, [&](uint32_t agent) {
    uint32_t theirs = load(&block->barriers[barrier][agent]);
    if (theirs <= load(clocks + agent)) return;
    if (is_alone) clocks[agent] = theirs;
    else raise(clocks + agent, theirs);
  });
  __syncwarp(gpuinst::active_mask());
}

// Ends the warp's open group of copies, and gives the number of groups.
__device__ uint32_t commit(Block* block) {
  uint32_t* groups = block->groups + gpuinst::warp_in_block();
  return from_leader(gpuinst::is_leader() ? atomicAdd_block(groups, 1) + 1 : 0);
}

// Those who wait for the mbarrier come after the warp's copies so far.
__device__ void complete_on(Block* block, uint32_t mbarrier) {
  raise(&block->barriers[mbarrier_at(mbarrier)][2 * gpuinst::warp_in_block() + 1], commit(block));
  __threadfence_block();
}

}  // namespace

GPUINST_PROBE void enter(uint8_t* pool, uint32_t arenas, uint64_t* blocks, Gaps* gaps, uint32_t start, uint32_t static_bytes) {
  uint32_t bytes = shared_bytes(static_bytes);
  uint8_t* piece = Pool(pool, bytes).enter(blocks, arenas, &gaps->blocks);
  if (!piece) return;
  Block* block = reinterpret_cast<Block*>(piece);
  fill(block, offsetof(Block, clocks) + warps() * sizeof block->clocks[0], 0);
  fill(block->passed, warps() * 32 * sizeof block->passed[0], 0);
  fill(block->barriers, sizeof block->barriers, 0);
#pragma unroll 1
  for (uint32_t offset = 0; offset < bytes; offset += SHARED_IN_UNIT) {
    fill(block->word(offset), (min(bytes - offset, SHARED_IN_UNIT) + 15) / 16 * 64, 0);
    fill(block->bulk_write(offset), sizeof(Shadow::bulk_writes), 0);
  }
  __syncwarp(gpuinst::active_mask());
  block->start = start, block->bytes = bytes;
  Pool::publish(blocks, piece);
}

// `late_site` is 0 unless the threads have just done some work. Barrier 0 does not wait for those that have exited.
GPUINST_PROBE void note_exit(uint64_t* blocks, Gaps* gaps, uint32_t late_site) {
  Block* block = state_of_block<Block>(blocks);
  if (!block) return;
  uint32_t thread = gpuinst::thread_in_block(), warp = thread / 32, lanes = gpuinst::active_mask();
  uint64_t exit = uint64_t(~block->passed[thread]) << 32 | late_site << 10 | thread;
  if (late_site != 0 & gpuinst::is_leader()) {
    atomicMax_block(&block->late_exit, exit), atomicOr_block(block->late_lanes + warp, lanes);
    block->late_sites[warp] = late_site;
  }
  release(block, 0);
  if (load(&block->has_remote_accesses)) gaps->remote_blocks = 1;
  if (load(&block->clocks[warp][2 * warp]) >> CLOCK_BITS) gaps->long_blocks = 1;
}

// In one probe with the last, it would need more convergence barriers than some kernels leave.
GPUINST_PROBE void leave(uint8_t* pool, uint64_t* blocks, uint32_t static_bytes) {
  Pool(pool, shared_bytes(static_bytes)).leave(blocks);
}

GPUINST_PROBE void read_shared(uint64_t* blocks, Count* counts, gpuinst::Channel<Hazard> hazards, uint64_t base,
                               int32_t distance, uint32_t form) {
  check<false>(blocks, counts, hazards, base + distance, true, {form}, 0);
}

// Records `count` plain loads of whole words from `address + from` on, for as long as they surely race with nothing. Their
// sites have consecutive numbers.
GPUINST_PROBE bool is_strided_ordered(uint64_t* blocks, uint64_t address, bool takes_part, uint32_t bits, int32_t from,
                                      uint32_t stride, uint32_t count) {
  Block* block = state_of_block<Block>(blocks);
  Form form = {bits & ~(7 << 5)};
  if (!block | !takes_part | gpuinst::lane() >= form.lanes()) return true;
  uint32_t offset = block->offset_of(address + from), low = form.width() - 1, last = offset + (count - 1) * stride + low;
  bool is_ordered = offset < last & last < block->bytes & (offset & low) == 0;
  Checker checker(block, form, 0);
#pragma unroll 1
  while (is_ordered & offset < last) {
    checker.record_read(offset);
    Access write = load(block->word(offset));
    is_ordered = !checker.is_concurrent(write) | checker.is_trusted(write);
    if (form.has_bulk_copies()) is_ordered &= !checker.is_concurrent(load(block->bulk_write(offset)));
    offset += 4;
    if ((offset & low) == 0) offset += stride - low - 1, checker.own.what += 1 << 17;
  }
  return is_ordered;
}

// `first` and `last` are words of what is written.
GPUINST_PROBE void write_shared(uint64_t* blocks, Count* counts, gpuinst::Channel<Hazard> hazards, uint64_t address,
                                uint32_t form, uint32_t first, uint32_t last) {
  uint32_t value = Form{form}.width() < 4 ? first % (1 << 8 * Form{form}.width()) : first * 31 + last;
  bool is_silent = false;
  if (Form{form}.kind() == REDUNDANT) is_silent = *static_cast<volatile uint32_t*>(__cvta_shared_to_generic(uint32_t(address))) == first;
  check<true>(blocks, counts, hazards, address, !is_silent, {Form{form}.kind() == REDUNDANT ? form & ~(3 << 5) : form}, value);
}

GPUINST_PROBE bool is_not_shared(uint64_t address, bool takes_part) {
  return !takes_part | gpuinst::space_of(address) != gpuinst::Space::SHARED;
}

GPUINST_PROBE void read_generic(uint64_t* blocks, Count* counts, gpuinst::Channel<Hazard> hazards, uint64_t address, uint32_t form) {
  check<false>(blocks, counts, hazards, to_shared(address), is_own_shared(blocks, address), {form}, 0);
}

GPUINST_PROBE void write_generic(uint64_t* blocks, Count* counts, gpuinst::Channel<Hazard> hazards, uint64_t address,
                                 uint32_t form, uint32_t first, uint32_t last) {
  uint32_t value = Form{form}.width() < 4 ? first % (1 << 8 * Form{form}.width()) : first * 31 + last;
  check<true>(blocks, counts, hazards, to_shared(address), is_own_shared(blocks, address), {form}, value);
}

// One that has an mbarrier fills shared memory, and any other reads it.
GPUINST_PROBE void bulk_copy(uint64_t* blocks, Count* counts, gpuinst::Channel<Hazard> hazards, gpuinst::List registers,
                             uint32_t copy_form, uint32_t form) {
  Block* block = state_of_block<Block>(blocks);
  if (!block) return;
  gpuinst::Copy copy = gpuinst::copy(registers, copy_form);
  uint32_t first = block->offset_of(copy.address), found_at = first;
  uint32_t bytes = first < block->bytes ? min(copy.bytes, block->bytes - first) : 0;
  uint32_t rank = active_rank(), count = __popc(gpuinst::active_mask()), step = max(bytes / SAMPLED_WORDS / 4 * 4, 4u);
  Checker checker(block, {form}, 0);
  // The warp makes one copy.
  checker.own.what = from_leader(checker.own.what);
#pragma unroll 1
  for (uint32_t at = rank * step; at < bytes & checker.conflict.what == 0; at += count * step) {
    Access other = load(block->word(found_at = first + at));
    checker.note(other, checker.is_concurrent(other));
    if (copy.barrier) checker.compare_with_reads(found_at);
  }
  if (copy.barrier) {
    // A line that it fills only in part may hold something else too.
    uint32_t from = (first + LINE_BYTES - 1) / LINE_BYTES, to = (first + bytes) / LINE_BYTES;
#pragma unroll 1
    for (uint32_t line = from + rank; line < to; line += count) store(block->bulk_write(line * LINE_BYTES), checker.own);
    complete_on(block, copy.barrier);
  }
  checker.conclude(counts, hazards, found_at);
}

GPUINST_PROBE void commit_copies(uint64_t* blocks) {
  if (Block* block = state_of_block<Block>(blocks)) commit(block);
}

// All but so many of the latest groups have been waited for.
GPUINST_PROBE void await_copies(uint64_t* blocks, uint32_t pending) {
  Block* block = state_of_block<Block>(blocks);
  if (!block) return;
  uint32_t warp = gpuinst::warp_in_block(), groups = load(block->groups + warp);
  raise(&block->clocks[warp][2 * warp + 1], max(groups, pending) - pending);
  __threadfence_block();
}

GPUINST_PROBE void arrive_after_copies(uint64_t* blocks, uint64_t mbarrier) {
  if (Block* block = state_of_block<Block>(blocks)) complete_on(block, mbarrier), release(block, mbarrier_at(mbarrier));
}

GPUINST_PROBE void arrive_at_mbarrier(uint64_t* blocks, uint64_t mbarrier) {
  if (Block* block = state_of_block<Block>(blocks)) release(block, mbarrier_at(mbarrier));
}

GPUINST_PROBE void pass_mbarrier(uint64_t* blocks, uint64_t mbarrier, bool is_over) {
  if (gpuinst::ballot(is_over) == 0) return;
  if (Block* block = state_of_block<Block>(blocks)) acquire(block, mbarrier_at(mbarrier), is_over);
}

GPUINST_PROBE void arrive(uint64_t* blocks, uint32_t barrier, uint32_t mask) {
  if (Block* block = state_of_block<Block>(blocks)) release(block, barrier & mask);
}

GPUINST_PROBE void pass(uint64_t* blocks, uint32_t barrier, uint32_t mask) {
  if (Block* block = state_of_block<Block>(blocks)) acquire(block, barrier & mask);
}

GPUINST_PROBE void arrive_with_warpgroup(uint64_t* blocks) {
  if (Block* block = state_of_block<Block>(blocks)) release(block, WARPGROUPS + gpuinst::warp_in_block() / 4 % 4);
}

GPUINST_PROBE void pass_with_warpgroup(uint64_t* blocks) {
  if (Block* block = state_of_block<Block>(blocks)) acquire(block, WARPGROUPS + gpuinst::warp_in_block() / 4 % 4);
}

// Barrier 0, for the whole block. `line` is the same for all the copies of one barrier in the source, or 0.
GPUINST_PROBE void arrive_with_block(uint64_t* blocks, Count* counts, gpuinst::Channel<Hazard> hazards, uint32_t site, uint32_t line) {
  Block* block = state_of_block<Block>(blocks);
  if (!block) return;
  uint32_t thread = gpuinst::thread_in_block(), number = ++block->passed[thread], own = number << 22 | line << 10 | thread;
  uint32_t other = line != 0 & gpuinst::is_leader() ? atomicExch_block(&block->barrier, own) : 0;
  uint32_t other_line = other >> 10 & 4095;
  release(block, 0);
  report((other ^ own) >> 22 == 0 & other_line != 0 & other_line != line, counts, hazards, OTHER_BARRIER, site, other_line, other % 1024, 0);
}

GPUINST_PROBE void pass_with_block(uint64_t* blocks, Count* counts, gpuinst::Channel<Hazard> hazards, uint32_t site) {
  Block* block = state_of_block<Block>(blocks);
  if (!block) return;
  acquire(block, 0);
  Access exit = load(reinterpret_cast<uint64_t*>(&block->late_exit));
  bool was_skipped = exit.what != 0 & ~exit.what + 1 == block->passed[gpuinst::thread_in_block()];
  report(was_skipped, counts, hazards, SKIPPED_BARRIER, site, exit.when >> 10, exit.when % 1024, 0);
}

GPUINST_PROBE void sync_warp(uint64_t* blocks) {
  if (Block* block = state_of_block<Block>(blocks)) tick(block);
}

GPUINST_PROBE void check_mask(Count* counts, gpuinst::Channel<Hazard> hazards, uint32_t site, uint32_t mask) {
  report((mask >> gpuinst::lane() & 1) == 0, counts, hazards, NOT_IN_MASK, site, site, 0, mask);
}

GPUINST_PROBE void pass_collective(uint64_t* blocks, Count* counts, gpuinst::Channel<Hazard> hazards, uint32_t site, uint32_t mask) {
  Block* block = state_of_block<Block>(blocks);
  if (!block) return;
  tick(block);
  uint32_t warp = gpuinst::warp_in_block(), missing = mask & load(block->late_lanes + warp);
  report(missing != 0, counts, hazards, SKIPPED_COLLECTIVE, site, load(block->late_sites + warp), 32 * warp + __ffs(missing) - 1, mask);
}
