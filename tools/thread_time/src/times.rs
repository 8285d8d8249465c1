//! The statistics of one launch's run times.

/// Sixteen for each power of two from 16 on. The first and the last take all that lies beyond them.
pub const BINS: usize = 512;
pub const PERCENTILES: [(&str, u64); 3] = [("p50", 50), ("p90", 90), ("p99", 99)];
const SLOWEST: usize = 5;
/// This many bins make one bar of the printed histogram.
const BINS_PER_BAR: usize = 8;

/// A thread, warp or block, by its index in the grid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    pub cycles: u64,
    pub id: u64,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Times {
    pub count: u64,
    pub sum: u64,
    pub fastest: u64,
    /// The cycles at each of `PERCENTILES`.
    pub percentiles: [u64; PERCENTILES.len()],
    /// The slowest first.
    pub slowest: Vec<Run>,
    /// The least cycles of each bar, with its count, from the first that has any to the last.
    pub bars: Vec<(u64, u64)>,
}

impl Times {
    /// Exact statistics.
    pub fn of_all(mut runs: Vec<Run>) -> Self {
        runs.sort_unstable_by_key(order);
        let Some(fastest) = runs.last().map(|run| run.cycles) else { return Self::default() };
        let (count, mut bars, mut sum) = (runs.len() as u64, [0; BINS / BINS_PER_BAR], 0_u64);
        for run in &runs {
            bars[bin_of(run.cycles) / BINS_PER_BAR] += 1;
            sum = sum.saturating_add(run.cycles);
        }
        let percentiles =
            PERCENTILES.map(|(_, percent)| runs[(count - rank(percent, count)) as usize].cycles);
        runs.truncate(SLOWEST);
        Self { count, sum, fastest, percentiles, slowest: runs, bars: trimmed(&bars) }
    }

    /// A percentile is the middle of its bin. `slowest` has the slowest of each class.
    pub fn of_bins(bins: &[u64; BINS], sum: u64, fastest: u64, mut slowest: Vec<Run>) -> Self {
        if slowest.len() > SLOWEST {
            slowest.select_nth_unstable_by_key(SLOWEST, order);
            slowest.truncate(SLOWEST);
        }
        slowest.sort_unstable_by_key(order);
        let Some(most) = slowest.first().map(|run| run.cycles) else { return Self::default() };
        let count = bins.iter().sum();
        let percentiles = PERCENTILES.map(|(_, percent)| {
            let (rank, mut seen) = (rank(percent, count), 0);
            let reaches = |more: &u64| {
                seen += more;
                seen >= rank
            };
            let bin = bins.iter().position(reaches).unwrap_or(0);
            let end = if bin + 1 < BINS { least(bin + 1) - 1 } else { most };
            least(bin).max(fastest).midpoint(end.min(most))
        });
        let bars: Vec<u64> = bins.chunks(BINS_PER_BAR).map(|bins| bins.iter().sum()).collect();
        Self { count, sum, fastest, percentiles, slowest, bars: trimmed(&bars) }
    }
}

/// The slowest first, and then by id. One number sorts faster than a pair, since it takes no branches.
fn order(run: &Run) -> u128 {
    u128::from(!run.cycles) << 64 | u128::from(run.id)
}

/// The place of a percentile among `count` rising times, from 1.
fn rank(percent: u64, count: u64) -> u64 {
    (u128::from(percent) * u128::from(count)).div_ceil(100) as u64
}

pub fn bin_of(cycles: u64) -> usize {
    let (cycles, shift) = (cycles.max(16), cycles.max(16).ilog2() - 4);
    (16 * shift as usize + (cycles >> shift) as usize - 16).min(BINS - 1)
}

fn least(bin: usize) -> u64 {
    if bin == 0 { 0 } else { (16 + bin as u64 % 16) << (bin / 16) }
}

fn trimmed(bars: &[u64]) -> Vec<(u64, u64)> {
    let start = bars.iter().position(|&count| count > 0).unwrap_or(0);
    let end = bars.iter().rposition(|&count| count > 0).map_or(0, |last| last + 1);
    (start..end).map(|bar| (least(bar * BINS_PER_BAR), bars[bar])).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn runs(times: impl IntoIterator<Item = u64>) -> Vec<Run> {
        (0..).zip(times).map(|(id, cycles)| Run { cycles, id }).collect()
    }

    #[test]
    fn every_run_gives_exact_statistics() {
        let times = Times::of_all(runs((1..=200).map(|n| 10 * (n * 7 % 201))));
        assert_eq!((times.count, times.sum, times.fastest), (200, 201_000, 10));
        assert_eq!(times.percentiles, [1000, 1800, 1980]);
        // 7 x 86 leaves 200, and 7 x 172 leaves 199.
        assert_eq!(times.slowest[..2], [Run { cycles: 2000, id: 85 }, Run { cycles: 1990, id: 171 }]);
        assert_eq!(times.bars[..3], [(0, 2), (24, 1), (32, 1)]);
        assert_eq!(times.bars[times.bars.len() - 2..], [(1024, 51), (1536, 47)]);
        assert_eq!(Times::of_all(Vec::new()), Times::default());
    }

    #[test]
    fn percentiles_from_bins_are_within_a_thirty_second() {
        for (start, step) in [(16, 1), (900, 3), (1024, 0), (1087, 0), (5000, 7919), (1 << 34, 1 << 20)] {
            let all = runs((0..1000).map(|n| start + n * step));
            let mut bins = [0; BINS];
            all.iter().for_each(|run| bins[bin_of(run.cycles)] += 1);
            let times = Times::of_bins(&bins, 0, start, all);
            for (seen, index) in times.percentiles.into_iter().zip([499, 899, 989]) {
                let exact = start + index * step;
                assert!(seen.abs_diff(exact) <= if step == 0 { 0 } else { exact / 32 }, "{seen} for {exact}");
            }
            assert_eq!((times.slowest.len(), times.slowest[0].cycles), (5, start + 999 * step));
        }
    }
}
