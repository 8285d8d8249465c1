//! The cells of one launch, which `device-funcs/thread_time.cu` fills: classes, histograms, and blocks.
//!
//! Runs are dealt into classes by their index. A class keeps its slowest and its fastest, and sums their
//! cycles and nanoseconds. Additions to one cache line take turns, so a larger launch gets more of everything.

use gpuinst_core::Timed;

use crate::times::{BINS, Run, Times};

const CLASS_CELLS: usize = 4;
/// Up to so many threads or warps, each has a class to itself.
const FEW: u64 = 256;
const CLASSES: [u64; 2] = [64, 512];
const WARPS_PER_CLASS: u64 = 64;
const MOST_HISTOGRAMS: u64 = 8;
const WARPS_PER_HISTOGRAM: u64 = 1 << 15;

#[derive(Clone, Copy, Debug)]
pub struct Layout {
    unit: Timed,
    has_region: bool,
    blocks: u64,
    /// The threads, warps or blocks in a block.
    pub per_block: u64,
    id_bits: u32,
    classes: usize,
    histograms: usize,
}

impl Layout {
    pub fn new(unit: Timed, has_region: bool, grid: [u32; 3], block: [u32; 3]) -> Self {
        let [blocks, threads] = [grid, block]
            .map(|shape| shape.map(u64::from).iter().fold(1, |all: u64, &n| all.saturating_mul(n)));
        let tallied_per_block = if unit == Timed::Thread { threads } else { threads.div_ceil(32) };
        let (tallied, warps) =
            (blocks.saturating_mul(tallied_per_block), blocks.saturating_mul(threads.div_ceil(32)));
        let power_below = |number: u64| 1 << number.ilog2();
        let (classes, histograms) = match tallied {
            ..=FEW => (tallied.next_power_of_two() as usize, 0),
            _ => (
                power_below((warps / WARPS_PER_CLASS).clamp(CLASSES[0], CLASSES[1])),
                power_below((warps / WARPS_PER_HISTOGRAM).clamp(1, MOST_HISTOGRAMS)),
            ),
        };
        let per_block = if unit == Timed::Block { 1 } else { tallied_per_block };
        let id_bits = (u64::BITS - tallied.saturating_sub(1).leading_zeros()).min(63);
        Self { unit, has_region, blocks, per_block, id_bits, classes, histograms }
    }

    /// As the probes take it.
    pub fn bits(&self) -> u32 {
        let (histograms, classes) = (self.histograms as u32, self.classes as u32);
        self.id_bits
            | (self.unit as u32) << 6
            | u32::from(self.has_region) << 8
            | histograms << 9
            | classes << 16
    }

    /// The launch's threads, warps or blocks.
    pub fn units(&self) -> u64 {
        self.blocks.saturating_mul(self.per_block)
    }

    pub fn cells(&self) -> usize {
        let blocks = if self.unit == Timed::Block { self.blocks as usize } else { 0 };
        ((1 + self.classes) * CLASS_CELLS + self.histograms * BINS).saturating_add(blocks.saturating_mul(2))
    }

    /// The times in `cells`, and the cycles and nanoseconds of all that was tallied.
    pub fn read(&self, cells: &[u64]) -> (Times, [u64; 2]) {
        // The probes send what is to be ignored to the first class.
        let (classes, rest) = cells[CLASS_CELLS..].split_at(self.classes * CLASS_CELLS);
        let (histograms, blocks) = rest.split_at(self.histograms * BINS);
        let (mut slowest, mut fastest, mut sums) = (Vec::with_capacity(self.classes), u64::MAX, [0_u64; 2]);
        for &[key, not_fastest, cycles, nanoseconds] in classes.as_chunks().0 {
            if not_fastest != 0 {
                slowest.push(Run { cycles: key >> self.id_bits, id: key & ((1 << self.id_bits) - 1) });
                fastest = fastest.min(!not_fastest);
                sums = [sums[0].saturating_add(cycles), sums[1].saturating_add(nanoseconds)];
            }
        }
        let times = if self.unit == Timed::Block {
            let timed = (0..).zip(blocks.as_chunks().0).filter(|(_, [not_start, _])| *not_start != 0);
            let run = |(id, &[not_start, end]): (u64, &[u64; 2])| {
                Some(Run { cycles: end.checked_sub(!not_start)?, id })
            };
            Times::of_all(timed.filter_map(run).collect())
        } else if histograms.is_empty() {
            Times::of_all(slowest)
        } else {
            let mut bins = [0; BINS];
            for histogram in histograms.chunks(BINS) {
                (0..BINS).for_each(|bin| bins[bin] += histogram[bin % 16 * 32 + bin / 16]);
            }
            Times::of_bins(&bins, sums[0], fastest, slowest)
        };
        (times, sums)
    }
}
