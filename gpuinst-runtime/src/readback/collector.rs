//! Launches our kernel that sums sets of counters and zeroes them for their next use.

use gpuinst_cuda::{Driver, Function, Result, Shape, Stream};
use gpuinst_sass::Destination;

use crate::context::{Lease, SLOT_BYTES};

pub const PTX: &str = include_str!("collect.ptx");
pub const NAME: &str = "gpuinst_collect";

/// The jobs travel as the kernel's argument, so nothing of theirs must outlive the launch call.
const JOBS_PER_LAUNCH: usize = 250;
const JOB_BYTES: usize = 16;
const THREADS: u32 = 256;
/// The sets that one thread sums.
const SETS_PER_ROW: u32 = 8;
/// The jobs of a launch share these equally. They all fit on an H100 at once.
const MAX_BLOCKS: usize = 768;

#[derive(Clone, Copy, Debug)]
struct Job {
    from: u64,
    first_cell: u32,
    slots: u32,
    /// A power of two.
    sets: u32,
}

impl Job {
    fn blocks(&self) -> u32 {
        self.slots.div_ceil(THREADS / self.sets.div_ceil(SETS_PER_ROW))
    }
}

/// Sets of counters whose sums go to one run of cells.
#[derive(Debug, Default)]
pub struct Batch {
    jobs: Vec<Job>,
    cells: usize,
}

impl Batch {
    /// Returns the index of the first of the lease's cells.
    pub fn add(&mut self, lease: &Lease) -> usize {
        let first = self.cells;
        if !lease.is_empty {
            self.add_sets(lease.destination);
        }
        if lease.buffer_cells > 0 {
            let stride = (lease.buffer_cells * SLOT_BYTES) as u32;
            self.add_sets(Destination { address: lease.buffer_address, sets: 1, stride });
        }
        first
    }

    fn add_sets(&mut self, Destination { address, sets, stride }: Destination) {
        let (first, slots) = (self.cells, stride / SLOT_BYTES as u32);
        self.cells += slots as usize;
        let end_of = |job: &Job| job.from + u64::from(job.slots) * SLOT_BYTES as u64;
        match self.jobs.last_mut() {
            // Small launches lie side by side, and thousands of them make one job.
            Some(last) if last.sets == 1 && sets == 1 && end_of(last) == address => last.slots += slots,
            _ => self.jobs.push(Job { from: address, first_cell: first as u32, slots, sets }),
        }
    }

    pub fn cells(&self) -> usize {
        self.cells
    }

    /// Has the sums written to the cells at `address`. Returns the warps that this took.
    pub fn launch(&self, driver: &dyn Driver, kernel: Function, address: u64, stream: Stream) -> Result<u64> {
        let mut warps = 0;
        for jobs in self.jobs.chunks(JOBS_PER_LAUNCH) {
            let mut argument = [[[0; 8]; JOB_BYTES / 8]; 1 + JOBS_PER_LAUNCH];
            argument[0][0] = address.to_le_bytes();
            for (job, words) in jobs.iter().zip(&mut argument[1..]) {
                let sizes = u64::from(job.slots << 8 | (job.sets - 1));
                *words = [job.from, sizes << 32 | u64::from(job.first_cell)].map(u64::to_le_bytes);
            }
            let blocks =
                jobs.iter().map(Job::blocks).max().unwrap_or(1).min((MAX_BLOCKS / jobs.len()) as u32);
            let shape =
                Shape { grid: [blocks, jobs.len() as u32, 1], block: [THREADS, 1, 1], shared_bytes: 0 };
            driver.launch(kernel, shape, stream, argument.as_flattened().as_flattened())?;
            warps += shape.warps();
        }
        Ok(warps)
    }
}
