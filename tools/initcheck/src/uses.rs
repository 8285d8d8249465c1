//! Which of the registers that a load fills the kernel goes on to use.

use std::collections::HashMap;

use gpuinst_core::{Control, Family, Instruction, RegisterSet};

/// What has not been overwritten after so many instructions counts as used.
const LONGEST_SEARCH: usize = 512;

/// What is taken to discard a value that the kernel should not have read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Trust {
    Nothing,
    /// A selection, a matrix product, or an instruction under another guard.
    Masks,
    /// Also a conditional branch, as in a loop that loads for its next round.
    MasksAndBranches,
}

pub struct Uses<'a> {
    code: &'a [Instruction],
    /// What each instruction reads and writes.
    effects: Vec<(RegisterSet, RegisterSet)>,
    indices: HashMap<u32, usize>,
}

impl<'a> Uses<'a> {
    pub fn new(code: &'a [Instruction]) -> Self {
        let effects = code.iter().map(|at| (at.reads(), at.writes())).collect();
        Self { code, effects, indices: code.iter().map(Instruction::offset).zip(0..).collect() }
    }

    /// For the load with this index.
    pub fn of(&self, load: usize, trust: Trust) -> RegisterSet {
        let may_discard = |at: &Instruction| {
            matches!(at.family(), Family::SEL | Family::FSEL)
                || at.family().is_mma()
                || at.guard().is_some_and(|guard| Some(guard) != self.code[load].guard())
        };
        let (mut used, mut followed) = (RegisterSet::default(), HashMap::<usize, RegisterSet>::new());
        let mut open = vec![(load + 1, self.effects[load].1)];
        while let Some((index, live)) = open.pop() {
            let is_too_long = followed.len() >= LONGEST_SEARCH;
            let known = followed.entry(index).or_default();
            let (live, Some(at)) = (live - used - *known, self.code.get(index)) else { continue };
            *known |= live;
            let (reads, writes) = self.effects[index];
            let target =
                at.target().filter(|_| at.control() == Control::Branch).and_then(|it| self.indices.get(&it));
            let is_lost = matches!(at.control(), Control::Call | Control::Return)
                || at.control() == Control::Branch && target.is_none();
            let may_turn = at.control() == Control::Branch && !at.conditions().is_empty();
            if trust == Trust::MasksAndBranches && (may_turn || is_too_long) {
                continue;
            } else if is_too_long || is_lost {
                used |= live;
            } else if !live.is_empty() {
                if trust == Trust::Nothing || !may_discard(at) {
                    used |= live & reads;
                }
                let live = if at.guard().is_some() { live } else { live - writes };
                open.extend(
                    target
                        .copied()
                        .into_iter()
                        .chain(at.falls_through().then_some(index + 1))
                        .map(|it| (it, live)),
                );
            }
        }
        used
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_register_that_is_overwritten_or_only_selected_from_is_not_used() {
        let listing = [
            "LDS.128 R4, [R0]",
            "MOV R5, RZ",
            "FSEL R8, R6, RZ, P0",
            "@P1 BRA 0x50",
            "EXIT",
            "FADD R9, R4, R5",
            "EXIT",
        ];
        let code =
            Vec::from_iter(listing.iter().zip(0..).map(|(text, at)| Instruction::parse(text, 16 * at)));
        let used = |trust| Vec::from_iter(Uses::new(&code).of(0, trust).iter().map(|it| it.number()));
        assert_eq!(
            [Trust::Nothing, Trust::Masks, Trust::MasksAndBranches].map(used),
            [vec![4, 6], vec![4], vec![]]
        );
    }
}
