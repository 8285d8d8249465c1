//! Zeroed device memory for counters: one allocation for each context, lent out in chunks.

use std::ops::Range;
use std::sync::Arc;

use gpuinst_sass::Destination;
use parking_lot::Mutex;

use super::collector::MAX_SETS;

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

/// Memory for counters. Whoever holds the last copy must leave it zeroed.
#[derive(Clone, Debug)]
pub struct Loan {
    pub destination: Destination,
    _chunks: Arc<Chunks>,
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

    /// Lends sets of `slots` counters for a launch of `warps` warps, or `None` if the pool is full.
    /// More sets are faster; as the pool fills, loans get fewer.
    pub fn lend(&self, slots: usize, warps: u64, term: Term) -> Option<Loan> {
        let cursor = &mut self.cursors.lock()[term as usize];
        let padded = (slots * SLOT_BYTES).next_multiple_of(LINE_BYTES);
        let affordable = cursor.as_ref().map_or(CHUNK_BYTES, |cursor| cursor.generosity) / padded;
        let sets = 1 << (warps / WARPS_PER_SET).min(affordable as u64).clamp(1, MAX_SETS).ilog2();
        let (stride, alignment) =
            if sets == 1 { (slots * SLOT_BYTES, SLOT_BYTES) } else { (padded, LINE_BYTES) };
        let bytes = sets * stride;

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
        Some(Loan { destination, _chunks: cursor.chunks.clone() })
    }

    fn take(&self, count: usize, term: Term) -> Option<Cursor> {
        let owners = &mut self.owners.lock().0;
        let of_graphs = owners.iter().filter(|&&owner| owner == Some(Term::Graph)).count();
        let (used, limit) = match term {
            Term::Launch => (owners.iter().flatten().count() - of_graphs, CHUNKS - of_graphs),
            Term::Graph => (of_graphs, CHUNKS / 2),
        };
        let first = owners
            .windows(count)
            .position(|run| run.iter().all(Option::is_none))
            .filter(|_| used + count <= limit)?;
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
        let loans: Vec<Loan> = std::iter::from_fn(|| pool.lend(100, 1 << 20, Term::Launch)).collect();
        let mut extents: Vec<_> = loans.iter().map(extent).collect();
        extents.sort_by_key(|extent| extent.start);
        assert!(extents.windows(2).all(|pair| pair[0].end <= pair[1].start));
        assert!(extents.last().unwrap().end <= POOL_BYTES as u64);
        assert_eq!((loans[0].destination.sets, loans.last().unwrap().destination.sets), (256, 1));
        assert!(loans.len() > POOL_BYTES / 4 / 800);

        drop(loans);
        assert_eq!(extent(&pool.lend(100_000, 1, Term::Launch).unwrap()), 0..800_000);
    }

    #[test]
    fn graphs_leave_half_for_launches() {
        let pool = Pool::new(0);
        let take_all =
            |term| std::iter::from_fn(|| pool.lend(CHUNK_BYTES / SLOT_BYTES, 1, term)).collect::<Vec<_>>();
        let (graphs, launches) = (take_all(Term::Graph), take_all(Term::Launch));
        assert_eq!((graphs.len(), launches.len()), (CHUNKS / 2, CHUNKS / 2));
    }
}
