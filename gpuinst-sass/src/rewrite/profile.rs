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

fn add(sums: &mut Vec<u64>, values: impl IntoIterator<Item = (usize, u64)>, times: u64) {
    for (index, value) in values {
        sums.resize(sums.len().max(index + 1), 0);
        sums[index] = sums[index].saturating_add(value.saturating_mul(times));
    }
}

impl Profile {
    /// Adds a launch of `warps`, whose counters reached `values`, this many `times`.
    pub fn add(&mut self, warps: u64, values: &[u64], times: u64) {
        self.warps = self.warps.saturating_add(warps.saturating_mul(times));
        add(&mut self.values, values.iter().copied().enumerate(), times);
    }

    /// Notes that `diverged` of the `executions` of a block were by a part of a warp.
    pub(crate) fn add_divergence(&mut self, block: usize, [diverged, executions]: [u64; 2], times: u64) {
        add(&mut self.observed, [(block, executions)], times);
        add(&mut self.diverged, [(block, diverged)], times);
    }

    /// Adds the launches of `other`, this many `times`.
    pub fn merge(&mut self, other: &Self, times: u64) {
        self.add(other.warps, &other.values, times);
        add(&mut self.observed, other.observed.iter().copied().enumerate(), times);
        add(&mut self.diverged, other.diverged.iter().copied().enumerate(), times);
    }

    /// The warps in the grids of its launches.
    pub fn warps(&self) -> u64 {
        self.warps
    }

    /// How many of a block's executions were by diverged warps, if that has been measured.
    pub(crate) fn diverged(&self, block: usize) -> Option<u64> {
        let all = u128::from(*self.observed.get(block)?);
        let part = all.min(self.diverged[block].into());
        Some((u128::from(self.values[block]) * part).checked_div(all)? as u64)
    }
}
