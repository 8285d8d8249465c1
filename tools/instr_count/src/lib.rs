//! Reports how many instructions each launch executed. The total of a launch's counts is always
//! reported, so this tool only has to ask for them.

#![forbid(unsafe_code)]

use gpuinst_core::{Function, Plan, Result, Tool};

/// The number of instructions that each launch executes.
#[gpuinst_core::tool]
#[derive(Default)]
struct InstrCount;

impl Tool for InstrCount {
    fn instrument_function(&self, function: &Function, plan: &mut Plan) -> Result<()> {
        for instruction in function.instructions() {
            plan.count(instruction);
        }
        Ok(())
    }
}
