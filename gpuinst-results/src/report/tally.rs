//! What a ranked table needs of a process, beyond the sums for each of its kernels.

use serde::Serialize;

use super::busy::Intervals;
use super::measure::Figures;
use super::nests::Nest;
use super::ordered::Map;
use super::rating::Rating;
use crate::{Device, Error, Text};

#[derive(Default)]
pub struct Tally {
    /// Of everything in the selected ranges, even of the kernels that were not chosen by name.
    pub whole: Figures,
    pub rating: Rating,
    /// The copies and memsets, by their kind.
    pub transfers: Map<Text, Group>,
    /// For a report by operator or by line. Each is a nest of its one name, and the root has all the rest.
    pub groups: Map<Nest, Group>,
    /// From the first start on any of its GPUs to the last end, without `paused_ns`. Of several ranks it is the longest.
    pub wall_ns: u64,
    /// How long its GPUs were idle while launches were counted.
    pub paused_ns: u64,
    /// Empty unless the results are timed.
    pub gpus: Vec<Gpu>,
}

/// The sums of a row that is no kernel.
#[derive(Default)]
pub struct Group {
    pub figures: Figures,
    pub rating: Rating,
}

impl Group {
    pub fn add(&mut self, figures: &Figures, rating: &Rating) -> Result<(), Error> {
        self.rating.add(rating);
        self.figures.add(figures)
    }
}

/// One process's use of one GPU.
#[derive(Serialize)]
pub struct Gpu {
    process: String,
    device: u32,
    pub busy_ns: u64,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_upper_bound: bool,
    /// Without the pauses for counting, it might have been busy for more of the wall time.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_lower_bound: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attributes: Option<Device>,
}

impl Tally {
    pub fn set_times<'a>(
        &mut self,
        process: &str,
        intervals: &Intervals,
        devices: impl Iterator<Item = &'a Device>,
    ) {
        let devices = Map::from_iter(devices.map(|device| (device.ordinal, device)));
        (self.wall_ns, self.paused_ns) = (intervals.wall_ns(), intervals.paused_ns());
        self.gpus = Vec::from_iter(intervals.devices.iter().map(|(&device, busy)| Gpu {
            process: process.into(),
            device,
            busy_ns: busy.nanoseconds(),
            is_upper_bound: busy.is_upper_bound(),
            is_lower_bound: intervals.is_lower_bound(busy),
            attributes: devices.get(&device).copied().cloned(),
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
        self.paused_ns = self.paused_ns.max(other.paused_ns);
        self.rating.add(&other.rating);
        self.gpus.extend(other.gpus);
        other.transfers.into_iter().try_for_each(|(kind, it)| {
            self.transfers.entry(kind).or_default().add(&it.figures, &it.rating)
        })?;
        other
            .groups
            .into_iter()
            .try_for_each(|(nest, it)| self.groups.entry(nest).or_default().add(&it.figures, &it.rating))?;
        self.whole.add(&other.whole)
    }
}
