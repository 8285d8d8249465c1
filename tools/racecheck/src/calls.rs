//! Chooses the probes for each site.

use gpuinst_checks::{BlockStates, StridedLoads, code};
use gpuinst_core::arg::{self, Word};
use gpuinst_core::{
    Access, AccessKind, Call, Channel, Control, Family, Function, Instruction, LaunchBuffer, Operand, Plan,
    Register, Result, Space,
};

use crate::probes;
use crate::sites::{Kind, Role, Site, Sites};

/// What the probes of every kernel get.
#[derive(Default)]
pub struct Buffers {
    pub states: BlockStates,
    pub counts: LaunchBuffer<probes::Count>,
    pub gaps: LaunchBuffer<probes::Gaps>,
    pub hazards: Channel<probes::Hazard>,
}

/// The barriers of racecheck.cu that are not those of `bar`.
const FENCES: u32 = 16;
const CLUSTER: u32 = 17;

struct Planner<'a> {
    buffers: &'a Buffers,
    sites: &'a Sites<'a>,
    /// Whether threads may wait for each other through flags and fences.
    has_flags: bool,
    has_bulk_copies: bool,
    /// Whether it waits for its asynchronous copies in a way that we can see.
    has_async_copies: bool,
}

/// The first and the last word of what `at` writes, or something that stands for them.
fn value(at: &Instruction) -> [Word; 2] {
    let mut data = at.operands().into_iter().filter_map(|operand| match operand {
        Operand::Register(register) if !register.is_written => Some(register),
        _ => None,
    });
    let (source, data) = (at.accesses().get(1).and_then(|it| it.address), data.next_back());
    match (at.family(), source, data) {
        (Family::LDGSTS, Some(source), _) => {
            [source.base.map_or(0.into(), |it| arg::register(it.register)), (source.offset as u32).into()]
        }
        // Its lanes store each other's registers.
        (Family::STSM, ..) | (_, _, None) => [(at.id() as u32).into(), 0.into()],
        (_, _, Some(data)) => [data.first, data.registers().last().unwrap_or(data.first)].map(arg::register),
    }
}

/// A call after `at`, in the threads in which that took effect, or in all if it has overwritten its guard.
fn after(plan: &mut Plan, at: &Instruction, call: Call) {
    let has_lost_guard = at.guard().is_some_and(|guard| at.writes().contains(guard.predicate));
    plan.after(at, if has_lost_guard { call } else { call.if_guard() });
}

pub fn plan(kernel: &Function, sites: &Sites, buffers: &Buffers, plan: &mut Plan) -> Result<()> {
    // Markers and fences mean nothing by themselves.
    if !sites.any(|role| !matches!(role, Role::Nop | Role::Fence | Role::LateExit | Role::AwaitCopies)) {
        return Ok(());
    }
    let planner = Planner {
        buffers,
        sites,
        has_flags: sites.any(|role| matches!(role, Role::Access(_, _, Kind::Flag))),
        has_bulk_copies: sites.any(|role| matches!(role, Role::BulkCopy(_))),
        has_async_copies: sites.any(|role| matches!(role, Role::CommitCopies | Role::ArriveAfterCopies)),
    };
    let (Buffers { states, gaps, .. }, (start, static_bytes)) = (buffers, code::own_shared(kernel)?);
    plan.at_entry(
        kernel,
        probes::enter(&states.pool, &states.arenas, &states.blocks, gaps, start, static_bytes),
    );
    sites
        .iter()
        .filter(|it| !it.1.is_strided)
        .try_for_each(|(number, site)| planner.plan(number, site, plan))?;
    sites.strided.iter().try_for_each(|(number, loads)| planner.strided(*number, loads, plan))?;
    let late =
        Vec::from_iter(sites.iter().filter(|it| it.1.role == Role::LateExit).map(|it| (it.1.at.id(), it.0)));
    for exit in
        kernel.kernel_functions().flat_map(|it| it.instructions()).filter(|it| it.control() == Control::Exit)
    {
        let site = late.binary_search_by_key(&exit.id(), |it| it.0).map_or(0, |index| late[index].1);
        plan.before(exit, probes::note_exit(&states.blocks, gaps, site).if_taken());
        plan.before(exit, probes::leave(&states.pool, &states.blocks, static_bytes).if_taken());
    }
    Ok(())
}

impl Planner<'_> {
    /// `Form` of racecheck.cu.
    fn form(
        &self,
        (number, site): (u32, &Site),
        shape: (u32, u32),
        kind: Kind,
        is_async: bool,
    ) -> Result<u32> {
        let trusts_warps = site.function.source(site.at)?.is_none();
        // The author of code with lines can mend such a race, and other data may make it matter.
        let kind = if kind == Kind::WriteBack && !trusts_warps { Kind::Plain } else { kind };
        let flags = code::flags(&[is_async, self.has_bulk_copies, trusts_warps]);
        Ok(number << 10 | flags << 7 | (kind as u32) << 5 | code::packed(shape))
    }

    fn access(
        &self,
        (number, site): (u32, &Site),
        (index, access, kind): (usize, Access, Kind),
        plan: &mut Plan,
    ) -> Result<()> {
        let (Buffers { states, counts, hazards, .. }, at, address) =
            (self.buffers, site.at, arg::address(index));
        let (blocks, Some(shape)) = (&states.blocks, code::width_and_lanes(at, &access)) else {
            return Ok(());
        };
        let form =
            self.form((number, site), shape, kind, at.family() == Family::LDGSTS && self.has_async_copies)?;
        let ([first, last], is_shared) = (value(at), access.space == Space::Shared);
        let check = match (access.kind, is_shared) {
            (AccessKind::Load, true) => probes::read_shared(blocks, counts, hazards, address, 0, form),
            (AccessKind::Load, false) => probes::read_generic(blocks, counts, hazards, address, form),
            (_, true) => probes::write_shared(blocks, counts, hazards, address, form, first, last),
            (_, false) => probes::write_generic(blocks, counts, hazards, address, form, first, last),
        };
        plan.before(at, check.if_takes_part(index));
        if kind == Kind::Flag {
            plan.before(at, probes::arrive(blocks, FENCES, !0).if_guard());
        }
        let is_polled = || {
            let block = site.function.blocks().nth(site.block).map_or(&[][..], |it| it.instructions());
            let repeats =
                block.last().and_then(Instruction::target) == block.first().map(Instruction::offset);
            repeats
                && block
                    .iter()
                    .filter(|it| it.accesses().iter().any(|it| it.space != Space::Constant))
                    .count()
                    == 1
        };
        if self.has_flags && access.kind != AccessKind::Store && (kind != Kind::Plain || is_polled()) {
            after(plan, at, probes::pass(blocks, FENCES, !0));
        }
        if !is_shared {
            plan.shortcut_by(at, &[probes::is_not_shared(arg::address(index), arg::takes_part(index))]);
        }
        Ok(())
    }

    /// One test serves all of `loads`, the first of which has the number `first`. If it fails, each has its own check.
    fn strided(&self, first: u32, loads: &StridedLoads, plan: &mut Plan) -> Result<()> {
        let (Buffers { states, counts, hazards, .. }, at) = (self.buffers, loads.leader());
        let (blocks, address, count) = (&states.blocks, || arg::address(0), loads.loads.len() as u32);
        let shape = code::width_and_lanes(at, &at.accesses()[0]).expect("strided loads have a width");
        let form = |number| self.form((number, self.sites.get(number)?), shape, Kind::Plain, false);
        for (index, number) in (first..first + count).enumerate() {
            let check =
                probes::read_shared(blocks, counts, hazards, address(), loads.distance(index), form(number)?);
            plan.before(at, check.if_takes_part(0));
        }
        if shape.0 >= 4 && loads.stride.is_multiple_of(shape.0) {
            let (takes_part, from) = (arg::takes_part(0), loads.distance(0));
            plan.shortcut_by(
                at,
                &[probes::is_strided_ordered(
                    blocks,
                    address(),
                    takes_part,
                    form(first)?,
                    from,
                    loads.stride,
                    count,
                )],
            );
        }
        Ok(())
    }

    fn plan(&self, number: u32, site: &Site, plan: &mut Plan) -> Result<()> {
        let (Buffers { states, counts, hazards, .. }, at) = (self.buffers, site.at);
        let (blocks, mbarrier, first_word) =
            (&states.blocks, || arg::address(0), || code::words(at).into_iter().next());
        let mut before = |call: Call| plan.before(at, call.if_guard());
        match site.role {
            Role::Access(index, access, kind) => self.access((number, site), (index, access, kind), plan)?,
            Role::BulkCopy(side) => {
                let fills = at.bulk_copy().is_some_and(|it| it.barrier.is_some());
                let form = self.form((number, site), (16, 32), Kind::Plain, fills)?;
                let calls = arg::copy(at, side)
                    .map(|it| probes::bulk_copy(blocks, counts, hazards, it.0, it.1, form));
                calls.into_iter().for_each(before);
            }
            Role::BlockBarrier => {
                before(probes::arrive_with_block(
                    blocks,
                    counts,
                    hazards,
                    number,
                    self.sites.line_number(site)?,
                ));
                after(plan, at, probes::pass_with_block(blocks, counts, hazards, number));
            }
            Role::NamedBarrier => {
                let barrier = first_word().unwrap_or(0.into());
                before(probes::arrive(blocks, barrier.clone(), 15));
                if !at.opcode().has_modifier("ARV") {
                    after(plan, at, probes::pass(blocks, barrier, 15));
                }
            }
            Role::WarpgroupArrival => before(probes::arrive_with_warpgroup(blocks)),
            Role::WarpgroupWait => after(plan, at, probes::pass_with_warpgroup(blocks)),
            Role::MbarrierArrival => before(probes::arrive_at_mbarrier(blocks, mbarrier())),
            Role::MbarrierTest => {
                let is_over =
                    at.writes().iter().find(|it| it.is_predicate()).unwrap_or(Register::Predicate(7));
                after(plan, at, probes::pass_mbarrier(blocks, mbarrier(), arg::predicate(is_over)));
            }
            Role::ClusterArrival => before(probes::arrive(blocks, CLUSTER, !0)),
            Role::ClusterWait => after(plan, at, probes::pass(blocks, CLUSTER, !0)),
            Role::Fence if self.has_flags => {
                before(probes::arrive(blocks, FENCES, !0));
                after(plan, at, probes::pass(blocks, FENCES, !0));
            }
            Role::CommitCopies => before(probes::commit_copies(blocks)),
            Role::AwaitCopies if self.has_async_copies => {
                before(probes::await_copies(blocks, first_word().unwrap_or(0.into())))
            }
            Role::ArriveAfterCopies => before(probes::arrive_after_copies(blocks, mbarrier())),
            Role::Nop => before(probes::sync_warp(blocks)),
            Role::Collective => {
                let mask = first_word().filter(|_| !at.opcode().has_modifier("ALL"));
                mask.iter()
                    .for_each(|mask| before(probes::check_mask(counts, hazards, number, mask.clone())));
                // One that the compiler has put ahead of a barrier is reported as that barrier.
                let mut next =
                    site.function.instructions().iter().skip_while(|it| it.id() <= at.id()).take(8);
                let mask = if next.any(|it| it.family() == Family::BAR) { Some(0.into()) } else { mask };
                after(
                    plan,
                    at,
                    probes::pass_collective(blocks, counts, hazards, number, mask.unwrap_or((!0).into())),
                );
            }
            Role::Fence | Role::AwaitCopies | Role::LateExit => {}
        }
        Ok(())
    }
}
