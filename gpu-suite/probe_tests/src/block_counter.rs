//! Counts warp instructions with one probe at each block. The total must be that of `instr_count`.

use gpuinst_core::{Finished, Function, Instruction, LaunchSums, Output, Plan, Result, Tool};

use crate::probes;

#[derive(Default)]
pub struct BlockCounter {
    warps: LaunchSums<u64>,
}

impl BlockCounter {
    /// The sum of `weight` over each time that a warp ran a block.
    pub fn total(&self, launch: &Finished, weight: impl Fn(&[Instruction]) -> usize) -> u64 {
        // The records come in the order of the blocks.
        let blocks = launch.functions().flat_map(|function| function.blocks());
        let counts = blocks.zip(launch.sums(&self.warps).iter());
        counts.map(|(block, (_, warps))| warps * weight(block.instructions()) as u64).sum()
    }
}

impl Tool for BlockCounter {
    fn instrument_function(&self, function: &Function, plan: &mut Plan) -> Result<()> {
        for block in function.blocks() {
            plan.at_block(block, probes::count_warp(self.warps.of(block.first())));
        }
        Ok(())
    }

    fn after_launch(&self, launch: &Finished, out: &mut Output) -> Result<()> {
        out.histogram("total", [("warp instructions", self.total(launch, <[_]>::len))])
    }
}
