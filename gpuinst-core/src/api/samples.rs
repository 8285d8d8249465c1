//! Where the hardware found a launch's warps, and why they were not executing.

use std::str::FromStr;

use anyhow::Context;

use super::function::Code;
use crate::{Error, Init, Instruction, Result};

/// The cycles between two samples of one multiprocessor: a power of two from 32 to 2³¹.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SamplePeriod(u32);

impl SamplePeriod {
    /// Fails for a number that the hardware does not offer.
    pub fn new(cycles: u32) -> Result<Self> {
        Some(Self(cycles)).filter(|_| cycles.is_power_of_two() && cycles >= 32).context(Self::RULE)
    }

    const RULE: &str = "it must be a power of two from 32 to 2147483648";

    /// The number of cycles.
    pub fn cycles(self) -> u32 {
        self.0
    }
}

impl FromStr for SamplePeriod {
    type Err = Error;

    fn from_str(cycles: &str) -> Result<Self> {
        Self::new(cycles.parse().ok().context(Self::RULE)?)
    }
}

impl Init {
    /// Has the hardware sample each selected launch, which then runs unchanged and by itself:
    /// `instrument_function` is not called. [`Finished::samples`](crate::Finished::samples) has the result.
    /// Only the native engine can do this.
    pub fn sample_pcs(&mut self, period: SamplePeriod) {
        self.requests.sampling = Some(period);
    }
}

/// How often warps were found in one state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stall {
    /// The hardware's name for it, such as `long_scoreboard`. A warp that was executing is `selected`.
    pub reason: &'static str,
    /// The samples.
    pub samples: u64,
    /// Those of them in which the warp's scheduler had no other warp to execute either.
    pub not_issued: u64,
}

/// The samples of one launch, with the id of each instruction.
#[derive(Debug, Default)]
pub(crate) struct Sampled {
    pub stalls: Vec<(usize, Stall)>,
    pub dropped: u64,
    pub elsewhere: u64,
    pub launches: u64,
}

/// What the hardware has sampled during one launch.
#[derive(Clone, Copy, Debug)]
pub struct Samples<'a> {
    pub(crate) code: &'a Code,
    pub(crate) sampled: &'a Sampled,
}

impl<'a> Samples<'a> {
    /// The states in which warps were found whose next instruction was this one, the most frequent first.
    pub fn of(&self, instruction: &Instruction) -> impl Iterator<Item = Stall> + use<'a> {
        let (stalls, id, is_ours) = (&self.sampled.stalls, instruction.id(), self.code.holds(instruction));
        let rest = &stalls[stalls.partition_point(|stall| stall.0 < id)..];
        rest.iter().take_while(move |stall| is_ours && stall.0 == id).map(|stall| stall.1)
    }

    /// The samples of all instructions.
    pub fn total(&self) -> u64 {
        self.sampled.stalls.iter().map(|stall| stall.1.samples).sum()
    }

    /// The samples that the hardware could not pass on. A longer period avoids them. Those of a graph's
    /// replay are all with its first result.
    pub fn dropped(&self) -> u64 {
        self.sampled.dropped
    }

    /// The samples in other code: the driver's, such as `printf`, or the nodes of its graph that were not
    /// selected. Those of a graph's replay are all with its first result.
    pub fn elsewhere(&self) -> u64 {
        self.sampled.elsewhere
    }

    /// How many launches they are of. The hardware cannot tell apart the nodes of a graph that have the
    /// same kernel, so they have one result together.
    pub fn launches(&self) -> u64 {
        self.sampled.launches
    }
}
