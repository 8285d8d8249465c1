//! Counts threads in two ways at each block, and sums the lanes of the leaders and of the lowest active threads.

use gpuinst_core::{Finished, Function, LaunchSums, Output, Plan, Result, Tool};

use crate::probes;

#[derive(Default)]
pub struct Leaders(LaunchSums<probes::Leaders>);

impl Tool for Leaders {
    fn instrument_function(&self, function: &Function, plan: &mut Plan) -> Result<()> {
        for block in function.blocks() {
            plan.at_block(
                block,
                probes::count_leaders(block.instructions().len() as u32, self.0.of(block.first())),
            );
        }
        Ok(())
    }

    fn after_launch(&self, launch: &Finished, out: &mut Output) -> Result<()> {
        let blocks = launch.functions().flat_map(|function| function.blocks());
        let mut totals = [0; 4];
        for (block, (_, sums)) in blocks.zip(launch.sums(&self.0).iter()) {
            let values =
                [sums.threads * block.instructions().len() as u64, sums.weighed, sums.lanes, sums.lowest];
            totals.iter_mut().zip(values).for_each(|(total, value)| *total += value);
        }
        out.histogram("leaders", ["by threads", "by leaders", "lanes", "lowest"].into_iter().zip(totals))
    }
}
