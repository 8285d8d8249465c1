//! Works out the values of a kernel's counters from the slots of one launch.

use super::converged::Conservation;
use super::profile::Profile;

/// Launches of one kernel differ, so a counter is as predicted up to this many times its mean.
const SURPRISE: f64 = 4.0;

/// How a rewritten kernel's slots are read.
#[derive(Clone, Debug, Default)]
pub struct Readout {
    /// For each counter, the slot that it adds to. Executions on the converged path are not in there.
    pub slots: Vec<u32>,
    pub(super) converged: Option<Conservation>,
    /// The first of the slots that take an atomic for each update, and for each the updates that the profile predicts in a warp.
    pub(super) in_memory: (usize, Vec<f32>),
    /// The share of warps that it predicts to skip all atomics.
    pub(super) idle_share: f32,
    /// Whether registers were given to counters that may turn out to stay at zero.
    pub has_guesses: bool,
}

impl Readout {
    /// For counters that each have all their count in one of these `slots`.
    pub fn of_slots(slots: Vec<u32>) -> Self {
        Self { slots, ..Self::default() }
    }

    /// Whether the counts are derived from the number of warps, which must then be known.
    pub fn needs_warps(&self) -> bool {
        self.converged.is_some()
    }

    /// Fills `values` with those of the counters, after a launch of `warps` has left these `sums` in its slots.
    /// False if no such launch can have left them.
    #[must_use]
    pub fn read(&self, sums: &[u64], warps: u64, values: &mut Vec<u64>) -> bool {
        values.clear();
        values.extend(self.slots.iter().map(|&slot| sums[slot as usize]));
        self.converged.as_ref().is_none_or(|it| it.add_executions(sums, warps, values))
    }

    /// Adds a launch that has been [read](Self::read) to `profile`, this many `times`.
    pub fn add_to(&self, profile: &mut Profile, (sums, warps, values): (&[u64], u64, &[u64]), times: u64) {
        profile.add(warps, values, times);
        for &block in self.converged.iter().flat_map(|it| &it.blocks) {
            profile.add_divergence(block, [sums[self.slots[block] as usize], values[block]], times);
        }
    }

    /// The atomics that launches took for single updates, given the `sums` of their slots.
    pub fn atomics(&self, sums: &[u64]) -> f64 {
        sums.iter().skip(self.in_memory.0).take(self.in_memory.1.len()).map(|&sum| sum as f64).sum()
    }

    /// Those of them on counters that were far busier than predicted for so many `warps`.
    pub fn unexpected_atomics(&self, sums: &[u64], warps: u64) -> f64 {
        let (first, predicted) = &self.in_memory;
        let excess =
            |(&sum, &each): (&u64, &f32)| (sum as f64 - SURPRISE * f64::from(each) * warps as f64).max(0.0);
        sums[*first..].iter().zip(predicted).map(excess).sum()
    }

    /// The share of a launch's warps that should be expected to add to memory. The prediction may be wrong.
    pub fn adding_share(&self) -> f32 {
        (SURPRISE as f32 * (1.0 - self.idle_share)).clamp(1.0 / 16.0, 1.0)
    }
}
