// Sends records from a probe to its tool while the kernel runs.
//
//     struct Visit { uint32_t place, mask; };
//
//     GPUINST_PROBE void visit(uint32_t place, gpuinst::Channel<Visit> visits) {
//       visits.send({place, gpuinst::active_mask()});
//     }
//
// gpuinst-api/src/wire.rs is the host's side of the layout.
#pragma once

#include <cstring>
#include <gpuinst.cuh>

namespace gpuinst {
namespace detail {

// The 64-bit cells that a T takes.
template <class T>
constexpr uint32_t CELLS = (sizeof(T) + 7) / 8;

template <class T>
struct Cells {
  uint64_t cells[CELLS<T>] = {};

  __device__ __forceinline__ explicit Cells(const T& value) { memcpy(cells, &value, sizeof(T)); }
  __device__ __forceinline__ uint64_t operator[](uint32_t index) const { return index < CELLS<T> ? cells[index] : 0; }
};

// Reserves space in a ring buffer and fills it, with all the active threads together.
//
// The host fills free cells with a marker value and reads the ring in order. A cell has arrived when it no longer holds
// the marker, so no fence is needed. Between `reserve` and its last store a thread must not wait for anything else.
class Writer {
 public:
  __device__ __forceinline__ explicit Writer(uint64_t handle) : handle_(handle), threads_(active_mask()) {}

  __device__ __forceinline__ uint32_t threads() const { return threads_; }
  __device__ __forceinline__ uint32_t count() const { return __popc(threads_); }
  __device__ __forceinline__ uint32_t rank() const { return __popc(threads_ & lower_lanes()); }

  template <class T>
  __device__ __forceinline__ T from_leader(T value) const {
    return __shfl_sync(threads_, value, __ffs(threads_) - 1);
  }

  // Whether the user has chosen this thread block.
  __device__ __forceinline__ bool is_selected() const {
    if (!field(FILTERED_AT, 1)) return true;
#pragma unroll 1
    for (uint64_t at = control() + RANGES;; at += 8) {
      // The first and the last block of each range, rising. The final one holds no block.
      uint64_t range = *static_cast<const uint64_t*>(Global{at});
      if (block() <= uint32_t(range >> 32)) return block() >= uint32_t(range);
    }
  }

  // The header of a record with this many 32-bit words.
  __device__ __forceinline__ uint64_t header(uint32_t words) const {
    return uint64_t(block()) << 32 | (words << WORDS_AT | warp_in_block() << LAUNCH_ID_BITS | launch_id());
  }

  // False if the records are dropped. `IS_RARE` is as in `Channel::send_each`.
  template <bool IS_RARE = false>
  __device__ __forceinline__ bool reserve(uint32_t cells, uint32_t records) {
    uint64_t ring = control() + (block() & ((1 << field(RINGS_AT, 4)) - 1)) * RING_BYTES, limit;
    asm volatile("ld.volatile.global.v2.u64 {%0, %1}, [%2];" : "=l"(limit), "=l"(cells_) : "l"(ring + LIMIT) : "memory");
    // A reservation cannot be undone, so a writer that may drop its records first checks that there is space.
    bool drops = !IS_RARE && field(DROPS_AT, 1);
    uint64_t start = take(drops ? ring + CLAIMED : ring, cells);
    // Only the writer whose record crosses the limit polls the host. The others poll its copy of the new limit.
    while (start + cells > limit) {
      bool asks = drops || start <= limit;
      limit = load(asks ? cells_ - HOST_LIMIT_BEFORE : ring + LIMIT);
      if (IS_RARE || asks && rank() == 0) asm volatile("red.global.max.u64 [%0], %1;" ::"l"(ring + LIMIT), "l"(limit) : "memory");
      if (drops && start + cells > limit) {
        if (rank() == 0) {
          add<uint64_t>(Global{ring + CLAIMED}, -uint64_t(cells));
          add<uint64_t>(Global{control() + DROPPED + 8 * launch_id()}, records);
        }
        return false;
      }
    }
    first_ = drops ? take(ring, cells) : start;
    return true;
  }

  __device__ __forceinline__ void store(uint32_t index, uint64_t value, bool condition) const {
    uint64_t address = cells_ + 8ull * ((first_ + index) & ((1 << field(LENGTH_AT, 5)) - 1));
    if (condition) asm volatile("st.volatile.global.u64 [%0], %1;" ::"l"(address), "l"(value) : "memory");
  }

  // Stores up to four cells that are the same in all threads. One store by several lanes crosses the bus in one piece.
  __device__ __forceinline__ void put(uint32_t index, uint32_t length, uint64_t a, uint64_t b, uint64_t c,
                                      uint64_t d) const {
#pragma unroll 1
    for (uint32_t done = 0; done < length; done += count()) {
      uint32_t at = done + rank();
      store(index + at, at & 2 ? (at & 1 ? d : c) : (at & 1 ? b : a), at < length);
    }
  }

  // Stores `first`, and then the first `length` cells of a record that is the same in all threads.
  template <class T>
  __device__ __forceinline__ void put(uint32_t index, uint64_t first, const Cells<T>& record,
                                      uint32_t length = CELLS<T>) const {
    put(index, min(1 + length, 4u), first, record[0], record[1], record[2]);
#pragma unroll
    for (uint32_t at = 3; at < CELLS<T>; at += 4) {
      if (at >= length) break;
      put(index + 1 + at, min(length - at, 4u), record[at], record[at + 1], record[at + 2], record[at + 3]);
    }
  }

  // Stores the value of each of `lanes` in turn.
  __device__ __forceinline__ void put_lanes(uint32_t index, uint32_t lanes, uint64_t value) const {
    store(index + __popc(lanes & lower_lanes()), value, lanes >> lane() & 1);
  }

  // The same with two values in a cell, which must be written with one store.
  __device__ __forceinline__ void put_lanes(uint32_t index, uint32_t lanes, uint32_t value) const {
    uint32_t place = __popc(lanes & lower_lanes()), higher = lanes & ~lower_lanes() << 1;
    uint64_t next = __shfl_sync(threads_, value, __ffs(higher) - 1);
    store(index + place / 2, (higher ? next << 32 : 0) | value, (lanes >> lane() & ~place) & 1);
  }

 private:
  // The lower half of a handle. Its upper half is the address of the control block over 2^16.
  static constexpr uint32_t LAUNCH_ID_BITS = 17, DROPS_AT = 17, FILTERED_AT = 18, RINGS_AT = 19, LENGTH_AT = 23, INDIRECT_AT = 28;
  // A header has the launch id, the warp, the words and the block.
  static constexpr uint32_t WORDS_AT = 22;
  // Offsets in the control block, and in a ring's part of it.
  static constexpr uint32_t RING_BYTES = 256, RANGES = 8192, DROPPED = 16384, CLAIMED = 8, LIMIT = 128;
  static constexpr uint32_t ID_TABLE = DROPPED + (8 << LAUNCH_ID_BITS), HOST_LIMIT_BEFORE = 128;

  __device__ __forceinline__ uint32_t field(uint32_t at, uint32_t bits) const {
    return uint32_t(handle_) >> at & ((1 << bits) - 1);
  }
  __device__ __forceinline__ uint64_t control() const { return handle_ >> 32 << 16; }
  __device__ __forceinline__ static uint32_t block() { return block_in_grid(); }

  // A graph's node has another id in each replay. It finds that in a table, so that its arguments can stay the same.
  __device__ __forceinline__ uint32_t launch_id() const {
    uint32_t id = field(0, LAUNCH_ID_BITS);
    asm("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p ld.global.u32 %0, [%1]; }"
        : "+r"(id) : "l"(control() + ID_TABLE + 4 * id), "r"(field(INDIRECT_AT, 1)));
    return id;
  }

  __device__ __forceinline__ static uint64_t load(uint64_t address) {
    uint64_t value;
    asm volatile("ld.volatile.global.u64 %0, [%1];" : "=l"(value) : "l"(address) : "memory");
    return value;
  }

  // One atomic addition for the whole warp. Returns the old value.
  __device__ __forceinline__ uint64_t take(uint64_t address, uint64_t amount) const {
    uint64_t before = 0;
    if (rank() == 0) asm volatile("atom.global.add.u64 %0, [%1], %2;" : "=l"(before) : "l"(address), "l"(amount) : "memory");
    return from_leader(before);
  }

  uint64_t handle_, cells_;
  uint32_t threads_, first_;
};

}  // namespace detail

// The records of one warp arrive in the order in which it sent them, each with its launch, block and warp.
template <class T>
struct Channel {
  static_assert(sizeof(T) <= 240, "a channel's record may take 240 bytes");

  uint64_t channel_handle;
  // Only tells the build what T is.
  T* record_type = nullptr;

  // Sends one record for all the active threads: that of the lowest.
  __device__ __forceinline__ void send(const T& record) const { send(record, 0, uint32_t(0)); }

  // The same, followed by the 32- or 64-bit `value` of each of `lanes` in turn. All threads give the same
  // `lanes`, of which those that are not active are left out.
  template <class V>
  __device__ __forceinline__ void send(const T& record, uint32_t lanes, V value) const {
    static_assert(std::is_arithmetic_v<V> && (sizeof(V) == 4 || sizeof(V) == 8), "a value takes 32 or 64 bits");
    detail::Writer writer(channel_handle);
    detail::Cells<T> cells(record);
#pragma unroll
    for (uint64_t& cell : cells.cells) cell = writer.from_leader(cell);
    lanes &= writer.threads();
    uint32_t words = 2 * detail::CELLS<T> + __popc(lanes) * (sizeof(V) / 4);
    if (!writer.reserve(1 + (words + 1) / 2, 1)) return;
    writer.put(0, writer.header(words), cells);
    using Bits = std::conditional_t<sizeof(V) == 4, uint32_t, uint64_t>;
    if (lanes != 0) writer.put_lanes(1 + detail::CELLS<T>, lanes, Bits(detail::Cells<V>(value)[0]));
  }

  // Sends a record for each active thread, from the lowest. `IS_RARE` is for a channel that never drops and is seldom
  // full: the code then takes fewer of the kernel's convergence barriers, and waits less efficiently.
  template <bool IS_RARE = false>
  __device__ __forceinline__ void send_each(const T& record) const {
    constexpr uint32_t LENGTH = 1 + detail::CELLS<T>;
    detail::Writer writer(channel_handle);
    if (!writer.reserve<IS_RARE>(LENGTH * writer.count(), writer.count())) return;
    detail::Cells<T> cells(record);
    writer.store(LENGTH * writer.rank(), writer.header(2 * detail::CELLS<T>), true);
#pragma unroll
    for (uint32_t at = 1; at < LENGTH; ++at) writer.store(LENGTH * writer.rank() + at, cells[at - 1], true);
  }
};

}  // namespace gpuinst
