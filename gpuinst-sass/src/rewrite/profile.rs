//! What a kernel's counters reached in earlier launches. It decides what counting costs, and never what the counts are.

/// The weighted sums of a kernel's counters over some launches.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    warps: u64,
    pub(crate) values: Vec<u64>,
    /// For each block, from the launches in which it was on the converged path: all its executions, and those by
    /// diverged warps.
    observed: Vec<u64>,
    diverged: Vec<u64>,
}

/// Adds `values` to the sums from the index `first` on.
fn add(sums: &mut Vec<u64>, first: usize, values: &[u64], times: u64) {
    sums.resize(sums.len().max(first + values.len()), 0);
    for (sum, value) in sums[first..].iter_mut().zip(values) {
        *sum = sum.saturating_add(value.saturating_mul(times));
    }
}

impl Profile {
    /// Adds a launch of `warps`, whose counters reached `values`, this many `times`.
    pub fn add(&mut self, warps: u64, values: &[u64], times: u64) {
        self.warps = self.warps.saturating_add(warps.saturating_mul(times));
        add(&mut self.values, 0, values, times);
    }

    /// Notes that `diverged` of the `executions` of a block were by a part of a warp.
    pub(crate) fn add_divergence(&mut self, block: usize, [diverged, executions]: [u64; 2], times: u64) {
        add(&mut self.observed, block, &[executions], times);
        add(&mut self.diverged, block, &[diverged], times);
    }

    /// Adds the launches of `other`, this many `times`.
    pub fn merge(&mut self, other: &Self, times: u64) {
        self.add(other.warps, &other.values, times);
        add(&mut self.observed, 0, &other.observed, times);
        add(&mut self.diverged, 0, &other.diverged, times);
    }

    /// The warps in the grids of its launches.
    pub fn warps(&self) -> u64 {
        self.warps
    }

    /// The updates in a warp of all counters but so many of the busiest.
    pub fn updates_beyond(&self, busiest: usize) -> f64 {
        let mut values = self.values.clone();
        values.sort_unstable();
        values.iter().rev().skip(busiest).map(|&value| value as f64).sum::<f64>() / self.warps as f64
    }

    /// How many of a block's executions were by diverged warps, if that has been measured.
    pub(crate) fn diverged(&self, block: usize) -> Option<u64> {
        let all = u128::from(*self.observed.get(block)?);
        let part = all.min(self.diverged[block].into());
        Some((u128::from(self.values[block]) * part).checked_div(all)? as u64)
    }
}
