//! Sums a process's kernels for each nest of NVTX ranges.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::totals::{KernelTotals, ProcessTotals, Sums};
use crate::{Error, Table};

#[derive(Default, Serialize)]
pub struct RangeTotals<'a> {
    /// The outermost first. Empty for the launches that are in no range.
    pub ranges: &'a [String],
    /// Without the tables about places in a kernel, whose rows mean nothing in another.
    #[serde(flatten)]
    pub sums: Sums,
    /// The busiest first.
    pub kernels: Vec<&'a KernelTotals>,
}

pub fn is_about_places(table: &Table) -> bool {
    table.keys.iter().any(|key| key == "offset")
}

/// The busiest first. `process` was read by range.
pub fn of<'a>(process: &'a ProcessTotals) -> Result<Vec<RangeTotals<'a>>, Error> {
    let mut all = BTreeMap::<&[String], RangeTotals>::new();
    for kernel in &process.kernels {
        let (ranges, sums) = (&kernel.ranges, &kernel.sums);
        let range = all.entry(ranges).or_insert_with(|| RangeTotals { ranges, ..RangeTotals::default() });
        let tables = sums.all_tables().filter(|table| !is_about_places(table));
        range.sums.add(sums.launches, sums.instructions, tables)?;
        range.kernels.push(kernel);
    }
    let mut all = Vec::from_iter(all.into_values());
    all.sort_by_key(|range| Reverse(range.sums.instructions));
    Ok(all)
}
