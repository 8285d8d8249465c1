//! What takes one instruction on some architectures, and several on others.

use super::abi::{PT, RZ};
use super::description::Arch;
use super::op::Op;
use super::scheduler::{Label, Scheduler};
use super::word::Word;
use crate::types::{Guard, Refusal};

impl Arch {
    /// Branches, of which the last is taken by all active threads if `conditions` hold in any. With two conditions it
    /// may also be taken if each holds in another thread. Its target is still to be set.
    pub(crate) fn branch_if_any(&self, conditions: &[Guard]) -> Result<Vec<Word>, Refusal> {
        if let (true, &[guard]) = (self.features.branch_if_any, conditions) {
            return Ok(vec![self.single(Op::BranchIfAny).guarded(guard)]);
        }
        let skip = |(at, guard): (usize, &Guard)| {
            self.retarget(self.single(Op::BranchIfAll).guarded(guard.inverse()), at, conditions.len() + 1)
        };
        conditions.iter().enumerate().map(skip).chain([Ok(self.single(Op::Branch))]).collect()
    }
}

impl Scheduler {
    /// Sets the predicate `p` in the lowest active thread, and clears it in the others. Without `ELECT` that overwrites
    /// the uniform register `u`, and the general one `r`, which is then 0 in that thread.
    pub fn elect(&mut self, p: u8, r: u8, u: u8) {
        match self.arch.features.elect {
            true => self.push(Op::Elect(p)),
            false => self.extend([
                Op::LowerLanes(r),
                Op::Ballot(u, Guard::on(PT)),
                Op::AndUniform(r, u),
                Op::Equal(p, r, 0, None),
            ]),
        }
    }

    /// Ends in a branch that all active threads take if `guard` holds in any. Its target is still to be set.
    pub fn branch_if_any(&mut self, guard: Guard) -> Result<(), Refusal> {
        self.paste(&self.arch.branch_if_any(&[guard])?);
        Ok(())
    }

    /// Goes to `label` if the uniform predicate of `guard` holds. Some architectures need the predicate `p` and the
    /// uniform register `u` for that.
    pub fn branch_if_uniform(&mut self, guard: Guard, label: Label, p: u8, u: u8) {
        if self.arch.features.branch_if_uniform {
            return self.push_to(None, Op::BranchIfUniform(guard), label);
        }
        self.push(Op::USet(u, 1));
        self.push_if(guard.inverse(), Op::USet(u, 0));
        self.push(Op::OrUniform(p, RZ, RZ, u));
        self.push_to(Some(Guard::on(p)), Op::Branch, label);
    }

    /// Has the active threads meet again at `label`, after an [`Op::AwaitBarrier`].
    pub fn start_barrier(&mut self, barrier: u8, label: Label) {
        self.extend(self.arch.features.clears_barriers.then_some(Op::ClearBarrier(barrier)));
        self.push_to(None, Op::StartBarrier(barrier), label);
    }

    /// Leaves the launch's dynamic shared bytes in the uniform register `u`, and may overwrite the general one `r`.
    pub fn load_dynamic_shared(&mut self, u: u8, r: u8) {
        let shared = self.arch.dynamic_shared;
        match shared.per_cluster_size {
            0 => self.push(Op::LoadUniform(u, 0, shared.at, false)),
            step => self.extend([
                Op::ClusterSize(r),
                Op::MultiplyAdd(r, r, step as u32, RZ),
                Op::LoadIndexed(r, r, shared.at),
                Op::ToUniform(u, r),
            ]),
        }
    }
}
