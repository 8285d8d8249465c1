//! What a tool wants done to a kernel.

use std::ops::Range;

use gpuinst_sass::Counters;

use super::function::Code;
use crate::settings::Settings;
use crate::{Block, Counting, Instruction, Result, Tool};

/// What is to be done to a kernel and its callees. The engine chooses how: it keeps one counter for
/// all the instructions that are bound to have the same count.
#[derive(Debug)]
pub struct Plan<'a> {
    code: &'a Code,
    counting: Counting,
    indices: Range<u64>,
    requests: Vec<(usize, Counting)>,
    has_stranger: bool,
}

impl Plan<'_> {
    /// Counts the executions of `instruction` in the way that the user chose, which by default is
    /// once for each warp. [`Finished::counts`](crate::Finished::counts) has the result.
    pub fn count(&mut self, instruction: &Instruction) {
        self.count_as(instruction, self.counting);
    }

    /// Counts the executions of `instruction` in a given way, whatever the user chose.
    /// [`Finished::counts_as`](crate::Finished::counts_as) has the result.
    pub fn count_as(&mut self, instruction: &Instruction, counting: Counting) {
        if self.indices.contains(&(u64::from(instruction.offset()) / Instruction::SIZE as u64)) {
            self.request(instruction, counting);
        }
    }

    /// Counts how many warps, or threads if the user chose so, execute `block`.
    /// [`Finished::executions`](crate::Finished::executions) has the result.
    pub fn count_block(&mut self, block: Block) {
        for instruction in block.instructions() {
            self.request(instruction, block_counting(self.counting));
        }
    }

    fn request(&mut self, instruction: &Instruction, counting: Counting) {
        self.has_stranger |= !self.code.holds(instruction);
        self.requests.push((instruction.id(), counting));
    }
}

/// A block is executed whatever the guards in it say.
pub(crate) fn block_counting(counting: Counting) -> Counting {
    Counting { exclude_predicated_off: false, ..counting }
}

/// Shows `tool` each function of `code`, and merges what it asks for.
pub(crate) fn make(tool: &dyn Tool, code: &Code, settings: &Settings) -> Result<Counters> {
    let (counting, indices) = (settings.counting, settings.instructions.clone());
    let mut plan = Plan { code, counting, indices, requests: Vec::new(), has_stranger: false };
    for function in code.functions() {
        tool.instrument_function(&function, &mut plan)?;
        anyhow::ensure!(
            !plan.has_stranger,
            "the plan for {} names an instruction of another kernel",
            function.name()
        );
    }
    Ok(Counters::new(&code.kernel, plan.requests))
}
