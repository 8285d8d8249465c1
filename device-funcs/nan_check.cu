// The probes of the nan_check tool. They only leave marks, from which the host tells what was written out and why.
#include "nan_marks.cuh"
#include "nan_tiles.cuh"

// An instruction may overwrite its sources, so one probe keeps them for another that follows it.
struct Kept {
  double operands[3];
  uint64_t owner;
};

namespace {

// A word of forms has one for each operand. Its top byte has these.
enum : uint32_t { SECOND = 1 << 24, CONVERTS = 2 << 24 };
// In a form of one operand, that the probe's condition must be false.
constexpr uint32_t UNLESS = 128;
// Where a store goes, in bits 4 and 5 of its form.
enum : uint32_t { TO_GLOBAL, TO_SHARED, TO_GENERIC };

// The usual mask value in code that was written for floats. As a half it is minus infinity.
constexpr double CUSTOMARY_MASK = -1e9;

// An owner is a thread's index, and from this bit on a watch.
constexpr uint32_t OWNER_SHIFT = 42;

__device__ Kept& seat_of(Kept* seats, uint32_t forms) {
  return seats[(gpuinst::seat() * 2 + !!(forms & SECOND)) * 32 + gpuinst::lane()];
}

__device__ uint64_t owner(uint32_t tag) { return gpuinst::thread_in_grid() ^ uint64_t(tag / NEXT_WATCH + 1) << OWNER_SHIFT; }

// A warp that was preempted since `keep` may find another warp's operands. It then counts as having made its result.
__device__ void judge_kept(Kept* seats, Summary* summary, Sample* samples, uint32_t tag, uint32_t forms, double result) {
  if (isfinite(result)) return;
  const Kept& kept = seat_of(seats, forms);
  bool is_ours = kept.owner == owner(tag);
  if (!is_ours && result < 0) return;
  double a = is_ours ? kept.operands[0] : 0, b = is_ours ? kept.operands[1] : 0, c = is_ours ? kept.operands[2] : 0;
  judge(summary, samples, tag, result, forms & CONVERTS && a == CUSTOMARY_MASK ? LOWEST_F16 : a, b, c);
}

// The number with this index in the 16 bytes of `low` and `high`.
__device__ double element(uint64_t low, uint64_t high, uint32_t encoding, uint32_t index) {
  uint32_t offset = index * bytes_of(encoding);
  uint64_t bits = (offset < 8 ? low : high) >> 8 * (offset % 8);
  return number(bits, bits >> 32, encoding | PRESENT);
}

__device__ double element_at(uint64_t address, uint32_t encoding, uint32_t index) {
  uint32_t offset = index * bytes_of(encoding);
  const volatile uint32_t* words = reinterpret_cast<const volatile uint32_t*>(address) + offset / 4;
  return number(words[0], words[encoding == F64], encoding | PRESENT | (offset % 4 ? UPPER : 0));
}

// `form` is a bulk reduction's encoding unless it has a map of some `kind`, and from bit 8 on those that no store announces.
__device__ uint32_t encoding_summed(uint32_t form, uint32_t kind) { return kind ? encoding_of(kind) : form & ENCODING; }

__device__ bool may_overflow(Summary* summary, uint32_t form, uint32_t encoding) {
  return (form | read_nearby(&summary->staged)) >> (ADDENDS_SHIFT + encoding) & 1;
}

// Calls `visit` with each large addend of a bulk reduction, its sum in memory and the address of that.
// The threads in `lanes` share them.
template <class Visit>
__device__ void for_large_addends(const gpuinst::Copy& copy, uint32_t source, uint32_t kind, uint32_t encoding,
                                  uint32_t lanes, Visit visit) {
  uint32_t swizzle = swizzled_bits(kind), bytes = bytes_of(encoding);
#pragma unroll 1
  for (uint32_t offset = 16 * __popc(lanes & gpuinst::lower_lanes()); offset < copy.bytes; offset += 16 * __popc(lanes)) {
    uint32_t address = source + offset;
    uint64_t low, high;
    asm volatile("ld.shared.v2.u64 {%0, %1}, [%2];" : "=l"(low), "=l"(high) : "r"(address ^ (address >> 3 & swizzle)) : "memory");
    auto is_large = [&](uint64_t pair) {
      return has_large_addend(pair >> 32, encoding) || (encoding != F64 && has_large_addend(pair, encoding));
    };
    if (!is_large(low) && !is_large(high)) continue;
#pragma unroll 1
    for (uint32_t index = 0; index * bytes < 16; ++index) {
      if (!(bytes_inside(copy.tensor, offset + index * bytes) & 1)) continue;
      uint64_t target = target_of(copy, offset + index * bytes);
      visit(element(low, high, encoding, index), element_at(target & ~3ull, encoding, target % 4 / 2), target);
    }
  }
}

// Whether `addend` can have made `sum` what it is, if that was something else before.
__device__ bool explains(double addend, double sum) { return isnan(sum) ? isinf(addend) : isinf(sum) && sum * addend > 0; }

}  // namespace

// ---- Arithmetic

GPUINST_PROBE void keep(Kept* seats, uint32_t tag, uint32_t forms, uint32_t a, uint32_t a_high, uint32_t b,
                        uint32_t b_high, uint32_t c, uint32_t c_high) {
  seat_of(seats, forms) = {{number(a, a_high, forms), number(b, b_high, forms >> 8), number(c, c_high, forms >> 16)}, owner(tag)};
}

GPUINST_PROBE void check(Kept* seats, Summary* summary, Sample* samples, uint32_t tag, uint32_t forms, uint32_t low,
                         uint32_t high) {
  judge_kept(seats, summary, samples, tag, forms, number(low, high, forms));
}

// For the end of a function with several callers, each of which has kept its operands under a watch of its own.
// `tag` is that of the last of them.
GPUINST_PROBE void check_returned(Kept* seats, Summary* summary, Sample* samples, uint32_t tag, uint32_t forms,
                                  uint32_t low, uint32_t high) {
  uint64_t watch = (seat_of(seats, forms).owner ^ gpuinst::thread_in_grid()) - (1ull << OWNER_SHIFT);
  if (watch << (64 - OWNER_SHIFT) || watch >> OWNER_SHIFT > tag / NEXT_WATCH) return;
  judge_kept(seats, summary, samples, (watch >> OWNER_SHIFT) * NEXT_WATCH + tag % NEXT_WATCH, forms, number(low, high, forms));
}

// Keeps the greatest magnitude in the whole warp's operand with this index, to 20 bits. A mask's value stays as it is.
GPUINST_PROBE void keep_matrix(Kept* seats, uint32_t tag, uint32_t form, uint32_t index, gpuinst::List registers) {
  uint32_t high = __double2hiint(greatest(registers, form)) & 0x7fffffff, lanes = gpuinst::active_mask();
  for (uint32_t step = 1; step < 32; step *= 2) high = max(high, __shfl_xor_sync(lanes, high, step));
  double own = greatest(registers, form);
  seat_of(seats, 0).operands[index] = index == 2 && is_lowest(own) ? own : __hiloint2double(high, 0);
  seat_of(seats, 0).owner = owner(tag);
}

GPUINST_PROBE void check_matrix(Kept* seats, Summary* summary, Sample* samples, uint32_t tag, uint32_t form,
                                gpuinst::List registers) {
  judge_kept(seats, summary, samples, tag, 0, greatest(registers, form));
}

// For a result whose operands were not seen. `form` is its encoding, and from bit 4 on the classes that count as made.
GPUINST_PROBE void check_result(Summary* summary, Sample* samples, uint32_t tag, uint32_t form, uint32_t word) {
  uint32_t made = classes_in(word, form & ENCODING, 15) & form >> 4;
  if (!made) return;
  mark(summary, tag, made);
  sample(samples, tag, made & NOT_A_NUMBER ? NAN : made & PLUS_INFINITY ? INFINITY : -INFINITY, 0, 0, 0);
}

// For a library function that answers with `result`, if its argument is at least `least` in magnitude.
GPUINST_PROBE void check_answer(Summary* summary, Sample* samples, uint32_t tag, uint32_t form, uint32_t low,
                                uint32_t high, float least, float result, bool condition) {
  double argument = number(low, high, form);
  if (condition != !!(form & UNLESS) && !(fabs(argument) < least)) judge(summary, samples, tag, isnan(argument) ? argument : result, argument, 0, 0);
}

// ---- Atomic sums. `form` is the encoding, and from bit 4 on how many numbers there are.

GPUINST_PROBE void keep_sum(Kept* seats, uint32_t tag, uint32_t form, uint64_t address, uint32_t a, uint32_t b,
                            uint32_t c, uint32_t d) {
  uint32_t old = 0;
#pragma unroll 1
  for (uint32_t index = 0; index < form >> 4; ++index) old |= class_of(element_at(address, form & ENCODING, index)) << 4 * index;
  seat_of(seats, 0) = {{__longlong_as_double(address), __hiloint2double(b, a), __hiloint2double(d, c)}, owner(tag)};
  seat_of(seats, SECOND).owner = old;
}

// No sum becomes finite again, so the thread that overflows one finds it finite before and infinite afterwards.
GPUINST_PROBE void check_sum(Kept* seats, Summary* summary, Sample* samples, uint32_t tag, uint32_t form) {
  const Kept& kept = seat_of(seats, 0);
  if (kept.owner != owner(tag)) return;
  uint64_t address = __double_as_longlong(kept.operands[0]);
  uint32_t encoding = form & ENCODING, old = seat_of(seats, SECOND).owner;
#pragma unroll 1
  for (uint32_t index = 0; index < form >> 4; ++index, old >>= 4) {
    double sum = element_at(address, encoding, index);
    double addend = element(__double_as_longlong(kept.operands[1]), __double_as_longlong(kept.operands[2]), encoding, index);
    // Other threads add too, so the sum must be one that this addend could have made.
    bool could = explains(addend, sum) && !(old & (isnan(sum) ? NOT_A_NUMBER : 7));
    if (could && judge(summary, samples, tag, sum, addend, 0, 0)) note_written(summary, class_of(sum), address);
  }
}

// ---- Bulk reductions that add. The arguments after `form` are those of `store_tile`.

// For a store of these words to shared memory. Infinities do not count, since attention pads its rows with them.
GPUINST_PROBE void announce(Summary* summary, uint32_t encoding, uint32_t a, uint32_t b, uint32_t c, uint32_t d) {
  auto is_large = [&](uint32_t word) { return has_large_addend(word, encoding) && !classes_in(word, encoding, 15); };
  if (is_large(a) || is_large(b) || is_large(c) || is_large(d)) set_bits(&summary->staged, 1 << (ADDENDS_SHIFT + encoding));
}

GPUINST_PROBE bool has_small_addends(Summary* summary, uint32_t form, uint64_t map) {
  return !may_overflow(summary, form, encoding_summed(form, kind_of(map, summary)));
}

// Keeps how many of the sums look overflowed already. A thread with no large addend does not own its seat.
GPUINST_PROBE void keep_tile_sums(Kept* seats, Summary* summary, uint32_t tag, uint32_t form, uint32_t source,
                                  uint64_t map, gpuinst::List registers, uint32_t copy_form) {
  uint32_t lanes = gpuinst::active_mask(), kind = kind_of(map, summary), encoding = encoding_summed(form, kind);
  Kept& kept = seat_of(seats, 0);
  kept = {{0, double(kind)}, 0};
  if (!may_overflow(summary, form, encoding)) return;
  for_large_addends(gpuinst::copy(registers, copy_form), source, kind, encoding, lanes, [&](double addend, double sum, uint64_t) {
    kept.owner = owner(tag);
    if (explains(addend, sum)) kept.operands[0] += 1;
  });
}

// Any thread of the warp can wait for it. The program's own waits then find this reduction done, with all earlier ones.
GPUINST_PROBE void check_tile_sums(Kept* seats, Summary* summary, Sample* samples, uint32_t tag, uint32_t form,
                                   uint32_t source, gpuinst::List registers, uint32_t copy_form) {
  const Kept& kept = seat_of(seats, 0);
  double left = kept.operands[0], addend = 0, sum = 0;
  uint64_t address = 0;
  uint32_t lanes = gpuinst::active_mask(), kind = kept.operands[1];
  if (kept.owner != owner(tag)) return;
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::: "memory");
#endif
  for_large_addends(gpuinst::copy(registers, copy_form), source, kind, encoding_summed(form, kind), lanes,
                    [&](double own_addend, double own_sum, uint64_t target) {
                      if (!explains(own_addend, own_sum)) return;
                      left -= 1;
                      // An infinite sum of an infinite addend was only passed on.
                      if (isnan(own_sum) || isfinite(own_addend)) addend = own_addend, sum = own_sum, address = target;
                    });
  if (left < 0 && address && judge(summary, samples, tag, sum, addend, 0, 0)) note_written(summary, class_of(sum), address);
}

// ---- What the tool cannot judge.

GPUINST_PROBE void note_gap(Summary* summary, uint32_t gap) { set_bits(&summary->staged, 1 << (GAPS_SHIFT + gap)); }

// ---- Values on their way out. `form` is the encoding, and from bit 8 on a bit for each byte that counts.

GPUINST_PROBE void observe(Summary* summary, uint32_t tag, uint32_t form, uint32_t word, bool condition) {
  uint32_t seen = classes_in(word, form & ENCODING, form >> 8);
  if (condition != !!(form & UNLESS) && seen) mark(summary, tag, seen << SEEN_SHIFT);
}

GPUINST_PROBE void observe_lowest(Summary* summary, uint32_t tag, uint32_t form, uint32_t low, uint32_t high) {
  double value = number(low, high, form);
  if (is_lowest(value) || value == CUSTOMARY_MASK) mark(summary, tag, LOWEST);
}

// Each of the four words has a watch of its own.
GPUINST_PROBE void store(Summary* summary, uint32_t tag, uint32_t form, uint64_t address, uint32_t a, uint32_t b,
                         uint32_t c, uint32_t d) {
  uint32_t space = form >> 4 & 3;
  if (space == TO_GENERIC) {
    if (__isLocal(reinterpret_cast<void*>(address))) return;
    space = __isShared(reinterpret_cast<void*>(address)) ? TO_SHARED : TO_GLOBAL;
  }
#pragma unroll 1
  for (uint32_t bytes = form >> 8; bytes; bytes >>= 4, tag += NEXT_WATCH, a = b, b = c, c = d) {
    uint32_t seen = classes_in(a, form & ENCODING, bytes);
    if (!seen) continue;
    if (space == TO_SHARED) set_bits(&summary->staged, 1 << (form & ENCODING));
    // The marks of a generic store say what it wrote out.
    if (space == TO_SHARED && (form >> 4 & 3) == TO_GENERIC) continue;
    if (mark(summary, tag, seen << SEEN_SHIFT) && space == TO_GLOBAL) note_written(summary, seen, address);
  }
}

// Whether none of the bytes can be a NaN or an infinity, where `exponent` has the bits that one must have.
GPUINST_PROBE bool are_finite_bytes(uint32_t exponent, uint32_t a, uint32_t b, uint32_t c, uint32_t d) {
  auto is_full = [&](uint32_t word) { return (word & exponent) + (0x80808080 - exponent); };
  return ((is_full(a) | is_full(b) | is_full(c) | is_full(d)) & 0x80808080) == 0;
}

GPUINST_PROBE bool are_finite_fnuz(uint32_t a, uint32_t b, uint32_t c, uint32_t d) {
  return !(fnuz_nans(a) | fnuz_nans(b) | fnuz_nans(c) | fnuz_nans(d));
}

GPUINST_PROBE bool is_nothing_staged(Summary* summary) { return uint8_t(read_nearby(&summary->staged)) == 0; }

// For a copy from the shared address `source`. `map` is 0 unless it goes to a tensor.
GPUINST_PROBE void store_tile(Summary* summary, uint32_t tag, uint32_t source, uint64_t map, gpuinst::List registers,
                              uint32_t form) {
  uint32_t staged = uint8_t(read_nearby(&summary->staged));
  if (!staged) return;
  gpuinst::Copy copy = gpuinst::copy(registers, form);
  uint32_t swizzle = swizzled_bits(kind_of(map, summary)), seen = 0;
#pragma unroll 1
  for (uint32_t encoding = 0; encoding < ENCODINGS; ++encoding) {
    // A map may describe its tensor as bytes, whatever they hold.
    bool fits = copy.tensor.element_bytes <= 1 || copy.tensor.element_bytes > 8 || copy.tensor.element_bytes == bytes_of(encoding);
    if (staged >> encoding & 1 && fits) seen |= classes_copied(copy, source, swizzle, encoding);
  }
  if (seen && mark(summary, tag, seen << SEEN_SHIFT)) note_written(summary, seen, copy.address);
}
