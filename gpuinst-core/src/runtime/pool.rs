//! Zeroed device memory for counters: one allocation for each context, lent out in chunks.

use std::ops::Range;
use std::sync::Arc;

use gpuinst_sass::Destination;
use parking_lot::Mutex;

use super::collector::MAX_SETS;
use crate::api::needs::BUFFER_ALIGNMENT;

const CHUNK_BYTES: usize = 256 << 10;
const CHUNKS: usize = 512;
pub const POOL_BYTES: usize = CHUNKS * CHUNK_BYTES;
pub const SLOT_BYTES: usize = 8;

/// Additions to one cache line take turns, so sets never share one.
const LINE_BYTES: usize = 128;
/// A launch gets another set for each this many warps.
const WARPS_PER_SET: u64 = 64;

/// How long memory is lent for. The two kinds share no chunk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Term {
    Launch,
    /// For a graph node. Graphs may take half of the pool.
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

/// Memory for counters and buffers. Whoever holds the last copy must leave it zeroed.
#[derive(Clone, Debug)]
pub struct Loan {
    pub destination: Destination,
    pub buffer_address: u64,
    pub buffer_cells: usize,
    _chunks: Arc<Chunks>,
}

impl Loan {
    /// The cells that its results take: the sums of its sets, and then its buffers.
    pub fn cells(&self) -> usize {
        self.destination.stride as usize / SLOT_BYTES + self.buffer_cells
    }
}

#[derive(Debug)]
struct Chunks {
    numbers: Range<usize>,
    owners: Arc<Mutex<Owners>>,
}

#[derive(Debug)]
struct Owners([Option<Term>; CHUNKS]);

impl Drop for Chunks {
    fn drop(&mut self) {
        self.owners.lock().0[self.numbers.clone()].fill(None);
    }
}

/// The chunk that loans of one term are being cut from.
struct Cursor {
    chunks: Arc<Chunks>,
    /// What is left of it, as offsets in the pool.
    rest: Range<usize>,
    /// The most bytes that a loan should spend on sets, given how full the pool was.
    generosity: usize,
}

pub struct Pool {
    address: u64,
    owners: Arc<Mutex<Owners>>,
    cursors: Mutex<[Option<Cursor>; 2]>,
}

impl Pool {
    /// `address` has [`POOL_BYTES`] zeroed bytes.
    pub fn new(address: u64) -> Self {
        Self { address, owners: Arc::new(Mutex::new(Owners([None; CHUNKS]))), cursors: Mutex::default() }
    }

    /// `None` if the pool is full. More sets are faster; as the pool fills, loans get fewer. All the
    /// addresses of a loan have the same upper half, so that code need not carry into it.
    pub fn lend(&self, Size { slots, buffer_cells, warps }: Size, term: Term) -> Option<Loan> {
        let (slots, warps) = if slots == 0 { (1, 1) } else { (slots, warps) };
        let cursor = &mut self.cursors.lock()[term as usize];
        let padded = (slots * SLOT_BYTES).next_multiple_of(LINE_BYTES);
        let affordable = cursor.as_ref().map_or(CHUNK_BYTES, |cursor| cursor.generosity) / padded;
        let sets = 1 << (warps / WARPS_PER_SET).min(affordable as u64).clamp(1, MAX_SETS).ilog2();
        let alignment = match (sets, buffer_cells) {
            (1, 0) => SLOT_BYTES,
            (1, _) => BUFFER_ALIGNMENT,
            _ => LINE_BYTES,
        };
        // The padding is part of the set. With no gap between them, the collector takes many loans as one job.
        let stride = (slots * SLOT_BYTES).next_multiple_of(alignment);
        let buffers_at = sets * stride;
        let bytes = buffers_at + buffer_cells * SLOT_BYTES;

        let fits = |cursor: &Cursor| cursor.rest.start.next_multiple_of(alignment) + bytes <= cursor.rest.end;
        if !cursor.as_ref().is_some_and(fits) {
            *cursor = None;
            *cursor = self.take(bytes.div_ceil(CHUNK_BYTES), term);
        }
        let cursor = cursor.as_mut()?;
        let start = cursor.rest.start.next_multiple_of(alignment);
        cursor.rest.start = start + bytes;
        let destination =
            Destination { address: self.address + start as u64, sets: sets as u32, stride: stride as u32 };
        let buffer_address = destination.address + buffers_at as u64;
        Some(Loan { destination, buffer_address, buffer_cells, _chunks: cursor.chunks.clone() })
    }

    fn take(&self, count: usize, term: Term) -> Option<Cursor> {
        let owners = &mut self.owners.lock().0;
        let of_graphs = owners.iter().filter(|&&owner| owner == Some(Term::Graph)).count();
        let (used, limit) = match term {
            Term::Launch => (owners.iter().flatten().count() - of_graphs, CHUNKS - of_graphs),
            Term::Graph => (of_graphs, CHUNKS / 2),
        };
        let upper_half = |offset: usize| (self.address + offset as u64) >> 32;
        let is_free = |&first: &usize| {
            owners[first..first + count].iter().all(Option::is_none)
                && upper_half(first * CHUNK_BYTES) == upper_half((first + count) * CHUNK_BYTES - 1)
        };
        let first = (0..=CHUNKS.checked_sub(count)?).find(is_free).filter(|_| used + count <= limit)?;
        let numbers = first..first + count;
        owners[numbers.clone()].fill(Some(term));
        Some(Cursor {
            rest: numbers.start * CHUNK_BYTES..numbers.end * CHUNK_BYTES,
            chunks: Arc::new(Chunks { numbers, owners: self.owners.clone() }),
            generosity: [CHUNK_BYTES, CHUNK_BYTES / 4, CHUNK_BYTES / 16, 0][used * 4 / limit],
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn extent(loan: &Loan) -> Range<u64> {
        let Destination { address, sets, stride } = loan.destination;
        address..address + u64::from(sets * stride)
    }

    #[test]
    fn loans_never_overlap_and_shrink_before_the_pool_is_full() {
        let pool = Pool::new(0);
        let loans: Vec<Loan> =
            std::iter::from_fn(|| pool.lend(Size { warps: 1 << 20, ..Size::of_slots(100) }, Term::Launch))
                .collect();
        let mut extents: Vec<_> = loans.iter().map(extent).collect();
        extents.sort_by_key(|extent| extent.start);
        assert!(extents.windows(2).all(|pair| pair[0].end <= pair[1].start));
        assert!(extents.last().unwrap().end <= POOL_BYTES as u64);
        assert_eq!((loans[0].destination.sets, loans.last().unwrap().destination.sets), (256, 1));
        assert!(loans.len() > POOL_BYTES / 4 / 800);

        drop(loans);
        assert_eq!(extent(&pool.lend(Size::of_slots(100_000), Term::Launch).unwrap()), 0..800_000);
    }

    #[test]
    fn buffers_are_aligned_and_no_loan_crosses_into_another_upper_half() {
        let pool = Pool::new((1 << 32) - CHUNK_BYTES as u64);
        let lend =
            |slots, buffer_cells| pool.lend(Size { slots, buffer_cells, warps: 1 }, Term::Launch).unwrap();
        let (odd, small, large) = (lend(1, 0), lend(3, 1), lend(0, CHUNK_BYTES / SLOT_BYTES));
        assert_eq!(small.buffer_address, odd.destination.address + 16 + 32);
        assert_eq!(extent(&small).end, small.buffer_address);
        drop((odd, small));
        assert_eq!((large.destination.address, large.buffer_address), (1 << 32, (1 << 32) + 16));
    }

    #[test]
    fn graphs_leave_half_for_launches() {
        let pool = Pool::new(0);
        let take_all = |term| {
            std::iter::from_fn(|| pool.lend(Size::of_slots(CHUNK_BYTES / SLOT_BYTES), term))
                .collect::<Vec<_>>()
        };
        let (graphs, launches) = (take_all(Term::Graph), take_all(Term::Launch));
        assert_eq!((graphs.len(), launches.len()), (CHUNKS / 2, CHUNKS / 2));
    }
}
