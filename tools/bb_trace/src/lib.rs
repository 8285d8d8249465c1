//! Traces the path of every warp through the blocks of its kernel.

#![forbid(unsafe_code)]

use gpuinst_core::trace::Subject;
use gpuinst_core::{Function, Init, Plan, Result, Selection, Tool, ToolOption, Trace};

gpuinst_core::include_probes!();

/// A trace of the blocks that each warp enters, with its mask at each.
#[gpuinst_core::tool]
#[derive(Default)]
struct BbTrace {
    trace: Trace,
    at: Selection,
}

impl Tool for BbTrace {
    fn options(&self) -> &'static [ToolOption] {
        &[Selection::OPTION, Trace::BLOCKS, Trace::BUFFER, Trace::WHEN_FULL, Trace::READERS]
    }

    fn at_init(&mut self, init: &mut Init) -> Result<()> {
        self.at = init.option("at")?;
        init.open_trace(&self.trace)
    }

    fn instrument_function(&self, function: &Function, plan: &mut Plan) -> Result<()> {
        for block in self.at.blocks(function)? {
            let site = plan.site(function, block.first(), Subject::Block { number: block.number() as u32 });
            plan.at_block(block, probes::enter(&self.trace, site));
        }
        Ok(())
    }
}
