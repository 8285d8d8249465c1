//! Reads what the probes of one launch have left, as nan_marks.cuh lays it out.

use gpuinst_core::bytemuck;

use crate::classes::Classes;
use crate::probes::{Sample, Summary};

const SEEN_SHIFT: u8 = 3;
const NAN_FROM_FINITE: u8 = 64;
const LOWEST: u8 = 128;
const GAPS_SHIFT: u32 = 16;

/// A bit for each gap that the launch has met. `buffer` ends with the summary.
pub fn gaps(buffer: &[Summary]) -> u32 {
    buffer.last().map_or(0, |summary| summary.staged >> GAPS_SHIFT)
}

/// What happened at one watch.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mark(pub u8);

impl Mark {
    pub fn made(self) -> Classes {
        Classes::from_bits(self.0)
    }

    /// The classes that were seen there, whether or not they were made there.
    pub fn seen(self) -> Classes {
        Classes::from_bits(self.0 >> SEEN_SHIFT) | self.made()
    }

    pub fn made_nan_from_finite(self) -> bool {
        self.0 & NAN_FROM_FINITE != 0
    }

    pub fn saw_mask(self) -> bool {
        self.0 & LOWEST != 0
    }
}

#[derive(Default)]
pub struct Marks {
    /// By the number of a watch.
    pub each: Vec<Mark>,
    pub samples: Vec<Sample>,
    /// The classes that went to global memory, and the lowest and highest of some addresses there.
    pub written: Classes,
    pub addresses: [u64; 2],
}

impl Marks {
    /// `buffer` ends with the summary. The rest is read only if something was written out.
    pub fn new(buffer: &[Summary], samples: impl FnOnce() -> Vec<Sample>) -> Self {
        let Some((summary, marks)) = buffer.split_last().filter(|it| it.0.written != 0) else {
            return Self::default();
        };
        Self {
            each: bytemuck::cast_slice::<_, u8>(marks).iter().rev().copied().map(Mark).collect(),
            samples: samples(),
            written: Classes::from_bits(summary.written as u8),
            addresses: [!summary.lowest, summary.highest],
        }
    }

    pub fn of(&self, watch: usize) -> Mark {
        self.each.get(watch).copied().unwrap_or_default()
    }

    pub fn sample(&self, watch: usize, is_nan: bool) -> Option<Sample> {
        self.samples.iter().find(|sample| sample.key as usize == 2 * watch + usize::from(is_nan) + 1).copied()
    }
}
