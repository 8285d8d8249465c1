// What the probes of nan_check leave for the host, which tools/nan_check/src/marks.rs reads.
//
// Each place that the tool watches has a byte of marks. A `tag` is the number of that watch times 256, plus the
// length of the table of samples. Both arrays are passed by their last element, which is what gives them their length.
#pragma once

#include "nan_numbers.cuh"

// The marks are stored below this struct, in descending order from the first watch's byte.
struct Summary {
  // The complement of the lowest, and the highest, of some addresses to which a number that is not finite went.
  uint64_t lowest, highest;
  // The classes of those numbers.
  uint32_t written;
  // A bit for each encoding in which one went to shared memory. From bit 8 on, the same for addends that can overflow
  // a sum. From bit 16 on, the gaps that the launch has met.
  uint32_t staged;
};

// The first thread that made a NaN, or an infinity, at one watch.
struct Sample {
  uint32_t key, thread;
  uint64_t block, times;
  double operands[3], result;
};

namespace {

// The marks: the classes that were made there, those that were seen there, and these two.
enum : uint32_t { SEEN_SHIFT = 3, NAN_FROM_FINITE = 64, LOWEST = 128 };
constexpr uint32_t NEXT_WATCH = 256, SAMPLES_TRIED = 8, ADDENDS_SHIFT = 8, GAPS_SHIFT = 16;

// It may miss what other blocks have written.
__device__ uint32_t read_nearby(const uint32_t* place) {
  uint32_t word;
  asm volatile("ld.relaxed.cta.global.u32 %0, [%1];" : "=r"(word) : "l"(__cvta_generic_to_global(place)) : "memory");
  return word;
}

// Whether any of `bits` may be new.
__device__ bool set_bits(uint32_t* place, uint32_t bits) {
  bool is_new = bits & ~read_nearby(place);
  if (is_new) atomicOr(place, bits);
  return is_new;
}

__device__ bool mark(Summary* summary, uint32_t tag, uint32_t marks) {
  uint32_t watch = tag / NEXT_WATCH;
  return set_bits(reinterpret_cast<uint32_t*>(summary) - 1 - watch / 4, marks << 8 * (3 - watch % 4));
}

__device__ void note_written(Summary* summary, uint32_t classes, uint64_t address) {
  atomicOr(&summary->written, classes);
  atomicMax(reinterpret_cast<unsigned long long*>(&summary->lowest), ~address);
  atomicMax(reinterpret_cast<unsigned long long*>(&summary->highest), address);
}

// Counts the threads that have made `result`, and keeps the first one's operands, if the table has room.
__device__ void sample(Sample* last, uint32_t tag, double result, double a, double b, double c) {
  uint32_t key = tag / NEXT_WATCH * 2 + isnan(result) + 1, length = tag % NEXT_WATCH;
  uint32_t peers = __match_any_sync(gpuinst::active_mask(), key);
  if (peers & gpuinst::lower_lanes()) return;
#pragma unroll 1
  for (uint32_t step = 0; step < SAMPLES_TRIED; ++step) {
    Sample* entry = last - (((key * 0x9e3779b1 >> 24) + step) & (length - 1));
    uint32_t holder = read_nearby(&entry->key);
    if (holder == 0) holder = atomicCAS(&entry->key, 0, key);
    if (holder != 0 && holder != key) continue;
    gpuinst::add(&entry->times, __popc(peers));
    if (holder == key) return;
    entry->thread = gpuinst::thread_in_block(), entry->block = gpuinst::block_in_grid();
    entry->operands[0] = a, entry->operands[1] = b, entry->operands[2] = c, entry->result = result;
    return;
  }
}

// Marks what an operation on `a`, `b` and `c` has made, or has only passed on. Gives the former.
__device__ uint32_t judge(Summary* summary, Sample* samples, uint32_t tag, double result, double a, double b, double c) {
  uint32_t seen = class_of(result), given = class_of(a) | class_of(b) | class_of(c);
  bool is_masked = seen == MINUS_INFINITY && (is_lowest(a) || is_lowest(b) || is_lowest(c));
  uint32_t made = is_masked || (seen == NOT_A_NUMBER ? given & NOT_A_NUMBER : given) ? 0 : seen;
  mark(summary, tag, made | seen << SEEN_SHIFT | (made == NOT_A_NUMBER && !given ? NAN_FROM_FINITE : 0));
  if (made) sample(samples, tag, result, a, b, c);
  return made;
}

}  // namespace
