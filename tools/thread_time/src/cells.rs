//! The cells of one launch, which `device-funcs/thread_time.cu` fills: a spare class, the classes,
//! histograms, and then blocks or lengths.
//!
//! A *run* is one timed thread or warp. Runs are grouped into *classes* by their index, and each class keeps its
//! slowest and its fastest run. Atomics on one cache line are serialised, so a larger launch gets more classes and
//! histograms. In the largest, most short warps only add to a count for their length, and try for their class's slowest.

use gpuinst_core::{Timed, bytemuck};

use crate::probes::Class;
use crate::times::{BINS, Run, Times, bin_of};

/// Up to this many threads or warps, each has a class to itself.
const FEW: u64 = 256;
/// From this many warps on, a launch has a count for each length below `LENGTHS`. The probes know it by its numbers of
/// classes and bins.
const LARGE: u64 = 32 << 10;
const LARGE_TALLIES: (usize, usize) = (512, 8 * BINS);
const LENGTHS: usize = 8192;
/// The complement of a block's start, and its end.
type Block = [u64; 2];

#[derive(Clone, Copy, Debug)]
pub struct Layout {
    unit: Timed,
    has_region: bool,
    blocks: u64,
    /// The threads, warps or blocks in a block.
    pub per_block: u64,
    id_bits: u32,
    classes: usize,
    /// The bins of all histograms. Without histograms there is one dummy bin for the probes to add to.
    bins: usize,
}

impl Layout {
    pub fn new(unit: Timed, has_region: bool, grid: [u32; 3], block: [u32; 3]) -> Self {
        let [blocks, threads] = [grid, block]
            .map(|shape| shape.map(u64::from).iter().fold(1, |all: u64, &n| all.saturating_mul(n)));
        let tallied_per_block = if unit == Timed::Thread { threads } else { threads.div_ceil(32) };
        let (tallied, warps) =
            (blocks.saturating_mul(tallied_per_block), blocks.saturating_mul(threads.div_ceil(32)));
        let one_for = |each: u64, least, most| 1 << (warps / each).clamp(least, most).ilog2();
        let (classes, bins) = match tallied {
            ..=FEW => (tallied.next_power_of_two() as usize, 1),
            LARGE..=0x8000_0000 if unit == Timed::Warp && !has_region => LARGE_TALLIES,
            _ => (one_for(32, 64, 1024), BINS * one_for(4096, 1, 16)),
        };
        let per_block = if unit == Timed::Block { 1 } else { tallied_per_block };
        let id_bits = (u64::BITS - tallied.saturating_sub(1).leading_zeros()).clamp(1, 63);
        Self { unit, has_region, blocks, per_block, id_bits, classes, bins }
    }

    /// The probes' `Layout`. Its bit fields just fit the largest numbers of classes and bins.
    pub fn bits(&self) -> u32 {
        self.id_bits
            | (self.unit as u32) << 6
            | u32::from(self.has_region) << 8
            | (self.classes as u32 - 1) << 9
            | (self.bins as u32 - 1) << 19
    }

    fn lengths(&self) -> usize {
        if (self.classes, self.bins) == LARGE_TALLIES { LENGTHS } else { 0 }
    }

    /// The launch's threads, warps or blocks.
    pub fn units(&self) -> u64 {
        self.blocks.saturating_mul(self.per_block)
    }

    /// The length of the buffer, in units of one `Class`.
    pub fn cells(&self) -> usize {
        let blocks = if self.unit == Timed::Block { self.blocks as usize } else { 0 };
        1 + self.classes + cells_for::<u32>(self.bins + self.lengths()) + cells_for::<Block>(blocks)
    }

    /// The cycles and the nanoseconds of the runs that were tallied in full.
    pub fn sums(&self, cells: &[Class]) -> (u64, u64) {
        cells[1..=self.classes].iter().fold((0, 0), |(cycles, nanoseconds): (u64, u64), class| {
            (cycles.saturating_add(class.cycles), nanoseconds.saturating_add(class.nanoseconds))
        })
    }

    pub fn read(&self, cells: &[Class]) -> Times {
        let (classes, rest) = cells[1..].split_at(self.classes);
        let (bins, last) = rest.split_at(cells_for::<u32>(self.bins));
        if self.unit == Timed::Block {
            let run = |(id, &[not_start, end]): (u64, &Block)| {
                Some(Run { cycles: end.checked_sub(!not_start).filter(|_| not_start != 0)?, id })
            };
            return Times::of_all((0..).zip(bytemuck::cast_slice(last)).filter_map(run).collect());
        }
        let used = classes.iter().filter(|class| class.not_fastest | class.slowest != 0);
        let run = |key: u64| Run { cycles: key >> self.id_bits, id: key & ((1 << self.id_bits) - 1) };
        let mut slowest = Vec::with_capacity(classes.len());
        slowest.extend(used.map(|class| run(class.slowest)));
        if self.bins < BINS {
            return Times::of_all(slowest);
        }
        let mut scattered = [0; BINS];
        for histogram in bytemuck::cast_slice::<_, u32>(bins).chunks_exact(BINS) {
            scattered.iter_mut().zip(histogram).for_each(|(sum, &count)| *sum += u64::from(count));
        }
        // Undoes the scattering of bins in the probes' `tally`. The first bin starts at 16, whose exponent as a float
        // is 131.
        let mut bins = std::array::from_fn(|bin| scattered[(131 * 16 + bin) * 33 % BINS]);
        let mut fastest = classes.iter().map(|class| !class.not_fastest).min().unwrap_or(0);
        let (mut sum, counts) = (self.sums(cells).0, bytemuck::cast_slice::<_, u32>(last));
        let lengths =
            (0..self.lengths()).map(|cycles| (cycles as u64, u64::from(counts[cycles * 33 % LENGTHS])));
        for (cycles, count) in lengths.filter(|&(_, count)| count > 0) {
            bins[bin_of(cycles)] += count;
            (sum, fastest) = (sum.saturating_add(cycles * count), fastest.min(cycles));
        }
        Times::of_bins(&bins, sum, fastest, slowest)
    }
}

fn cells_for<T>(count: usize) -> usize {
    count.div_ceil(size_of::<Class>() / size_of::<T>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_of_lengths_join_the_runs_that_were_tallied_in_full() {
        let layout = Layout::new(Timed::Warp, false, [4096, 1, 1], [256, 1, 1]);
        let mut cells = vec![Class::default(); layout.cells()];
        // Warp 1 took 2^14 cycles. Its class and its bin are as the probes' `tally` leaves them.
        cells[2] =
            Class { slowest: 1 << 14 << 15 | 1, not_fastest: !(1 << 14), cycles: 1 << 14, nanoseconds: 9 };
        bytemuck::cast_slice_mut::<_, u32>(&mut cells[513..])[(127 + 14) * 16 * 33 % BINS] = 1;
        // Two warps took 100 cycles, and warp 9 took 8,191.
        cells[10].slowest = 8191 << 15 | 9;
        let counts = bytemuck::cast_slice_mut::<_, u32>(&mut cells[1025..]);
        (counts[3300], counts[8192 - 33]) = (2, 1);

        let times = layout.read(&cells);
        assert_eq!((times.count, times.sum, times.fastest), (4, 16384 + 8191 + 200, 100));
        assert_eq!(times.slowest, [Run { cycles: 16384, id: 1 }, Run { cycles: 8191, id: 9 }]);
        assert_eq!((times.bars[0], times.bars[times.bars.len() - 1]), ((96, 2), (16384, 1)));
        assert_eq!(layout.sums(&cells), (16384, 9));
    }

    #[test]
    fn only_large_launches_of_whole_warps_have_lengths() {
        for (unit, has_region) in
            [(Timed::Warp, false), (Timed::Warp, true), (Timed::Thread, false), (Timed::Block, false)]
        {
            for warps in (0..31).flat_map(|power| [(1 << power) - 1, 1 << power]) {
                let has_lengths = Layout::new(unit, has_region, [warps, 1, 1], [32, 1, 1]).lengths() > 0;
                assert_eq!(has_lengths, unit == Timed::Warp && !has_region && warps >= 32768, "{warps}");
            }
        }
    }
}
