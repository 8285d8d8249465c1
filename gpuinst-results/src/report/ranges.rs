//! Puts a process's sums for each nest of NVTX ranges in order. Only one nest's are added up at a time.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::sums::Sums;
use super::totals::{KernelTotals, ProcessTotals, Shared};
use crate::{Error, Table};

pub struct RangeTotals<'a> {
    /// The outermost first. Empty for the launches that are in no range.
    pub ranges: Vec<&'a str>,
    /// Without per-instruction and per-block tables, which cannot be summed across kernels.
    pub sums: Sums,
    /// Each with its sums in this nest, the busiest first.
    pub kernels: Vec<(&'a KernelTotals, &'a Sums)>,
}

pub fn is_by_offset(table: &Table) -> bool {
    table.keys.iter().any(|key| key == "offset")
}

/// The entries of a process that was read by range.
pub struct Ranges<'a> {
    process: &'a ProcessTotals<'a>,
    shared: &'a Shared,
    /// The position of each nest when they are sorted by name.
    positions: &'a [u32],
    kernels: FxHashMap<u32, &'a KernelTotals>,
}

/// An index into a process's `in_ranges`.
type Entry = u32;

impl<'a> Ranges<'a> {
    pub fn new(process: &'a ProcessTotals, shared: &'a Shared, positions: &'a [u32]) -> Self {
        Self { process, shared, positions, kernels: process.kernels.iter().map(|it| (it.id, it)).collect() }
    }

    /// The position of its nest, its kernel's id, and its work.
    fn key(&self, entry: Entry) -> (u32, u32, Reverse<Option<u64>>) {
        let ((nest, kernel), sums) =
            self.process.in_ranges.get_index(entry as usize).expect("it is an entry");
        (self.positions[nest.index()], *kernel, Reverse(sums.work()))
    }

    fn sorted<Key: Ord>(&self, key: impl Fn((u32, u32, Reverse<Option<u64>>)) -> Key) -> Vec<Entry> {
        let mut entries = Vec::from_iter(0..self.process.in_ranges.len() as Entry);
        entries.sort_unstable_by_key(|&entry| key(self.key(entry)));
        entries
    }

    fn ranges(&self, entry: Entry) -> Vec<&'a str> {
        self.shared.nests.ranges(self.process.in_ranges.keys()[entry as usize].0)
    }

    fn kernel(&self, entry: Entry) -> (&'a KernelTotals, &'a Sums) {
        (self.kernels[&self.key(entry).1], &self.process.in_ranges[entry as usize])
    }

    /// Each kernel in each nest, the busiest first.
    pub fn each_kernel(&self) -> impl Iterator<Item = (Vec<&'a str>, (&'a KernelTotals, &'a Sums))> {
        let entries = self.sorted(|(nest, kernel, work)| (work, kernel, nest));
        entries.into_iter().map(|entry| (self.ranges(entry), self.kernel(entry)))
    }

    /// Each nest, the busiest first.
    pub fn each_nest(&self, mut visit: impl FnMut(&RangeTotals) -> Result<(), Error>) -> Result<(), Error> {
        let entries = self.sorted(|(nest, kernel, work)| (nest, work, kernel));
        let nests = |start: usize| entries[start..].chunk_by(|&a, &b| self.key(a).0 == self.key(b).0);
        let (mut order, mut start) = (Vec::new(), 0);
        for nest in nests(0) {
            let counts = nest.iter().filter_map(|&entry| self.key(entry).2.0);
            order.push((Reverse(counts.reduce(u64::saturating_add)), start));
            start += nest.len();
        }
        order.sort_unstable();
        for nest in order.into_iter().filter_map(|(_, start)| nests(start).next()) {
            let kernels = Vec::from_iter(nest.iter().map(|&entry| self.kernel(entry)));
            let mut sums = Sums::default();
            for (_, of_kernel) in &kernels {
                sums.add(&of_kernel.only(&self.shared.dictionary, |table| !is_by_offset(table)))?;
            }
            visit(&RangeTotals { ranges: self.ranges(nest[0]), sums, kernels })?;
        }
        Ok(())
    }
}
