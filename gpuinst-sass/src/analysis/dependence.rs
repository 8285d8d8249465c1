//! What decides the work that a launch does and the memory that it uses: which of its parameters, and whether loaded data.

use std::collections::BTreeSet;
use std::ops::Range;

use super::kernel::Kernel;
use crate::arch::layout;
use crate::decode::{AccessKind, Control, Instruction, Space};
use crate::types::{Family, Operand, RegisterSet};

/// What loaded values decide.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Steering {
    /// Nothing, so the same arguments give the same work.
    #[default]
    Nothing,
    /// Branches, guards or addresses, which mostly changes the work a little.
    Branches,
    /// The length of a loop, or whether threads exit.
    Loops,
}

/// The bytes of constant bank 0 that `at` names by their offset.
fn named_constants(at: &Instruction) -> Vec<Range<u32>> {
    let (opcode, mut ranges) = (at.opcode(), Vec::new());
    for access in at.accesses().iter().filter(|_| at.constant_bank() == Some(0)) {
        let start = access.address.filter(|it| it.registers().is_empty()).map(|it| it.offset as u32);
        ranges.extend(start.zip(access.bytes).map(|(start, bytes)| start..start + bytes));
    }
    let is_wide =
        opcode.as_str().starts_with('D') || ["64", "WIDE"].iter().any(|it| opcode.as_str().contains(it));
    for operand in at.operands() {
        if let Operand::Constant { bank: 0, offset, .. } = operand {
            ranges.push(offset.into()..u32::from(offset) + if is_wide { 8 } else { 4 });
        }
    }
    ranges
}

/// One executed instruction, as far as loaded values pass through it.
struct Step {
    reads: RegisterSet,
    writes: RegisterSet,
    is_guarded: bool,
    /// Its guard and its addresses, or for a branch all that it reads.
    steered_by: RegisterSet,
    steering: Steering,
    loads_data: bool,
    /// From and to shared or local memory.
    reloads: bool,
    stages: bool,
}

impl Step {
    fn of(at: &Instruction) -> Self {
        // What a wait on an mbarrier gives is only used to wait again.
        let accesses = if at.family() == Family::SYNCS { Vec::new() } else { at.accesses() };
        let has =
            |spaces: &[Space], kind| accesses.iter().any(|it| spaces.contains(&it.space) && it.kind == kind);
        let (on_chip, data) = (
            [Space::Shared, Space::Local, Space::Generic],
            [Space::Global, Space::Generic, Space::Texture, Space::Surface],
        );
        let is_loop = at.control() == Control::Branch && at.target().is_some_and(|to| to <= at.offset());
        let addresses = accesses.iter().filter_map(|it| it.address).map(|it| it.registers());
        let guard = RegisterSet::from_iter(at.guard().map(|guard| guard.predicate));
        // Blocks wait for each other, and share out a fixed amount of work, by atomics and strong loads.
        let is_flag = at.opcode().has_modifier("STRONG");
        Self {
            reads: at.reads(),
            writes: at.writes(),
            is_guarded: at.guard().is_some(),
            steered_by: if at.control() == Control::Next {
                addresses.fold(guard, |a, b| a | b)
            } else {
                at.reads()
            },
            steering: if is_loop || at.control() == Control::Exit {
                Steering::Loops
            } else {
                Steering::Branches
            },
            loads_data: has(&data, AccessKind::Load) && !is_flag || at.constant_bank() == Some(3),
            reloads: has(&on_chip, AccessKind::Load),
            stages: has(&on_chip, AccessKind::Store),
        }
    }
}

impl Kernel {
    /// The bytes of constant bank 0, which has the parameters, that the `executed` instructions read. `indexed` has those
    /// that were read through a register, if they are known. `None` if they may have read any.
    pub fn parameter_reads(
        &self,
        executed: &dyn Fn(&Instruction) -> bool,
        indexed: Option<&[u32]>,
    ) -> Option<Vec<Range<u32>>> {
        let mut ranges = Vec::from_iter(indexed.into_iter().flatten().map(|&byte| byte..byte + 1));
        for at in self.instructions().iter().filter(|at| executed(at)) {
            let named = named_constants(at);
            let is_indexed = at.constant_bank() == Some(0) && named.is_empty();
            // A tensor map, or any other `__grid_constant__` parameter, is read through its address.
            if is_indexed && indexed.is_none()
                || named.iter().any(|it| it.contains(&layout::parameters_address_at(self.architecture)))
            {
                return None;
            }
            ranges.extend(named);
        }
        Some(ranges)
    }

    /// How far the `executed` instructions are steered by what they load. Values are followed through registers, and
    /// through shared and local memory as a whole. Those that asynchronous copies bring are not followed.
    pub fn steering(&self, executed: &dyn Fn(&Instruction) -> bool) -> Steering {
        let steps = Vec::from_iter(self.instructions().iter().map(|at| executed(at).then(|| Step::of(at))));
        self.follow_loads(&steps)
    }

    /// False if no address outside the chip can come from memory, so that only its arguments and variables lead there.
    pub fn may_load_pointers(&self) -> bool {
        let step = |at: &Instruction| {
            let (accesses, mut addresses) = (at.accesses(), RegisterSet::EMPTY);
            for access in accesses.iter().filter(|it| matches!(it.space, Space::Global | Space::Generic)) {
                // A descriptor may be anywhere.
                addresses |= access.address.filter(|_| access.bytes.is_some())?.registers();
            }
            let is_data = |space| !matches!(space, Space::Local | Space::Constant);
            let loads_data = accesses.iter().any(|it| is_data(it.space)) || at.constant_bank() == Some(3);
            let step = Step { steered_by: addresses, loads_data, ..Step::of(at) };
            (at.control() != Control::Call).then_some(Some(step))
        };
        let steps: Option<Vec<_>> = self.instructions().iter().map(step).collect();
        steps.is_none_or(|steps| self.follow_loads(&steps) != Steering::Nothing)
    }

    fn follow_loads(&self, steps: &[Option<Step>]) -> Steering {
        let (blocks, mut steering, mut is_staged) = (self.blocks(), Steering::Nothing, false);
        let mut at_starts = vec![RegisterSet::EMPTY; blocks.len()];
        let mut pending = BTreeSet::from_iter(0..blocks.len());
        while let Some(block) = pending.pop_first() {
            let mut loaded = at_starts[block];
            for step in steps[blocks[block].ids.clone()].iter().flatten() {
                let reads_data = !(step.reads & loaded).is_empty();
                if !(step.steered_by & loaded).is_empty() {
                    steering = steering.max(step.steering);
                }
                if reads_data && step.stages && !std::mem::replace(&mut is_staged, true) {
                    pending.extend(0..blocks.len());
                }
                if reads_data || step.loads_data || step.reloads && is_staged {
                    loaded |= step.writes;
                } else if !step.is_guarded {
                    loaded = loaded - step.writes;
                }
            }
            for &next in self.successors(block) {
                if !(loaded - at_starts[next]).is_empty() {
                    at_starts[next] |= loaded;
                    pending.insert(next);
                }
            }
        }
        steering
    }
}
