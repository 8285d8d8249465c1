//! Puts calls to probes into a kernel. At each place a probe is renamed into registers that the program can spare,
//! and only the live ones among them are saved.

mod allocation;
mod arguments;
mod body;
mod bounds;
mod call;
mod collective;
mod frame;
mod globals;
mod inline;
mod link;
mod simplify;
mod uniform_spill;
mod warp_end;

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use self::allocation::Place;
use self::body::Body;
pub use self::body::ProbeCode;
use self::call::CallBuilder;
use self::collective::Collective;
pub use self::globals::ProbeVariables;
use self::warp_end::Lanes;
use super::edits::{Edits, Usage};
use super::parameter::InBank;
use super::probing::{Call, FastPathRun, Probing, Side};
use super::scratch::{Scratch, Strategy};
use super::storage::Storage;
use crate::analysis::Kernel;
use crate::arch::Op;
use crate::decode::Instruction;
use crate::types::{Family, Refusal, Register, RegisterSet};

/// The calls of one kernel.
pub struct Calls<'a> {
    kernel: &'a Kernel,
    probes: &'a [&'a ProbeCode],
    /// By the id of the instruction that runs next. Each has the id of the instruction beside which it is laid out,
    /// and the side.
    placed: BTreeMap<usize, Vec<(&'a Call, usize, Side)>>,
    /// The collectives that have a call inside.
    collectives: Vec<Collective>,
    /// The uniform pair of the [`WarpEnd`](super::probing::WarpEnd), and its call at each exit that is not removed.
    warp_end: Option<(Register, Vec<&'a Call>)>,
    /// The runs that can have a fast path, by their first id.
    fast_paths: FxHashMap<usize, &'a FastPathRun>,
    /// Whether other threads of the warp may run during some call.
    pub may_diverge: bool,
}

impl<'a> Calls<'a> {
    pub fn new(
        kernel: &'a Kernel,
        probing: &'a Probing,
        probes: &'a [&'a ProbeCode],
    ) -> Result<Self, Refusal> {
        let mut calls: Vec<&Call> = probing.calls.iter().collect();
        calls.sort_by_key(|call| (call.id, call.side));
        let has_call =
            |collective: &Collective| calls.iter().any(|call| collective.holds(call.id, call.side));
        let collectives = Vec::from_iter(Collective::find(kernel).filter(has_call));
        let around = |id, side| collectives.iter().find(|collective| collective.holds(id, side));
        let mut placed = BTreeMap::<usize, Vec<_>>::new();
        for &call in &calls {
            let (id, side) =
                around(call.id, call.side).map_or(Ok((call.id, call.side)), |it| it.place(kernel, call))?;
            // Only a trap or a call that never returns can end a section.
            if side != Side::After || kernel.sections.iter().all(|section| id + 1 != section.ids.end) {
                placed.entry(side.next(id)).or_default().push((call, id, side));
            }
        }
        check_parked_values(kernel, |id| placed.contains_key(&id))?;
        let is_kept = |call: &&Call| !probing.removed.contains(&call.id);
        let warp_end =
            probing.warp_end.as_ref().map(|end| (end.pair, end.calls.iter().filter(is_kept).collect()));

        let followed = FxHashSet::from_iter(calls.iter().filter(|it| it.side == Side::After).map(|it| it.id));
        let is_possible = |it: &&FastPathRun| {
            // A branch inside a collective is an illegal instruction.
            let is_inside = |id| around(id, Side::Before).or(around(id, Side::After)).is_some();
            let doubled =
                &kernel.instructions()[it.first..it.last + usize::from(followed.contains(&it.last))];
            doubled.iter().all(Instruction::can_be_doubled) && !is_inside(it.first) && !is_inside(it.last)
        };
        let fast_paths = probing.fast_paths.iter().filter(is_possible).map(|it| (it.first, it)).collect();
        let may_diverge =
            probing.all_calls().any(|it| probes[it.probe].bodies.iter().any(|body| body.may_diverge(it)));
        Ok(Self { kernel, probes, placed, collectives, warp_end, fast_paths, may_diverge })
    }

    /// The registers of the program that the calls need before each instruction.
    pub fn touched(&self) -> FxHashMap<usize, RegisterSet> {
        let calls = self.placed.iter().flat_map(|(&id, all)| all.iter().map(move |it| (id, it.0.touched())));
        let masks = self.collectives.iter().map(|collective| (*collective.core.start(), collective.mask));
        let at_end = self
            .warp_end
            .iter()
            .flat_map(|(pair, all)| all.iter().map(|it| (it.id, it.reads() | pair.pair())));
        let tests = self.fast_paths.iter().map(|(&id, run)| (id, run.reads()));
        let mut touched = FxHashMap::<usize, RegisterSet>::default();
        for (id, registers) in calls.chain(masks).chain(at_end).chain(tests) {
            *touched.entry(id).or_default() |= registers;
        }
        touched
    }

    /// Comes after all other code has been added inside collectives.
    pub fn shrink_collectives(&self, edits: &mut Edits) -> Result<(), Refusal> {
        self.collectives.iter().try_for_each(|collective| collective.shrink(self.kernel.arch(), edits))
    }

    /// With this many uniform registers, no call has to save one.
    pub fn uniform_registers(&self) -> usize {
        let count = |body: &Body| {
            let uniform = body.groups.iter().filter(|group| matches!(group.first, Register::Uniform(_)));
            uniform.map(|group| usize::from(group.count)).sum()
        };
        self.probes.iter().flat_map(|probe| &probe.bodies).map(count).max().unwrap_or(0)
    }

    /// Whether some call is shorter if the kernel keeps 1 in a pair.
    pub fn add_ones(&self) -> bool {
        let adds_one =
            |call: &Call| self.probes[call.probe].bodies.iter().any(|it| it.needs_ones() && it.serves(call));
        self.placed.values().flatten().any(|placed| adds_one(placed.0))
    }

    /// Adds the code of every call to `edits`.
    pub fn insert(
        &self,
        scratch: &Scratch,
        storage: &Storage,
        parameter_at: InBank,
        edits: &mut Edits,
    ) -> Result<Usage, Refusal> {
        let (kernel, mut builder) = (self.kernel, CallBuilder::new(scratch, storage, parameter_at));
        // Threads at other places may need a uniform register that is dead here.
        let spare = if scratch.strategy == Strategy::Spill { RegisterSet::EMPTY } else { storage.spare };
        let used = if kernel.runs_unseen_code() { RegisterSet::ALL } else { scratch.as_live(scratch.used) };
        let shared = (RegisterSet::UNIFORM - spare - Register::Uniform(storage.amount).into())
            | (RegisterSet::UNIFORM_PREDICATES & used);
        let blocks = kernel.blocks().iter().map(|block| block.ids.clone()).enumerate();
        for (block, ids) in blocks.filter(|(_, ids)| self.placed.range(ids.clone()).next().is_some()) {
            for (id, (live, in_flight)) in ids.zip(scratch.states(block)) {
                let (usable, exposed) = (scratch.usable(&in_flight), live & in_flight.recent_uniforms);
                let live = (scratch.as_live(live) - RegisterSet::PER_WARP) | shared;
                let place = Place { id, in_flight: &in_flight, usable, live, exposed, is_settled: false };
                if let Some(run) = self.fast_paths.get(&id)
                    && let Some(path) = builder.fast_path(run, self.probes, &place)?
                {
                    edits.fast_paths.insert(id, path);
                }
                for &(call, beside, side) in self.placed.get(&id).into_iter().flatten() {
                    let place = Place { is_settled: id == 0 && side == Side::Entry, ..place };
                    let code = builder.call(call, &self.probes[call.probe].bodies, &place)?;
                    edits.calls_at(beside, side).extend(code);
                }
            }
        }
        if let Some((pair, calls)) = &self.warp_end {
            let left = pair.number();
            let lanes = Lanes { arch: kernel.arch(), left, scratch: [left + 1, storage.amount] };
            edits.prologue.extend(lanes.at_start()?);
            for &call in calls {
                let (id, exit) = (call.id, &kernel.instructions()[call.id]);
                let (_, in_flight) =
                    scratch.states(kernel.graph.block_of(id)).last().expect("an exit ends its block");
                // The threads are about to exit, so none of the program's registers is live.
                let (usable, live, exposed) =
                    (scratch.usable(&in_flight), call.reads() | shared, RegisterSet::EMPTY);
                let place = Place { id, in_flight: &in_flight, usable, live, exposed, is_settled: true };
                let ProbeCode { bodies, endings } = self.probes[call.probe];
                let mut code = lanes.when_all_exit(exit, &place, &mut builder.usage)?;
                code.extend(
                    builder.call(call, endings, &place).or_else(|_| builder.call(call, bodies, &place))?,
                );
                code.push(kernel.arch().single(Op::Exit));
                edits.epilogues.push((vec![id], code));
                edits.partial_exits.insert(id, lanes.when_some_exit(exit)?);
            }
        }
        edits.bodies = builder.copies.into_iter().map(|copy| copy.words).collect();
        Ok(builder.usage)
    }
}

/// ptxas parks a register for a few instructions where the hardware keeps the place of a thread that waits. So no branch may
/// come between the two `RPCMOV`s. Counters have none.
fn check_parked_values(kernel: &Kernel, has_call_before: impl Fn(usize) -> bool) -> Result<(), Refusal> {
    for block in kernel.blocks() {
        let mut moves =
            kernel.instructions()[block.ids.clone()].iter().filter(|at| at.family() == Family::RPCMOV);
        while let Some(store) = moves.next() {
            let load = moves.next().filter(|load| store.writes().is_empty() && !load.writes().is_empty());
            if load.is_none_or(|load| (store.id() + 1..=load.id()).any(&has_call_before)) {
                return Err(store.refuse("keeps a value where added code may overwrite it"));
            }
        }
    }
    Ok(())
}
