//! Where a kernel departs from the conventions of ptxas, as those do that were written in SASS.
//!
//! cuBLAS has such kernels for Turing and Ampere. They have no stack and keep data in `R1`. They call with `LEPC` and a
//! relative `CALL`, and the return adds the length of those two.

use rustc_hash::FxHashMap;

use super::kernel::{Kernel, Outside};
use crate::arch::{Flow, STACK_POINTER};
use crate::decode::{Instruction, Space};
use crate::types::{Refusal, RegisterSet};

impl Kernel {
    /// Whether it starts as compiled kernels do.
    pub(crate) fn loads_stack_pointer(&self) -> bool {
        let first = &self.instructions()[0];
        ["LDC", "MOV", "IMAD.MOV.U32"].contains(&first.opcode().as_str())
            && (first.guard(), first.reads(), first.writes())
                == (None, RegisterSet::EMPTY, STACK_POINTER.into())
            && self.reads_stack_top(first)
    }

    fn reads_stack_top(&self, at: &Instruction) -> bool {
        at.offset_in_bank_zero() == Some(self.arch().stack_pointer_at.into())
    }

    /// Whether it may keep anything in local memory.
    pub(crate) fn uses_stack(&self) -> bool {
        let is_loaded = self.loads_stack_pointer();
        let uses_it = |at: &Instruction| {
            is_loaded && at.reads().contains(STACK_POINTER)
                || self.reads_stack_top(at)
                || at.accesses().iter().any(|access| access.space == Space::Local)
        };
        self.outside_at_worst() != Outside::Nothing
            || self.instructions()[is_loaded.into()..].iter().any(uses_it)
    }

    /// Whether it has no stack pointer, or returns that add to their address. Panics if it was made from text.
    #[doc(hidden)]
    pub fn is_hand_written(&self) -> bool {
        let adds = |at: &Instruction| self.arch().branches.added_by_return(at.word) != 0;
        !self.loads_stack_pointer() && !self.uses_stack() || self.instructions().iter().any(adds)
    }

    /// For the id of each `LEPC` that takes its own address, that of the call whose return address is made from it.
    pub(crate) fn own_addresses(&self) -> Result<FxHashMap<usize, usize>, Refusal> {
        let (code, branches) = (self.instructions(), self.arch().branches);
        let (mut calls, mut distance) = (FxHashMap::default(), None);
        for lepc in code.iter().filter(|at| branches.takes_own_address(at.word)) {
            let call = self.blocks()[self.graph.block_of(lepc.id())].ids.end - 1;
            let bytes = ((call + 1 - lepc.id()) * Instruction::SIZE) as i64;
            // Ahead of an absolute call, the program does the addition.
            match code[call].flow {
                Flow::CallAbsolute => {}
                Flow::Call if *distance.get_or_insert(bytes) == bytes => {}
                _ => return Err(lepc.refuse("depends on its own address")),
            }
            calls.insert(lepc.id(), call);
        }
        let mut returns = code.iter().filter(|at| at.flow == Flow::Return);
        match returns.find(|at| branches.added_by_return(at.word) != distance.unwrap_or(0)) {
            Some(at) => Err(at.refuse("may return to another place than after a call")),
            None => Ok(calls),
        }
    }
}
