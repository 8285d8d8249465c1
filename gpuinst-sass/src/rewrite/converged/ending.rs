//! Which blocks can be copied to the converged path, and where a converged warp can go from each.

use crate::analysis::Kernel;
use crate::arch::Flow;
use crate::types::{Family, Guard, Operand};

/// What the last instruction of a block does to a converged warp. A number is the block that it names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The warp goes on to the next block.
    Next,
    Jump(usize),
    /// Each thread decides, so the warp may diverge.
    Branch(usize),
    /// All threads go the same way.
    UniformBranch(usize),
    /// `BRA.DIV`, which a converged warp does not take if its mask is full.
    DivergenceTest,
    Exit,
    /// The threads that remain are still converged.
    ConditionalExit,
    /// A call with a guard, which ptxas also uses to leave a long loop. The warp goes on if no thread makes it.
    ConditionalCall(Guard),
    /// Anything else. It always runs in the general code.
    Other,
}

impl Ending {
    pub fn of(kernel: &Kernel, block: usize) -> Self {
        let last = &kernel.instructions()[kernel.blocks()[block].ids.end - 1];
        let has = |modifier| last.opcode().has_modifier(modifier);
        let is_unconditional =
            || last.guard().is_none() && last.arch().branches.predicates(last.word).is_empty();
        let has_full_mask = || last.operands() == [Operand::Integer(u32::MAX.into())];
        match (last.flow, last.family()) {
            (Flow::Next, _) => Self::Next,
            (Flow::Jump, Family::BRA) if !has("CONV") && !has("INC") && !has("DEC") => {
                match kernel.successors(block)[0] {
                    _ if has("DIV") => Self::DivergenceTest,
                    target if !last.is_conditional() => Self::Jump(target),
                    target if has("U") => Self::UniformBranch(target),
                    target => Self::Branch(target),
                }
            }
            (Flow::Exit, _) if last.opcode().modifiers().next().is_none() => {
                if last.is_conditional() {
                    Self::ConditionalExit
                } else {
                    Self::Exit
                }
            }
            (Flow::Sync, Family::BAR) if last.guard().is_none() => Self::Next,
            (Flow::Sync, Family::BSYNC | Family::YIELD) if is_unconditional() => Self::Next,
            (Flow::Sync, Family::WARPSYNC) if (has("ALL") || has_full_mask()) && is_unconditional() => {
                Self::Next
            }
            (Flow::Call, _) => last.guard().map_or(Self::Other, Self::ConditionalCall),
            _ => Self::Other,
        }
    }

    pub fn falls_through(self) -> bool {
        !matches!(self, Self::Jump(_) | Self::Exit | Self::Other)
    }

    pub fn target(self) -> Option<usize> {
        if let Self::Jump(to) | Self::Branch(to) | Self::UniformBranch(to) = self { Some(to) } else { None }
    }

    pub fn exits(self) -> bool {
        matches!(self, Self::Exit | Self::ConditionalExit)
    }

    /// Whether a warp may have to leave the converged path here even if all the successors are on it.
    pub fn may_diverge(self) -> bool {
        matches!(self, Self::Branch(_) | Self::DivergenceTest | Self::ConditionalCall(_) | Self::Other)
    }
}

/// Whether each block of the kernel's own section may exist twice. No branch may be added between
/// `WARPSYNC.COLLECTIVE` and `ENDCOLLECTIVE`. The four warps of a group still execute the same copy of a `wgmma`,
/// because they reach it converged.
pub fn can_be_copied(kernel: &Kernel) -> Vec<bool> {
    let mut in_collective = false;
    let judge = |end: usize| {
        let (last, was_in_collective) = (&kernel.instructions()[end - 1], in_collective);
        in_collective = last.opcode().has_modifier("COLLECTIVE")
            || in_collective && last.family() != Family::ENDCOLLECTIVE;
        end <= kernel.sections[0].ids.end && !was_in_collective
    };
    kernel.blocks().iter().map(|block| block.ids.end).map(judge).collect()
}
