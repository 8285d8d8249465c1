//! Reports how often each launch executed each block, and where in the source the block starts.

#![forbid(unsafe_code)]

use gpuinst_core::{Finished, Function, Init, NvbitLines, Output, Plan, Result, Tool, ToolOption};

/// The executions of each basic block, with its offset and source line.
#[gpuinst_core::tool]
#[derive(Default)]
struct BbCount {
    zeros: bool,
}

impl Tool for BbCount {
    fn options(&self) -> &'static [ToolOption] {
        const { &[ToolOption::new::<bool>("zeros", "false", "Also list the blocks that were never executed")] }
    }

    fn nvbit_lines(&self) -> NvbitLines {
        NvbitLines::InstrCountBb
    }

    fn at_init(&mut self, init: &mut Init) -> Result<()> {
        self.zeros = init.option("zeros")?;
        Ok(())
    }

    fn instrument_function(&self, function: &Function, plan: &mut Plan) -> Result<()> {
        function.blocks().for_each(|block| plan.count_block(block));
        function.instructions().iter().for_each(|instruction| plan.count(instruction));
        Ok(())
    }

    fn after_launch(&self, launch: &Finished, out: &mut Output) -> Result<()> {
        let mut rows = Vec::new();
        for function in launch.functions() {
            for block in function.blocks() {
                let executions = launch.executions(block).unwrap_or(0);
                if executions == 0 && !self.zeros {
                    continue;
                }
                rows.push(vec![
                    if function.is_kernel() { "".into() } else { function.name().to_owned().into() },
                    (block.number() as u64).into(),
                    format!("{:#06x}", block.first().offset()).into(),
                    (block.instructions().len() as u64).into(),
                    function.source(block.first())?.map(ToString::to_string).unwrap_or_default().into(),
                    executions.into(),
                ]);
            }
        }
        out.table("blocks", &["callee", "block", "offset", "instructions", "source"], &["executions"], rows)
    }
}
