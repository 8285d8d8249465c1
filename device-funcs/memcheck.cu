// The probes of the memcheck tool. A test without branches comes first, and a check only where that fails.
#include <gpuinst_channel.cuh>
#include <gpuinst_copy.cuh>

#include "access.cuh"
#include "findings.cuh"
#include "heap.cuh"

struct Fault {
  uint64_t address;  // Of the instruction that leads the group, or of a copy's first byte.
  uint64_t bytes;    // Of a copy, or of what `LDGSTS.ZFILL` reads. Otherwise 0.
  uint32_t key, thread;
  uint32_t kind;
  uint32_t shared_bytes;  // Those of the block. With an origin, the lower half of its size. In the heap, whether it is freed.
  uint64_t origin;        // The start of the stack, or of what the access's pointer leads into. In the heap, a faulty byte.
};

namespace {

// The map of live allocations, as tools/memcheck/src/map.rs writes and describes it. Offsets are in words.
constexpr uint32_t PAGE_BITS = 21, GRANULE_BITS = 9, PAGES = 1 << 17, GRANULES = 1 << 20;
constexpr uint32_t SLOTS = 1 << 18;
constexpr uint32_t PAGES_AT = 4, GRANULES_AT = PAGES_AT + PAGES, RANGES_AT = GRANULES_AT + GRANULES;
constexpr uint32_t LIFETIMES_AT = RANGES_AT + 4 * SLOTS, STATES_AT = LIFETIMES_AT + 2 * SLOTS;
constexpr uint64_t HAS_LIFETIME = 1ull << 63;
// The state of a page in or near which the program has had memory.
constexpr uint32_t NEAR_PROGRAM = 1;

// What a `Fault` says. After `SURVIVED`, its `address` is known to be mapped.
enum : uint32_t { IN_GLOBAL, IN_SHARED, SURVIVED, IN_LOCAL, IN_HEAP, DOUBLE_FREE, LOST_SIZE };

// The shared memory that the system has below a block's own, where it has any. Libraries use the lower half of it.
constexpr uint32_t SHARED_RESERVED = 1024;

// Where constant bank 0 has a kernel's parameters. Elsewhere than on sm_90, no tensor map counts as safe.
constexpr uint32_t PARAMETERS_AT = __CUDA_ARCH__ == 900 ? 0x210 : 64 * 64;

// The lowest bits of a form, as tools/memcheck/src/sites.rs makes it. The rest is the site.
struct Form : AccessForm {
  __device__ bool fills_zeros() const { return bits >> 5 & 1; }
  __device__ bool is_shared() const { return bits >> 6 & 1; }
  __device__ uint32_t shared_start() const { return (bits >> 7 & 1) * SHARED_RESERVED; }
  __device__ bool has_source() const { return bits >> 8 & 1; }
  __device__ bool is_python() const { return bits >> 9 & 1; }
  // A group can fail in each of these ways, in different threads.
  enum Way : uint32_t { NONE, MISALIGNED, AT_START, AT_END, OUTSIDE_ORIGIN, OUTSIDE_HEAP_BLOCK };
  __device__ uint32_t key(uint32_t way) const { return bits >> 10 << 3 | way; }
};

struct alignas(16) Range {
  uint64_t start, bytes;

  __device__ bool holds(uint64_t first, uint64_t span) const {
    return (first - start < bytes) & (bytes - (first - start) >= span);
  }
};

template <class Word>
__device__ Word& page_hint(Word* map, uint64_t address) {
  return map[PAGES_AT + uint32_t(address >> PAGE_BITS) % PAGES];
}

template <class Word>
__device__ Word& granule_hint(Word* map, uint64_t address) {
  return map[GRANULES_AT + uint32_t(address >> GRANULE_BITS) % GRANULES];
}

__device__ bool is_hinted(const uint32_t* map, uint64_t first, uint64_t span) {
  uint32_t slot = page_hint(map, first);
  if (slot == 0) slot = granule_hint(map, first);
  return reinterpret_cast<const Range*>(map + RANGES_AT)[slot].holds(first, span);
}

// The map as one launch sees it.
struct View {
  uint32_t* map;
  uint32_t launch;

  // The end of the allocation in `slot`, if that holds `address` for this launch. Otherwise 0.
  template <class Word>
  __device__ uint64_t end_in(Word* words, uint32_t slot, uint64_t address) const {
    using Wide = std::conditional_t<std::is_volatile_v<Word>, volatile uint64_t, const uint64_t>;
    Wide* range = reinterpret_cast<Wide*>(words + RANGES_AT) + 2 * slot;
    uint64_t marked = range[0], bytes = range[1], start = marked & ~HAS_LIFETIME;
    Word* lifetime = words + LIFETIMES_AT + 2 * slot;
    bool is_live = (marked == start) | (launch - lifetime[0] < lifetime[1]);
    return (address - start < bytes) & is_live ? start + bytes : 0;
  }

  // The same for any slot. It repairs the hints, and bypasses L1.
  __device__ uint64_t end_of(uint64_t address) const {
    volatile uint32_t* words = map;
    uint32_t slots = words[0] + 1, page = page_hint(words, address), granule = granule_hint(words, address);
    // Allocations that share addresses or granules, as those of a graph or a module do, have slots close together.
    uint32_t slot = granule, middle = page ? page : granule;
#pragma unroll 1
    for (uint32_t tried = 0; tried <= slots; ++tried) {
      if (uint64_t end = end_in(words, slot, address)) {
        uint64_t page_start = address >> PAGE_BITS << PAGE_BITS;
        uint32_t whole = end_in(words, slot, page_start) >= page_start + (1 << PAGE_BITS) ? slot : 0;
        if (page != whole) page_hint(words, address) = whole;
        if (!whole && granule != slot) granule_hint(words, address) = slot;
        return end;
      }
      slot = middle + (tried & 1 ? slots - (tried + 1) / 2 : tried / 2);
      if (slot >= slots) slot -= slots;
    }
    return 0;
  }

  __device__ volatile uint32_t& state(uint64_t address) const { return map[STATES_AT + uint32_t(address >> PAGE_BITS) % PAGES]; }

  // The state of a page that the program did not allocate, but that was read without a fault.
  __device__ static uint32_t proved(uint64_t address) { return uint32_t(address >> PAGE_BITS) / PAGES + NEAR_PROGRAM + 1; }

  // The driver gives a kernel its `__grid_constant__` parameters, and two words for `grid.sync()`.
  __device__ static bool is_given(uint64_t address) {
    uint64_t workspace;
    asm("{ .reg .b32 low, high; mov.u32 low, %%envreg2; mov.u32 high, %%envreg1; mov.b64 %0, {low, high}; }" : "=l"(workspace));
    return workspace != 0 && address - workspace < 8 || address >> 32 != 0 && __isGridConstant(reinterpret_cast<const void*>(address));
  }

  __device__ uint32_t way(uint64_t first, uint64_t span) const {
    uint32_t page = page_hint(map, first);
    uint64_t end = end_in(map, page ? page : granule_hint(map, first), first);
    if (end != 0 && end - first >= span || is_given(first) || state(first) == proved(first)) return Form::NONE;
    // Maps of virtual memory may lie end to end.
#pragma unroll 1
    for (uint64_t at = first; at - first < span; at = end) {
      end = end_of(at);
      if (end == 0) return at == first ? Form::AT_START : Form::AT_END;
    }
    return Form::NONE;
  }
};

// `offset` counts from the block's own first byte.
__device__ bool is_in_shared(uint32_t offset, uint32_t span, uint32_t static_bytes) {
  return (offset & SHARED_MASK) + span <= shared_bytes(static_bytes);
}

// A group takes `span` bytes from `first` on.
struct Use {
  uint64_t address, bytes;  // As in `Fault`.
  uint64_t first, span;
  bool is_shared, is_misaligned;
};

// `before` and `all` count widths.
__device__ Use use_of(Form form, bool is_shared, uint64_t address, uint32_t before, uint32_t all) {
  uint32_t width = form.width(), zeros = form.fills_zeros() ? address & (width - 1) : 0;
  address -= zeros;
  return {address, zeros ? width - zeros : 0, address - before * width, all * width - zeros, is_shared, (address & (width - 1)) != 0};
}

// What a pointer argument leads into, as tools/memcheck/src/bounds.rs describes it.
struct Limits {
  uint64_t start, bits;

  __device__ uint64_t bytes() const { return bits << 20 >> 20; }
  __device__ uint32_t padding() const { return bits >> 44 & 0xfff; }
  __device__ bool is_own() const { return bits >> 56 & 1; }
  __device__ bool is_freed() const { return bits >> 57 & 1; }
  __device__ bool is_interior() const { return bits >> 58 & 1; }
  __device__ bool follows_another() const { return bits >> 59 & 1; }

  // Libraries pass pointers that have an offset taken off, and so lie within an earlier allocation. C++ passes pointers
  // to the end of one, which may be the start of the next.
  __device__ bool is_broken_by(const Use& use, Form form) const {
    uint64_t offset = use.first - start, end = offset + use.span;
    bool is_outside = !Range{start, bytes()}.holds(use.first, use.span);
    bool is_in_padding = end - bytes() - 1 < padding(), is_before = int64_t(offset) < 0;
    bool may_leave = is_interior() & !form.has_source() | is_before & follows_another() & !form.is_python();
    return is_own() & !use.is_misaligned & (is_freed() ? offset < bytes() : is_outside & (is_in_padding | !may_leave));
  }
};

__device__ void check_limits(Limits limits, bool is_checked, const Use& use, Form form, Count* counts,
                             gpuinst::Channel<Fault> faults) {
  uint32_t key = form.key(Form::OUTSIDE_ORIGIN), thread = gpuinst::thread_in_block();
  Fault fault = {use.address, use.bytes, key, thread, IN_GLOBAL, uint32_t(limits.bytes()), limits.start};
  bool is_broken = is_checked & limits.is_broken_by(use, form);
  if (gpuinst::ballot(is_broken)) report(is_broken, counts, faults, fault);
}

// Of a tile, only what lies within its tensor is copied. False if that is nothing, or is not known.
__device__ bool use_of(const gpuinst::Copy& copy, Form form, Use& use) {
  const gpuinst::Tensor& tensor = copy.tensor;
  uint64_t first = copy.address, span = tensor.rank ? tensor.element_bytes : copy.bytes;
  bool is_checked = !tensor.is_im2col && span > 0;
#pragma unroll
  for (uint32_t axis = 0; axis < 5; ++axis) {
    if (axis >= tensor.rank) continue;
    int64_t corner = tensor.corner[axis], low = max(corner, int64_t(0));
    int64_t high = min(corner + tensor.tile[axis], int64_t(tensor.sizes[axis]));
    // The last step may end short of the tile's end.
    high -= tensor.steps[axis] - 1;
    is_checked &= low < high;
    first += low * tensor.strides[axis];
    span += (high - 1 - low) * tensor.strides[axis];
  }
  use = {first, span, first, span, form.is_shared(), first % 16 && !tensor.rank};
  return is_checked & gpuinst::is_leader();
}

__device__ uint32_t to_local(uint64_t generic) { return __cvta_generic_to_local(reinterpret_cast<const void*>(generic)); }

__device__ bool is_local(uint64_t generic) { return gpuinst::space_of(generic) == gpuinst::Space::LOCAL; }

// It differs between the threads of a launch, and mostly between launches.
__device__ uint32_t own_number(Count* counts) {
  return uint32_t(uint64_t(counts)) * 0x9e3779b9 + uint32_t(gpuinst::block_in_grid()) * gpuinst::threads_per_block() + gpuinst::thread_in_block();
}

struct Checker {
  View view;
  uint32_t static_bytes;
  Count* counts;
  gpuinst::Channel<Fault> faults;
  Form form;

  __device__ uint32_t way(const Use& use) const {
    if (use.is_misaligned) return Form::MISALIGNED;
    if (!use.is_shared) return view.way(use.first, use.span);
    uint32_t start = form.shared_start(), offset = use.first - start;
    if ((use.first & SHARED_MASK) < start / 2 || is_in_shared(offset, use.span, static_bytes)) return Form::NONE;
    return is_in_shared(offset, 1, static_bytes) ? Form::AT_END : Form::AT_START;
  }

  // The access may kill the kernel, so no thread makes it until one has sent its record to the host.
  //
  // Only a read can tell a wild address from the driver's memory, such as the device heap. So where an access starts in
  // no allocation, its first byte is read, and a second record says that the kernel has survived. Far from the
  // program's memory that is done once for each page, and nothing is counted.
  __device__ void check(bool is_checked, const Use& use) const {
    uint32_t failure = is_checked ? way(use) : uint32_t(Form::NONE), key = form.key(failure), peers;
    bool is_tried = failure == Form::AT_START && !use.is_shared, is_new;
    uint32_t state = is_tried ? uint32_t(view.state(use.first)) : uint32_t(NEAR_PROGRAM);
    bool is_far = state != NEAR_PROGRAM;
    bool speaks = speaks_for(is_far ? ~uint32_t(use.first >> PAGE_BITS) : key, peers) & (failure != Form::NONE);
    Count* count = entry_of(counts, key, is_new, speaks & !is_far);
    uint32_t times = speaks & !is_far ? *static_cast<volatile uint32_t*>(&count->times) : 0u, byte = 0;
    bool sends = speaks & (times == 0) & (count != counts + PLACES);
    if (apart(sends)) {
      send({use.address, use.bytes, key, gpuinst::thread_in_block(), use.is_shared ? IN_SHARED : IN_GLOBAL, shared_bytes(static_bytes)});
      __threadfence_system();
    }
    if (apart(sends & is_tried)) {
      asm volatile("ld.volatile.global.u8 %0, [%1];" : "=r"(byte) : "l"(use.first) : "memory");
      __threadfence();
      // The record depends on the byte, so it is sent only if the read succeeded.
      send({use.first, byte, key, 0, SURVIVED, 0});
    }
    if (apart(sends & is_far)) atomicCAS(const_cast<uint32_t*>(&view.state(use.first)), state, View::proved(use.first));
    if (apart(speaks & !is_far & (times < 1u << 31))) gpuinst::add(&count->times, peers);
  }

  __device__ void send(const Fault& fault) const { faults.send_each<true>(fault); }
};

}  // namespace

// A group takes `span` bytes from `address + from` on, and has no bit of `low` in its addresses.
GPUINST_PROBE bool is_global(uint32_t* map, uint64_t address, bool takes_part, int32_t from, uint32_t span, uint32_t low) {
  return !takes_part | (is_hinted(map, address + from, span) & !(address & low));
}

GPUINST_PROBE bool is_within(uint64_t address, bool takes_part, uint64_t start, uint64_t end, int32_t from, uint32_t span,
                             uint32_t low) {
  uint64_t first = address + from;
  return !takes_part | ((int64_t(first - start | end - span - first) >= 0) & !(address & low));
}

GPUINST_PROBE bool is_on_stack(uint64_t address, bool takes_part, bool is_generic, uint32_t bottom, uint32_t top,
                               int32_t from, uint32_t span) {
  uint32_t first = (is_generic ? to_local(address) : uint32_t(address)) + from;
  return !takes_part | is_generic & !is_local(address) | Range{bottom, top - bottom}.holds(first, span);
}

// `safe` has a bit for each 64 bytes of constant bank 0 at which a map starts that lies within its memory. For each of
// those, modulo 16, `sizes` has four bits that say how often 16 bytes must be doubled to hold a tile.
GPUINST_PROBE bool is_safe_tile(bool takes_part, uint64_t map, uint64_t safe, uint64_t sizes, uint32_t shared,
                                uint32_t shared_start, uint32_t static_bytes) {
  const void* pointer = reinterpret_cast<const void*>(map);
  uint32_t offset = __cvta_generic_to_grid_constant(pointer) + PARAMETERS_AT, tile = 16 << (sizes >> offset / 64 % 16 * 4 & 15);
  bool is_safe = __isGridConstant(pointer) & (offset < 64 * 64) & safe >> offset / 64 % 64;
  return !takes_part | (is_safe & is_in_shared(shared - shared_start, tile, static_bytes) & (shared % 16 == 0));
}

// Here `address + from` counts from the block's own first byte.
GPUINST_PROBE bool is_shared(uint32_t static_bytes, uint64_t address, bool takes_part, int32_t from, uint32_t span,
                             uint32_t low) {
  return !takes_part | (is_in_shared(address + from, span, static_bytes) & !(address & low));
}

GPUINST_PROBE bool is_generic(uint32_t* map, uint32_t static_bytes, uint64_t address, bool takes_part, int32_t from,
                              int32_t shared_from, uint32_t span, uint32_t low) {
  using gpuinst::Space;
  Space space = gpuinst::space_of(address);
  bool is_inside = (space == Space::LOCAL) | (space == Space::GLOBAL) & is_hinted(map, address + from, span) |
                   (space == Space::SHARED) & is_in_shared(to_shared(address) + shared_from, span, static_bytes);
  return !takes_part | (is_inside & !(address & low));
}

// `extent` has the widths before `address` in its upper half, and all of the group's in its lower.
GPUINST_PROBE void check_global(uint32_t* map, uint32_t launch, Count* counts, gpuinst::Channel<Fault> faults,
                                uint64_t address, bool takes_part, uint32_t form, uint32_t extent) {
  Use use = use_of({form}, false, address, extent >> 16, extent & 0xffff);
  Checker{{map, launch}, 0, counts, faults, {form}}.check(takes_part, use);
}

GPUINST_PROBE void check_origin(Count* counts, gpuinst::Channel<Fault> faults, uint64_t address, uint64_t start,
                                uint64_t limits, uint32_t form, uint32_t extent) {
  check_limits({start, limits}, true, use_of({form}, false, address, extent >> 16, extent & 0xffff), {form}, counts, faults);
}

GPUINST_PROBE void check_local(Count* counts, gpuinst::Channel<Fault> faults, uint64_t address, bool is_generic,
                               uint32_t bottom, uint32_t top, uint32_t form, uint32_t extent) {
  Use use = use_of({form}, false, is_generic ? to_local(address) : uint32_t(address), extent >> 16, extent & 0xffff);
  bool is_faulty = (!is_generic | is_local(address)) & !Range{bottom, top - bottom}.holds(use.first, use.span);
  report(is_faulty, counts, faults,
         Fault{use.address, 0, Form{form}.key(Form::AT_END), gpuinst::thread_in_block(), IN_LOCAL, top - bottom, bottom});
}

GPUINST_PROBE void check_heap(uint64_t* memory, Count* counts, gpuinst::Channel<Fault> faults, uint64_t address, uint32_t form,
                              uint32_t extent) {
  Heap heap{memory};
  Use use = use_of({form}, false, address, extent >> 16, extent & 0xffff);
  uint64_t first_end = use.first + min(use.span, uint64_t(Form{form}.width())) - 1;
  uint64_t byte = heap.is_faulty(first_end) ? first_end : use.first + use.span - 1;
  Fault fault = {use.address, use.bytes, Form{form}.key(Form::OUTSIDE_HEAP_BLOCK), gpuinst::thread_in_block(), IN_HEAP,
                 heap.state(byte) & Heap::IS_FREED, byte};
  report(heap.is_faulty(byte), counts, faults, fault);
}

GPUINST_PROBE void before_malloc(uint64_t* memory, Count* counts, uint64_t bytes) {
  Heap{memory}.pending(own_number(counts)) = uint64_t(own_number(counts)) << 32 | min(bytes, uint64_t(~0u));
}

GPUINST_PROBE void after_malloc(uint64_t* memory, Count* counts, gpuinst::Channel<Fault> faults, uint64_t start, uint32_t key) {
  Heap heap{memory};
  uint64_t asked = heap.pending(own_number(counts));
  bool is_lost = asked >> 32 != own_number(counts);
  if (is_lost) heap.is_off() = 1;
  if (apart(start != 0 & !is_lost)) heap.add(start, asked);
  report(is_lost, counts, faults, Fault{start, 0, key, gpuinst::thread_in_block(), LOST_SIZE});
}

GPUINST_PROBE void before_free(uint64_t* memory, Count* counts, gpuinst::Channel<Fault> faults, uint64_t start, uint32_t key) {
  Heap heap{memory};
  bool is_freed = heap.state(start) == Heap::IS_FREED & !heap.is_off();
  heap.remove(start);
  report(is_freed, counts, faults, Fault{start, 0, key, gpuinst::thread_in_block(), DOUBLE_FREE});
}

GPUINST_PROBE void check_shared(uint32_t static_bytes, Count* counts, gpuinst::Channel<Fault> faults, uint64_t address,
                                bool takes_part, uint32_t form, uint32_t extent) {
  Use use = use_of({form}, true, address, extent >> 16, extent & 0xffff);
  Checker{{}, static_bytes, counts, faults, {form}}.check(takes_part && gpuinst::lane() < Form{form}.lanes(), use);
}

// A probe's arguments are limited to 12 words, so here the two parts of `extent` have 7 bits each, below the static
// shared bytes.
GPUINST_PROBE void check_generic(uint32_t* map, uint32_t launch, Count* counts, gpuinst::Channel<Fault> faults,
                                 uint64_t address, bool takes_part, uint32_t form, uint32_t extent) {
  gpuinst::Space space = gpuinst::space_of(address);
  bool is_shared = space == gpuinst::Space::SHARED;
  Use use = use_of({form}, is_shared, is_shared ? to_shared(address) : address, extent >> 7 & 127, extent & 127);
  Checker{{map, launch}, extent >> 14, counts, faults, {form}}.check(takes_part && space != gpuinst::Space::LOCAL, use);
}

GPUINST_PROBE void check_copy(uint32_t* map, uint32_t launch, uint32_t static_bytes, Count* counts,
                              gpuinst::Channel<Fault> faults, gpuinst::List registers, uint32_t copy_form, uint32_t form) {
  Use use;
  bool is_checked = use_of(gpuinst::copy(registers, copy_form), {form}, use);
  Checker{{map, launch}, static_bytes, counts, faults, {form}}.check(is_checked, use);
}

// All the tensor copies of a launch get the same limits, which concern the maps that start within them.
GPUINST_PROBE void check_copy_origin(Count* counts, gpuinst::Channel<Fault> faults, gpuinst::List registers,
                                     uint32_t copy_form, uint64_t start, uint64_t limits, uint32_t form) {
  gpuinst::Copy copy = gpuinst::copy(registers, copy_form);
  Use use;
  bool is_checked = use_of(copy, {form}, use) & (!copy.tensor.rank | copy.address - start < Limits{start, limits}.bytes());
  check_limits({start, limits}, is_checked, use, {form}, counts, faults);
}
