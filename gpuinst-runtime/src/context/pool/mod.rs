//! Zeroed device memory for counters: a few large segments for each context, leased in ranges.

mod free_list;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crossbeam_utils::CachePadded;
use gpuinst_api::internal::BUFFER_ALIGNMENT;
use gpuinst_cuda::Function;
use gpuinst_sass::Destination;
use parking_lot::Mutex;

pub use self::free_list::FreeList;

/// A context starts with one segment.
pub const SEGMENT_BYTES: usize = 16 << 20;
/// The most that launches hold at a time. Graphs may make the pool larger.
pub const POOL_BYTES: usize = 8 * SEGMENT_BYTES;
/// Graphs leave this much free for launches.
const RESERVE_BYTES: usize = SEGMENT_BYTES / 2;
/// Launches are short-lived and many, so they are cut from chunks of this size.
const CHUNK_BYTES: usize = 256 << 10;
pub const SLOT_BYTES: usize = 8;
/// The most sets that the collector can sum: about two for each SM.
const MAX_SETS: u64 = 256;

/// Atomic additions to one cache line are serialized, so sets never share one.
const LINE_BYTES: usize = 128;
/// A launch gets another set for each this many warps.
const WARPS_PER_SET: u64 = 64;

/// How long memory is leased for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Term {
    Launch,
    /// For as long as a graph node stays as it is.
    Graph,
}

/// What a launch needs.
#[derive(Clone, Copy, Debug)]
pub struct Size {
    /// The slots in a set.
    pub slots: usize,
    /// The cells of its buffers, of which it has only one copy.
    pub buffer_cells: usize,
    pub warps: u64,
}

impl Size {
    /// One set and no buffer.
    pub fn of_slots(slots: usize) -> Self {
        Self { slots, buffer_cells: 0, warps: 1 }
    }
}

/// A range of the counter pool. It must be zeroed before it returns to the pool.
#[derive(Clone, Debug)]
pub struct Lease {
    pub destination: Destination,
    pub buffer_address: u64,
    pub buffer_cells: usize,
    /// Whether the launch has asked for no memory at all, so that there is nothing to collect.
    pub is_empty: bool,
    /// A copy of the kernel that works in this range alone, for as long as the lease lives.
    pub copy: Option<Arc<Function>>,
    _held: Arc<Held>,
}

impl Lease {
    /// The cells that its results take: the sums of its sets, and then its buffers.
    pub fn cells(&self) -> usize {
        if self.is_empty { 0 } else { self.destination.stride as usize / SLOT_BYTES + self.buffer_cells }
    }
}

/// A chunk, or the range of one graph node.
#[derive(Debug)]
struct Held {
    range: Range<u64>,
    term: Term,
    state: Arc<Mutex<State>>,
}

#[derive(Debug, Default)]
struct State {
    free: FreeList,
    /// The bytes that are leased, by term.
    used: [usize; 2],
}

impl State {
    /// The most bytes that launches could hold now.
    fn launch_limit(&self) -> usize {
        POOL_BYTES.min(self.used[Term::Launch as usize] + self.free.bytes() as usize)
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let mut state = self.state.lock();
        state.used[self.term as usize] -= (self.range.end - self.range.start) as usize;
        state.free.give(self.range.clone());
    }
}

/// The chunk that launches are being cut from.
struct Cursor {
    chunk: Arc<Held>,
    next: u64,
    /// The most bytes that a launch should spend on sets, given how full the pool was.
    set_bytes: usize,
}

#[derive(Default)]
pub struct Pool {
    state: Arc<Mutex<State>>,
    cursor: CachePadded<Mutex<Option<Cursor>>>,
    /// Whether a lease has failed or got fewer sets, where another segment would have helped.
    pub is_short: AtomicBool,
}

/// Where the sets and the buffers of a lease lie in it.
struct Layout {
    sets: usize,
    stride: usize,
    buffer_cells: usize,
    alignment: usize,
    is_empty: bool,
}

impl Layout {
    fn new(Size { slots, buffer_cells, warps }: Size, set_bytes: usize) -> Self {
        let is_empty = slots == 0 && buffer_cells == 0;
        let (slots, warps) = if slots == 0 { (1, 1) } else { (slots, warps) };
        let affordable = set_bytes / (slots * SLOT_BYTES).next_multiple_of(LINE_BYTES);
        let sets = 1 << (warps / WARPS_PER_SET).min(affordable as u64).clamp(1, MAX_SETS).ilog2();
        let alignment = match (sets, buffer_cells) {
            (1, 0) => SLOT_BYTES,
            (1, _) => BUFFER_ALIGNMENT,
            _ => LINE_BYTES,
        };
        // The padding is part of the set. With no gap between them, the collector takes many leases as one job.
        let stride = (slots * SLOT_BYTES).next_multiple_of(alignment);
        Self { sets, stride, buffer_cells, alignment, is_empty }
    }

    fn bytes(&self) -> usize {
        self.sets * self.stride + self.buffer_cells * SLOT_BYTES
    }

    fn at(&self, address: u64, held: Arc<Held>) -> Lease {
        let &Self { sets, stride, buffer_cells, is_empty, .. } = self;
        let destination = Destination { address, sets: sets as u32, stride: stride as u32 };
        let buffer_address = address + (sets * stride) as u64;
        Lease { destination, buffer_address, buffer_cells, is_empty, copy: None, _held: held }
    }
}

impl Pool {
    /// `address` has [`SEGMENT_BYTES`] zeroed bytes.
    pub fn add_segment(&self, address: u64) {
        self.state.lock().free.add_segment(address..address + SEGMENT_BYTES as u64);
    }

    pub fn has_idle_segments(&self) -> bool {
        !self.state.lock().free.idle_segments().is_empty()
    }

    /// Gives up the segments of which nothing is leased, except the last one that it has.
    pub fn take_idle_segments(&self) -> Vec<u64> {
        let free = &mut self.state.lock().free;
        let idle = free.idle_segments();
        idle.iter().for_each(|&start| free.remove_segment(start));
        idle
    }

    /// `None` if the pool is full. More sets are faster; the more is leased, the fewer a lease gets.
    pub fn lease(&self, size: Size, term: Term) -> Option<Lease> {
        match term {
            Term::Launch => self.lease_to_launch(size),
            Term::Graph => self.lease_to_node(size),
        }
    }

    fn lease_to_launch(&self, size: Size) -> Option<Lease> {
        let cursor = &mut *self.cursor.lock();
        let layout = Layout::new(size, cursor.as_ref().map_or(CHUNK_BYTES, |cursor| cursor.set_bytes));
        let start_in = |cursor: &Cursor| cursor.next.next_multiple_of(layout.alignment as u64);
        if cursor.as_ref().is_none_or(|it| start_in(it) + layout.bytes() as u64 > it.chunk.range.end) {
            *cursor = None;
            let (bytes, mut state) = (layout.bytes().next_multiple_of(CHUNK_BYTES), self.state.lock());
            let (used, limit) = (state.used[Term::Launch as usize], state.launch_limit());
            let chunk =
                (used + bytes <= limit).then(|| self.hold(&mut state, bytes, LINE_BYTES, Term::Launch));
            let chunk = chunk.flatten();
            // The free bytes may be in pieces that are too small.
            let is_scattered = chunk.is_none() && used < POOL_BYTES / 2;
            if is_scattered || limit < POOL_BYTES && (used + bytes) * 4 > limit {
                self.is_short.store(true, Ordering::Relaxed);
            }
            let chunk = chunk?;
            let set_bytes = [CHUNK_BYTES, CHUNK_BYTES / 4, CHUNK_BYTES / 16, 0][used * 4 / limit];
            *cursor = Some(Cursor { next: chunk.range.start, chunk, set_bytes });
        }
        let cursor = cursor.as_mut()?;
        let start = start_in(cursor);
        cursor.next = start + layout.bytes() as u64;
        Some(layout.at(start, cursor.chunk.clone()))
    }

    fn lease_to_node(&self, size: Size) -> Option<Lease> {
        let mut state = self.state.lock();
        let set_bytes = match state.used[Term::Graph as usize] >> 20 {
            ..64 => CHUNK_BYTES,
            64..128 => CHUNK_BYTES / 4,
            128..256 => CHUNK_BYTES / 16,
            256..512 => CHUNK_BYTES / 64,
            _ => 0,
        };
        let layout = Layout::new(size, set_bytes);
        (state.free.bytes() as usize >= layout.bytes() + RESERVE_BYTES).then_some(())?;
        let held = self.hold(&mut state, layout.bytes(), layout.alignment, Term::Graph)?;
        Some(layout.at(held.range.start, held))
    }

    fn hold(&self, state: &mut State, bytes: usize, alignment: usize, term: Term) -> Option<Arc<Held>> {
        let range = state.free.take(bytes as u64, alignment as u64)?;
        state.used[term as usize] += bytes;
        Some(Arc::new(Held { range, term, state: self.state.clone() }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Eight segments side by side.
    fn pool_at(address: u64) -> Pool {
        let pool = Pool::default();
        (address..).step_by(SEGMENT_BYTES).take(8).for_each(|segment| pool.add_segment(segment));
        pool
    }

    fn extent(lease: &Lease) -> Range<u64> {
        let Destination { address, sets, stride } = lease.destination;
        address..address + u64::from(sets * stride)
    }

    fn lease_all(pool: &Pool, size: Size, term: Term) -> Vec<Lease> {
        std::iter::from_fn(|| pool.lease(size, term)).collect()
    }

    #[test]
    fn leases_never_overlap_and_shrink_before_the_pool_is_full() {
        for term in [Term::Launch, Term::Graph] {
            let pool = pool_at(0);
            let leases = lease_all(&pool, Size { warps: 1 << 20, ..Size::of_slots(100) }, term);
            let mut extents: Vec<_> = leases.iter().map(extent).collect();
            extents.sort_by_key(|extent| extent.start);
            assert!(extents.windows(2).all(|pair| pair[0].end <= pair[1].start));
            assert!(extents.last().unwrap().end <= POOL_BYTES as u64);
            let last = if term == Term::Launch { 1 } else { 64 };
            assert_eq!((leases[0].destination.sets, leases.last().unwrap().destination.sets), (256, last));

            drop(leases);
            assert_eq!(extent(&pool.lease(Size::of_slots(100_000), term).unwrap()), 0..800_000);
        }
    }

    #[test]
    fn buffers_are_aligned_and_no_lease_crosses_into_another_upper_half() {
        let pool = pool_at((1 << 32) - CHUNK_BYTES as u64);
        let lease =
            |slots, buffer_cells| pool.lease(Size { slots, buffer_cells, warps: 1 }, Term::Launch).unwrap();
        let (odd, small, large) = (lease(1, 0), lease(3, 1), lease(0, CHUNK_BYTES / SLOT_BYTES));
        assert_eq!(small.buffer_address, odd.destination.address + 16 + 32);
        assert_eq!(extent(&small).end, small.buffer_address);
        drop((odd, small));
        assert_eq!((large.destination.address, large.buffer_address), (1 << 32, (1 << 32) + 16));
    }

    #[test]
    fn graphs_leave_room_for_launches() {
        let (pool, chunk) = (pool_at(0), Size::of_slots(CHUNK_BYTES / SLOT_BYTES));
        let leases = [Term::Graph, Term::Launch].map(|term| lease_all(&pool, chunk, term));
        assert_eq!(leases.each_ref().map(|all| all.len() * CHUNK_BYTES), [120 << 20, 8 << 20]);
    }

    #[test]
    fn a_node_that_stays_holds_only_its_own_bytes() {
        let pool = pool_at(0);
        let lease = |slots| pool.lease(Size::of_slots(slots), Term::Graph).unwrap();
        let stays = |_| {
            let (stays, _goes) = (lease(2), lease(100_000));
            stays
        };
        let all: Vec<Lease> = (0..10_000).map(stays).collect();
        assert_eq!(extent(all.last().unwrap()).end, 10_000 * 16);
    }

    #[test]
    fn only_idle_segments_are_given_up_and_never_the_last() {
        let pool = pool_at(0);
        let lease = pool.lease(Size::of_slots(1), Term::Graph).unwrap();
        assert_eq!(
            pool.take_idle_segments(),
            [1, 2, 3, 4, 5, 6, 7].map(|index| index * SEGMENT_BYTES as u64)
        );
        drop(lease);
        assert!(!pool.has_idle_segments());
        let chunks = lease_all(&pool, Size::of_slots(CHUNK_BYTES / SLOT_BYTES), Term::Launch);
        assert_eq!(chunks.len() * CHUNK_BYTES, SEGMENT_BYTES);
    }
}
