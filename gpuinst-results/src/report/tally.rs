//! What a ranked table needs of a process, beyond the sums for each of its kernels.

use std::collections::BTreeMap;

use serde::Serialize;

use super::busy::Busy;
use super::measure::Figures;
use super::nests::Nest;
use super::ordered::Map;
use crate::{Error, Text};

#[derive(Default)]
pub struct Tally {
    /// Of everything in the selected ranges, even of the kernels that were not chosen by name.
    pub whole: Figures,
    /// The copies and memsets, by their kind.
    pub transfers: Map<Text, Figures>,
    /// For a report by operator or by line. Each is a nest of its one name, and the root has all the rest.
    pub groups: Map<Nest, Figures>,
    /// From the first start on any of its GPUs to the last end. Of several ranks it is the longest.
    pub wall_ns: u64,
    /// Empty unless the results are timed.
    pub gpus: Vec<Gpu>,
}

/// One process's use of one GPU.
#[derive(Serialize)]
pub struct Gpu {
    process: String,
    device: u32,
    pub busy_ns: u64,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_upper_bound: bool,
}

impl Tally {
    /// `devices` has the intervals of `process` for each ordinal.
    pub fn set_times(&mut self, process: &str, devices: &BTreeMap<u32, Busy>) {
        let ends = || devices.values().flat_map(Busy::span);
        self.wall_ns = ends().max().unwrap_or(0) - ends().min().unwrap_or(0);
        self.gpus = Vec::from_iter(devices.iter().map(|(&device, busy)| Gpu {
            process: process.into(),
            device,
            busy_ns: busy.nanoseconds(),
            is_upper_bound: busy.is_upper_bound(),
        }));
    }

    /// The mean of the GPUs, if the results are timed.
    pub fn busy_ns(&self) -> Option<u64> {
        let sum: u128 = self.gpus.iter().map(|gpu| u128::from(gpu.busy_ns)).sum();
        sum.checked_div(self.gpus.len() as u128).map(|mean| mean as u64)
    }

    /// Adds another rank.
    pub fn add(&mut self, other: Self) -> Result<(), Error> {
        self.wall_ns = self.wall_ns.max(other.wall_ns);
        self.gpus.extend(other.gpus);
        other
            .transfers
            .into_iter()
            .try_for_each(|(kind, it)| self.transfers.entry(kind).or_default().add(&it))?;
        other.groups.into_iter().try_for_each(|(nest, it)| self.groups.entry(nest).or_default().add(&it))?;
        self.whole.add(&other.whole)
    }
}
