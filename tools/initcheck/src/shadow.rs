//! The shadow of one context's global memory: a bit for each byte.
//!
//! Each page of 2 MiB in which the program has memory gets a chunk. An entry of the table of pages has the chunk's address
//! in its upper half and a tag in its lower. A page without a chunk counts as written, and so do the bytes of a chunk that
//! no allocation has had.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::Range;

use gpuinst_core::{AllocationEvent, ContextBuffer, Result};

// As in initcheck.cu.
const PAGE_BITS: u32 = 21;
pub const PAGES: usize = 1 << 20;
const CHUNK_BYTES: usize = 1 << (PAGE_BITS - 3);
/// Memory is taken from the driver in slabs of this size, at which their addresses are multiples of a chunk's.
const SLAB_BYTES: usize = 16 << 20;

/// The index of a slab, and an offset in that.
type Chunk = (usize, usize);

#[derive(Default)]
pub struct Shadow {
    most_slabs: usize,
    slabs: Vec<ContextBuffer<u8>>,
    free: BTreeSet<Chunk>,
    /// By number, each with how many allocations are in it.
    pages: BTreeMap<u64, (Chunk, usize)>,
    /// The entries of the table that are in use.
    entries: HashSet<usize>,
    /// The numbers of the allocations that have all their pages.
    covered: HashSet<u64>,
}

fn pages_of(range: &Range<u64>) -> Range<u64> {
    range.start >> PAGE_BITS..range.end.div_ceil(1 << PAGE_BITS)
}

impl Shadow {
    pub fn new(most_bytes: usize) -> Self {
        Self { most_slabs: most_bytes / SLAB_BYTES, ..Self::default() }
    }

    /// Gives false if there is no room.
    fn reserve(&mut self, event: &AllocationEvent, chunks: usize) -> bool {
        let slabs = chunks.saturating_sub(self.free.len()).div_ceil(SLAB_BYTES / CHUNK_BYTES);
        let add = |own: &mut Self| {
            let (slab, index) = (ContextBuffer::default(), own.slabs.len());
            event.context.alloc(&slab, SLAB_BYTES).ok()?;
            event.context.address(&slab).ok().filter(|address| address.is_multiple_of(CHUNK_BYTES as u64))?;
            own.free.extend((0..SLAB_BYTES).step_by(CHUNK_BYTES).map(|offset| (index, offset)));
            own.slabs.push(slab);
            Some(())
        };
        self.slabs.len() + slabs <= self.most_slabs && (0..slabs).all(|_| add(self).is_some())
    }

    /// Gives each page of a new allocation a chunk. If there is no room for that, it gives none and false.
    pub fn cover(&mut self, event: &AllocationEvent, table: &ContextBuffer<u64>) -> Result<bool> {
        let range = event.allocation.range();
        let new = Vec::from_iter(pages_of(&range).filter(|page| !self.pages.contains_key(page)));
        if new.iter().any(|&page| self.entries.contains(&(page as usize % PAGES)))
            || !self.reserve(event, new.len())
        {
            return self.mark(event, range, true).map(|()| false);
        }
        let mut entries = Vec::new();
        for (page, chunk) in new.iter().zip(std::iter::from_fn(|| self.free.pop_first())) {
            let address = event.context.address(&self.slabs[chunk.0])? + chunk.1 as u64;
            self.pages.insert(*page, (chunk, 0));
            self.entries.insert(*page as usize % PAGES);
            entries.push((
                *page as usize % PAGES,
                (address / CHUNK_BYTES as u64) << 32 | (page / PAGES as u64 + 1),
            ));
        }
        // The rest of these are all the allocation's own.
        for page in [new.first(), new.last().filter(|_| new.len() > 1)].into_iter().flatten() {
            self.mark(event, page << PAGE_BITS..(page + 1) << PAGE_BITS, true)?;
        }
        self.pages.range_mut(pages_of(&range)).for_each(|(_, page)| page.1 += 1);
        self.covered.insert(event.allocation.number);
        write_runs(event, table, &entries).map(|()| true)
    }

    /// Memory that was freed in stream order keeps its chunks, since its kernels may still run.
    pub fn uncover(&mut self, event: &AllocationEvent, table: &ContextBuffer<u64>) -> Result<()> {
        let (range, is_over) = (event.allocation.range(), !event.is_in_stream_order());
        if !self.covered.remove(&event.allocation.number) {
            return Ok(());
        }
        self.pages.range_mut(pages_of(&range)).for_each(|(_, page)| page.1 -= 1);
        let empty = self.pages.range(pages_of(&range)).filter(|it| it.1.1 == 0 && is_over);
        let (pages, chunks): (Vec<u64>, Vec<Chunk>) = empty.map(|(&page, &(chunk, _))| (page, chunk)).unzip();
        self.free.extend(chunks);
        for page in &pages {
            self.pages.remove(page);
            self.entries.remove(&(*page as usize % PAGES));
        }
        write_runs(event, table, &Vec::from_iter(pages.iter().map(|&page| (page as usize % PAGES, 0))))?;
        // Something that we do not follow may get its addresses.
        if is_over { self.mark(event, range, true) } else { Ok(()) }
    }

    /// A byte of the shadow stands for eight. One that the range has only a part of counts as written.
    pub fn mark(&self, event: &AllocationEvent, range: Range<u64>, is_written: bool) -> Result<()> {
        let whole = range.start.next_multiple_of(8)..range.end / 8 * 8;
        if is_written {
            return self.fill(event, range.start / 8 * 8..range.end.next_multiple_of(8), 0xff);
        }
        self.fill(event, whole.clone(), 0)?;
        // The bytes beyond an allocation's end are no concern of ours, and those before it have no other owner.
        let tail = self
            .pages
            .get(&(whole.end >> PAGE_BITS))
            .filter(|_| whole.start <= whole.end && whole.end < range.end);
        tail.map_or(Ok(()), |&((slab, offset), _)| {
            let at = offset + (whole.end % (1 << PAGE_BITS) / 8) as usize;
            event.fill(&self.slabs[slab], at..at + 1, 0xff << (range.end % 8))
        })
    }

    fn fill(&self, event: &AllocationEvent, range: Range<u64>, byte: u8) -> Result<()> {
        let mut runs = self.runs(range).into_iter();
        runs.try_for_each(|(slab, bytes)| event.fill(&self.slabs[slab], bytes, byte))
    }

    /// The bytes of each slab that stand for `range`, whose ends are multiples of 8.
    fn runs(&self, range: Range<u64>) -> Vec<(usize, Range<usize>)> {
        let mut runs: Vec<(usize, Range<usize>)> = Vec::new();
        for (&page, &((slab, offset), _)) in self.pages.range(pages_of(&range)).filter(|_| !range.is_empty())
        {
            let within = |address: u64| {
                (address.saturating_sub(page << PAGE_BITS) / 8).min(CHUNK_BYTES as u64) as usize
            };
            let bytes = offset + within(range.start)..offset + within(range.end);
            match runs.last_mut().filter(|last| last.0 == slab && last.1.end == bytes.start) {
                Some(last) => last.1.end = bytes.end,
                None => runs.push((slab, bytes)),
            }
        }
        runs
    }
}

/// `entries` has indices with their values.
fn write_runs(event: &AllocationEvent, table: &ContextBuffer<u64>, entries: &[(usize, u64)]) -> Result<()> {
    let mut runs = entries.chunk_by(|a, b| a.0 + 1 == b.0);
    runs.try_for_each(|run| event.write(table, run[0].0, &Vec::from_iter(run.iter().map(|entry| entry.1))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunks_that_lie_end_to_end_take_one_fill() {
        let chunks = [(7, (0, 0)), (8, (0, CHUNK_BYTES)), (10, (1, 2 * CHUNK_BYTES))];
        let shadow =
            Shadow { pages: chunks.map(|(page, chunk)| (page, (chunk, 1))).into(), ..Shadow::default() };
        let runs = shadow.runs((7 << PAGE_BITS) + 80..(10 << PAGE_BITS) + 16);
        assert_eq!(runs, [(0, 10..2 * CHUNK_BYTES), (1, 2 * CHUNK_BYTES..2 * CHUNK_BYTES + 2)]);
    }
}
