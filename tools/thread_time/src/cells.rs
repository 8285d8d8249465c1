//! The cells of one launch, which `device-funcs/thread_time.cu` fills: classes, histograms, and blocks.
//!
//! Runs are dealt into classes by their index, and a class keeps its slowest and its fastest. Additions to one
//! cache line take turns, so a larger launch gets more of everything.

use gpuinst_core::{Timed, bytemuck};

use crate::probes::Class;
use crate::times::{BINS, Run, Times};

/// Up to so many threads or warps, each has a class to itself.
const FEW: u64 = 256;
/// The classes that share a histogram, which has as many bytes as they have.
const SHARING: usize = BINS * size_of::<u32>() / size_of::<Class>();
const MOST_CLASSES: u64 = 2048;
const WARPS_PER_CLASS: u64 = 32;

#[derive(Clone, Copy, Debug)]
pub struct Layout {
    unit: Timed,
    has_region: bool,
    blocks: u64,
    /// The threads, warps or blocks in a block.
    pub per_block: u64,
    id_bits: u32,
    classes: usize,
    has_histograms: bool,
}

impl Layout {
    pub fn new(unit: Timed, has_region: bool, grid: [u32; 3], block: [u32; 3]) -> Self {
        let [blocks, threads] = [grid, block]
            .map(|shape| shape.map(u64::from).iter().fold(1, |all: u64, &n| all.saturating_mul(n)));
        let tallied_per_block = if unit == Timed::Thread { threads } else { threads.div_ceil(32) };
        let (tallied, warps) =
            (blocks.saturating_mul(tallied_per_block), blocks.saturating_mul(threads.div_ceil(32)));
        let has_histograms = tallied > FEW;
        let classes = match has_histograms {
            false => tallied.next_power_of_two() as usize,
            true => 1 << (warps / WARPS_PER_CLASS).clamp(SHARING as u64, MOST_CLASSES).ilog2(),
        };
        let per_block = if unit == Timed::Block { 1 } else { tallied_per_block };
        let id_bits = (u64::BITS - tallied.saturating_sub(1).leading_zeros()).clamp(1, 63);
        Self { unit, has_region, blocks, per_block, id_bits, classes, has_histograms }
    }

    /// As the probes take it.
    pub fn bits(&self) -> u32 {
        self.id_bits
            | (self.unit as u32) << 6
            | u32::from(self.has_region) << 8
            | (self.classes as u32 - 1) << 16
            | u32::from(self.has_histograms) << 31
    }

    /// What the upper half of a warp's cycles must be below, to share 64 bits with an id of less than 32.
    pub fn limit(&self) -> u32 {
        if self.id_bits < 32 { 1 << (32 - self.id_bits) } else { 0 }
    }

    /// The launch's threads, warps or blocks.
    pub fn units(&self) -> u64 {
        self.blocks.saturating_mul(self.per_block)
    }

    /// All three parts are measured in the bytes of a class.
    pub fn cells(&self) -> usize {
        let blocks = if self.unit == Timed::Block { self.blocks as usize } else { 0 };
        (self.classes + self.histogram_cells()).saturating_add(blocks)
    }

    fn histogram_cells(&self) -> usize {
        if self.has_histograms { self.classes } else { 0 }
    }

    /// The times in `cells`, which have `sum` cycles in all.
    pub fn read(&self, cells: &[Class], sum: u64) -> Times {
        let (classes, rest) = cells.split_at(self.classes);
        let (histograms, blocks) = rest.split_at(self.histogram_cells());
        if self.unit == Timed::Block {
            // A block has the complement of its start, and its end.
            let run = |(id, &Class { slowest: not_start, not_fastest: end }): (u64, &Class)| {
                Some(Run { cycles: end.checked_sub(!not_start).filter(|_| not_start != 0)?, id })
            };
            return Times::of_all((0..).zip(blocks).filter_map(run).collect());
        }
        let used = || classes.iter().filter(|class| class.not_fastest != 0);
        let run = |key: u64| Run { cycles: key >> self.id_bits, id: key & ((1 << self.id_bits) - 1) };
        let slowest = used().map(|class| run(class.slowest)).collect();
        if !self.has_histograms {
            return Times::of_all(slowest);
        }
        let mut scattered = [0; BINS];
        for histogram in bytemuck::cast_slice::<_, u32>(histograms).chunks(BINS) {
            scattered.iter_mut().zip(histogram).for_each(|(sum, &count)| *sum += u64::from(count));
        }
        // As `bin_of` of the probes has it. The first bin starts at 16, whose exponent as a float is 131.
        let bins = std::array::from_fn(|bin| scattered[(131 * 16 + bin) * 33 % BINS]);
        Times::of_bins(&bins, sum, used().map(|class| !class.not_fastest).min().unwrap_or(0), slowest)
    }
}
