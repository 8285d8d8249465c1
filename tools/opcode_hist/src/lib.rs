//! Reports how often each launch executed each opcode.

#![forbid(unsafe_code)]

use gpuinst_core::{
    Finished, Function, Init, NvbitLines, Output, Plan, Result, Tool, ToolOption, TypedOption,
};

const MODIFIERS: TypedOption<bool> = TypedOption::new("modifiers", "true", "Tell LDG.E from LDG.E.64");

/// A histogram of the opcodes that each launch executes.
#[gpuinst_core::tool]
#[derive(Default)]
struct OpcodeHist {
    modifiers: bool,
}

impl Tool for OpcodeHist {
    fn options(&self) -> &'static [ToolOption] {
        &[MODIFIERS.option]
    }

    fn nvbit_lines(&self) -> NvbitLines {
        NvbitLines::OpcodeHist
    }

    fn at_init(&mut self, init: &mut Init) -> Result<()> {
        self.modifiers = init.get(MODIFIERS)?;
        init.reuse_tables();
        Ok(())
    }

    fn instrument_function(&self, function: &Function, plan: &mut Plan) -> Result<()> {
        for instruction in function.instructions() {
            plan.count(instruction);
        }
        Ok(())
    }

    fn after_launch(&self, launch: &Finished, out: &mut Output) -> Result<()> {
        let counts =
            launch.counts().by_opcode(|opcode| if self.modifiers { opcode } else { opcode.family() });
        out.histogram("opcode", counts.into_iter().map(|(opcode, count)| (opcode.as_str(), count)))
    }
}
