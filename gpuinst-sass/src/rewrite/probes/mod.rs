//! Puts calls to probes into a kernel. A probe is renamed into registers that the program can spare
//! at each place, and only the live ones among them are saved.

mod arguments;
mod body;
mod borrow;
mod flatten;
mod frame;
mod link;
mod shelter;
mod site;
mod variables;

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

pub use self::arguments::Launch;
pub use self::body::ProbeCode;
use self::borrow::Place;
use self::site::Sites;
pub use self::variables::ProbeVariables;
use super::layout::Edits;
use super::scratch::{Room, Tracking};
use crate::probing::{Call, Probing, Side};
use crate::{Kernel, Refusal, RegisterSet};

/// Each call by the id of the instruction before which the program's state is that of its place.
pub struct Calls<'a>(BTreeMap<usize, Vec<&'a Call>>);

/// What the calls of a kernel have cost.
#[derive(Clone, Copy, Debug, Default)]
pub struct Inserted {
    /// The bytes that they use below the stack pointer.
    pub stack: u32,
    /// How many of them save a register there.
    pub spilling: usize,
}

impl<'a> Calls<'a> {
    pub fn new(kernel: &Kernel, probing: &'a Probing) -> Self {
        let mut calls = BTreeMap::<usize, Vec<&Call>>::new();
        for call in &probing.calls {
            let id = call.id + usize::from(call.side == Side::After);
            // Only a trap or a call that never returns can end a section.
            if kernel.sections.iter().all(|section| call.id + 1 != section.ids.end || id == call.id) {
                calls.entry(id).or_default().push(call);
            }
        }
        Self(calls)
    }

    /// What must hold the program's values before each instruction, for the sake of the calls.
    pub fn touched(&self) -> FxHashMap<usize, RegisterSet> {
        let all = |calls: &[&Call]| calls.iter().fold(RegisterSet::EMPTY, |all, call| all | call.touched());
        self.0.iter().map(|(&id, calls)| (id, all(calls))).collect()
    }

    /// How many uniform registers spare every call from saving one.
    pub fn uniform_registers(&self, probes: &[&ProbeCode]) -> usize {
        let count = |body: &body::Body| {
            body.runs
                .iter()
                .filter(|run| RegisterSet::UNIFORM.contains(run.first))
                .map(|run| usize::from(run.count))
                .sum()
        };
        probes.iter().flat_map(|probe| &probe.bodies).map(count).max().unwrap_or(0)
    }

    /// Adds the code of every call to `edits`. The probes may overwrite the uniform registers in `spare`.
    pub fn insert(
        &self,
        probes: &[&ProbeCode],
        room: &mut Room,
        spare: RegisterSet,
        (launch, tracking): (Launch, Tracking),
        edits: &mut Edits,
    ) -> Result<Inserted, Refusal> {
        let kernel = room.kernel;
        let mut sites = Sites::new(room, launch, tracking);
        // Threads that stand elsewhere may need a uniform register that is dead here.
        let shared = (RegisterSet::UNIFORM - spare) | room.uniform_predicates_in_use();
        for (index, block) in kernel.blocks().iter().enumerate() {
            if self.0.range(block.ids.clone()).next().is_none() {
                continue;
            }
            for (id, (live, in_flight)) in block.ids.clone().zip(room.states(index)) {
                for call in self.0.get(&id).into_iter().flatten() {
                    let exposed = live & in_flight.fresh;
                    let live = (room.as_live(live) - RegisterSet::OF_WARP) | shared;
                    let place =
                        Place { in_flight: &in_flight, usable: room.usable(&in_flight), live, exposed };
                    let code = sites.code(call, probes[call.probe], &place, id == 0)?;
                    let edits = match call.side {
                        Side::Entry => &mut edits.on_entry,
                        Side::Before => &mut edits.before,
                        Side::After => &mut edits.after,
                    };
                    edits.entry(call.id).or_default().extend(code);
                }
            }
        }
        let (inserted, claimed, bodies) = sites.finish();
        edits.bodies = bodies;
        (claimed & RegisterSet::GENERAL).iter().for_each(|register| room.claim(register.number()));
        Ok(inserted)
    }
}
