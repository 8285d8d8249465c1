//! A launch's result that is kept, so that other launches can carry it over.

use std::sync::Arc;

use gpuinst_api::Finished;
use gpuinst_cuda::argument_words;
use gpuinst_results::Table;
use gpuinst_sass::{Counting, Instruction, Steering};

#[derive(Clone, Default)]
pub struct Counted {
    pub tables: Arc<[Table]>,
    /// For each word of the arguments, the bits that the kernel may have read. `None` for all of them.
    pub read: Option<Arc<[u64]>>,
    pub steering: Steering,
}

impl Counted {
    /// An instruction counts as executed unless the tool has counted its block, and found otherwise.
    pub fn of(launch: &Finished, tables: &[Table], indexed_parameters: Option<&[u32]>) -> Self {
        let counts = launch.counts_as(Counting { exclude_predicated_off: false, ..launch.counting });
        let (kernel, executed) = (&launch.plan.code.kernel, &|at: &Instruction| counts.of(at) != Some(0));
        let offsets = launch.functions().next().and_then(|function| function.argument_offsets().ok());
        let read =
            kernel.parameter_reads(executed, indexed_parameters).zip(offsets).map(|(ranges, offsets)| {
                let mut bank = vec![false; ranges.iter().map(|range| range.end).max().unwrap_or(0) as usize];
                ranges.into_iter().flatten().for_each(|byte| bank[byte as usize] = true);
                let mask = |byte| if bank.get(byte as usize) == Some(&true) { 0xff } else { 0 };
                let sizes = kernel.info().parameters.iter().map(|bytes| bytes.end - bytes.start);
                let masks = offsets
                    .into_iter()
                    .zip(sizes)
                    .map(|(start, size)| (start..start + size).map(mask).collect());
                argument_words(&Vec::from_iter(masks)).into()
            });
        Self { tables: tables.into(), read, steering: kernel.steering(executed) }
    }
}
