//! The free ranges of the counter pool, or of a table.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// Neighbours are joined, but never across the start of a segment or a multiple of 4 GiB. So all the addresses
/// of a range have the same upper half, and code need not carry into it.
#[derive(Debug, Default)]
pub struct FreeList {
    /// The end of each range, by its start.
    ends: BTreeMap<u64, u64>,
    /// The length and the start of each.
    by_length: BTreeSet<(u64, u64)>,
    segments: BTreeMap<u64, u64>,
    bytes: u64,
}

const UPPER_HALF: u64 = 1 << 32;

/// A segment, cut where its upper half changes.
fn halves(segment: &Range<u64>) -> [Range<u64>; 2] {
    let cut = (segment.start + 1).next_multiple_of(UPPER_HALF).min(segment.end);
    [segment.start..cut, cut..segment.end]
}

impl FreeList {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn add_segment(&mut self, segment: Range<u64>) {
        self.segments.insert(segment.start, segment.end);
        halves(&segment).into_iter().for_each(|half| self.give(half));
    }

    /// The starts of the segments that are wholly free. One segment is never among them.
    pub fn idle_segments(&self) -> Vec<u64> {
        let is_free = |half: Range<u64>| half.is_empty() || self.ends.get(&half.start) == Some(&half.end);
        let idle =
            self.segments.iter().filter(|&(&start, &end)| halves(&(start..end)).into_iter().all(is_free));
        idle.map(|segment| *segment.0).take(self.segments.len().saturating_sub(1)).collect()
    }

    /// For one of [`idle_segments`](Self::idle_segments).
    pub fn remove_segment(&mut self, start: u64) {
        let segment = start..self.segments.remove(&start).unwrap_or(start);
        halves(&segment).into_iter().filter(|half| !half.is_empty()).for_each(|half| self.remove(half));
    }

    /// Cuts from the shortest range that is sure to have room.
    pub fn take(&mut self, bytes: u64, alignment: u64) -> Option<Range<u64>> {
        let fits =
            |&&(length, start): &&(u64, u64)| start.next_multiple_of(alignment) + bytes <= start + length;
        let shortest = self.by_length.range((bytes, 0)..).next().filter(fits);
        let &(length, start) = shortest.or_else(|| self.by_length.range((bytes + alignment, 0)..).next())?;
        let taken = start.next_multiple_of(alignment)..start.next_multiple_of(alignment) + bytes;
        self.remove(start..start + length);
        self.insert(start..taken.start);
        self.insert(taken.end..start + length);
        Some(taken)
    }

    pub fn give(&mut self, mut range: Range<u64>) {
        if range.is_empty() {
            return;
        }
        let joins = |at: u64| !at.is_multiple_of(UPPER_HALF) && !self.segments.contains_key(&at);
        let before = self.ends.range(..range.start).next_back().map(|(&start, &end)| start..end);
        let before = before.filter(|it| it.end == range.start && joins(range.start));
        let after = self.ends.get(&range.end).filter(|_| joins(range.end)).map(|&end| range.end..end);
        for neighbour in before.into_iter().chain(after) {
            range = range.start.min(neighbour.start)..range.end.max(neighbour.end);
            self.remove(neighbour);
        }
        self.insert(range);
    }

    fn insert(&mut self, Range { start, end }: Range<u64>) {
        if start < end {
            self.ends.insert(start, end);
            self.by_length.insert((end - start, start));
            self.bytes += end - start;
        }
    }

    fn remove(&mut self, Range { start, end }: Range<u64>) {
        self.ends.remove(&start);
        self.by_length.remove(&(end - start, start));
        self.bytes -= end - start;
    }
}
