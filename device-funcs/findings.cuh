// The table in which a launch counts its findings, by place.
#pragma once

#include <gpuinst_channel.cuh>

struct Count {
  uint32_t key, times;
};

// A table has one entry more than this, with no key, which counts the findings at all later places.
constexpr uint32_t PLACES = 64;

// Whether the caller is the lowest of the active threads with this key. `peers` is how many there are.
__device__ __forceinline__ bool speaks_for(uint32_t key, uint32_t& peers) {
  uint32_t lanes = __match_any_sync(gpuinst::active_mask(), key);
  peers = __popc(lanes);
  return (lanes & gpuinst::lower_lanes()) == 0;
}

// The entry for `key`, which is not 0. Entries are claimed first come, first served, and `is_new` is set in the thread
// that claims one. Unless `is_wanted`, it is the first entry, and none is taken.
template <class Entry>
__device__ __forceinline__ Entry* entry_of(Entry* table, uint32_t key, bool& is_new, bool is_wanted = true) {
  uint32_t index = 0;
  is_new = false;
#pragma unroll 1
  for (; is_wanted & (index < PLACES); ++index) {
    uint32_t holder = *static_cast<volatile uint32_t*>(&table[index].key);
    if (holder == 0) holder = atomicCAS(&table[index].key, 0, key);
    is_new = holder == 0;
    if (is_new || holder == key) break;
  }
  return table + index;
}

// Keeps the compiler from nesting a branch in an earlier one that implies it. Each level of branches takes a convergence
// barrier, of which some kernels leave few.
__device__ __forceinline__ bool apart(bool condition) {
  uint32_t hidden = condition;
  asm volatile("" : "+r"(hidden));
  return hidden;
}

// Counts the threads in which `is_found` holds under the key of their `record`, and sends the first. The kernel may be
// about to fault, so no thread goes on until one has been sent.
template <class Record>
__device__ __forceinline__ void report(bool is_found, Count* counts, gpuinst::Channel<Record> channel, const Record& record) {
  uint32_t peers;
  bool speaks = speaks_for(is_found ? record.key : 0, peers) & is_found, is_new;
  Count* count = entry_of(counts, record.key, is_new, speaks);
  uint32_t times = speaks ? *static_cast<volatile uint32_t*>(&count->times) : 0u;
  if (apart(speaks & (times == 0) & (count != counts + PLACES))) {
    channel.template send_each<true>(record);
    __threadfence_system();
  }
  if (apart(speaks & (times < 1u << 31))) gpuinst::add(&count->times, peers);
}
