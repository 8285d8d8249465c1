//! Places a kernel's counters, and adds the code that keeps them.

use super::converged::{self, ConvergedPath, Kind};
use super::counters::{Counter, Counters};
use super::edits::{Edits, Usage};
use super::flush::flush;
use super::increment::{CounterCode, SPILL_BYTES};
use super::probes::Calls;
use super::probing::Probing;
use super::readout::Readout;
use super::scratch::{Scratch, Site, Strategy};
use super::storage::{Location, Storage, Weights};
use crate::analysis::Kernel;
use crate::types::{Refusal, Register};

/// The counters that the code keeps: those that were asked for, and then those of the converged path.
pub struct Placed {
    counters: Vec<Counter>,
    requested: usize,
    weights: Option<Weights>,
    path: Option<ConvergedPath>,
}

type Sites = Vec<Result<Site, Refusal>>;

impl Placed {
    pub fn new(kernel: &Kernel, requested: &Counters, strategy: Strategy) -> Self {
        let (mut counters, profile) = (requested.counters.clone(), requested.profile.as_ref());
        let mut weights =
            profile.zip(requested.weights()).map(|(it, each)| Weights { each, warps: it.warps() });
        let may_derive = requested.may_derive && strategy == Strategy::Fastest;
        let path = profile.filter(|_| may_derive).and_then(|it| ConvergedPath::new(kernel, &counters, it));
        if let Some((path, weights)) = path.as_ref().zip(weights.as_mut()) {
            (counters, weights.each) = (path.counters.clone(), path.weights.clone());
        }
        Self { counters, requested: requested.counters.len(), weights, path }
    }

    /// Gives each counter its storage, and a site in case that is memory.
    pub fn assign(
        &self,
        scratch: &mut Scratch,
        probing: &Probing,
        calls: &Calls,
    ) -> Result<(Storage, Sites), Refusal> {
        // Most warps on the converged path add nothing to memory, and so should prepare nothing for it.
        scratch.ones.take_if(|_| self.path.is_some());
        let sites = scratch.sites(&self.counters);
        let (weights, for_probes) = (self.weights.as_ref(), calls.uniform_registers());
        let ones = scratch.ones.filter(|_| calls.add_ones());
        let mut storage = Storage::assign(&self.counters, weights, &sites, scratch, probing, for_probes)?;
        if let Some(pair) = ones {
            (scratch.ones, storage.ones) = (ones, ones);
            scratch.claim(Register::General(pair).pair());
        }
        if let Some((path, weights)) = self.path.as_ref().filter(|it| it.holds_entry()).zip(weights) {
            let locating = path.edges.iter().filter(|edge| needs_base(edge.kind, edge.counter, &storage));
            storage.needs_base &=
                locating.map(|edge| u128::from(edge.weight)).sum::<u128>() > weights.warps.into();
        }
        Ok((storage, sites))
    }

    /// Adds the increments, the code at exits and the converged path. Returns how many increments spill a register.
    pub fn insert(
        &self,
        code: &CounterCode,
        sites: Sites,
        scratch: &Scratch,
        edits: &mut Edits,
        usage: &mut Usage,
    ) -> Result<usize, Refusal> {
        let (storage, mut increments, mut spilled) = (code.storage, Vec::new(), 0);
        for ((counter, site), &location) in self.counters.iter().zip(sites).zip(&storage.locations) {
            increments.push(match location {
                Location::Memory { slot } => {
                    let site = site?;
                    usage.registers |= site.registers();
                    usage.stack = usage.stack.max(if site.spills() { SPILL_BYTES } else { 0 });
                    spilled += usize::from(site.spills());
                    (site.id, code.add_to_memory(counter, &site, slot)?)
                }
                Location::Register { register, byte } => code.add_to_register(counter, register, byte)?,
            });
        }
        for (id, words) in &increments[..self.requested] {
            edits.before.entry(*id).or_default().extend(words);
        }
        // Where launches take different paths, some warps may count nothing although the mean is high.
        let may_be_idle = self.path.is_some() && self.rates().all(|rate| rate < 0.95);
        for group in &storage.exits {
            edits.epilogues.push((group.exits.clone(), flush(code, group, may_be_idle)?));
        }
        if let Some(path) = &self.path {
            let is_located_late = !storage.needs_base && !storage.in_memory().is_empty();
            edits.converged = converged::assemble(code.kernel, path, edits, &|edge| {
                let last = code.kernel.blocks()[edge.block].ids.end - 1;
                let (id, increment) =
                    edge.counter.map_or((last, &[][..]), |it| (increments[it].0, &increments[it].1));
                let locate = is_located_late && needs_base(edge.kind, edge.counter, storage);
                let located = if locate { code.locate(scratch.idle_scoreboard(id))? } else { Vec::new() };
                Ok((id, [&located, increment].concat()))
            })?;
        }
        Ok(spilled)
    }

    /// The updates that the profile predicts for each counter in a warp.
    fn rates(&self) -> impl Iterator<Item = f32> {
        self.weights
            .iter()
            .flat_map(|it| it.each.iter().map(|&weight| weight as f32 / it.warps.max(1) as f32))
    }

    /// The least share of warps that it predicts to update no counter.
    fn idle_share(&self) -> f32 {
        self.path.as_ref().map_or(0.0, |_| (1.0 - self.rates().sum::<f32>()).max(0.0))
    }

    pub fn readout(&self, storage: &Storage) -> Readout {
        let in_memory = self.rates().zip(&storage.locations).filter(|it| it.1.is_memory());
        Readout {
            slots: storage.slots[..self.requested].to_vec(),
            converged: self.path.as_ref().map(|path| path.conservation(&storage.slots)),
            in_memory: (storage.in_memory().start, in_memory.map(|it| it.0).collect()),
            idle_share: self.idle_share(),
            has_guesses: self.path.as_ref().is_some_and(|path| path.has_guesses),
        }
    }
}

/// Whether a warp needs the address of its set from this edge on, and may not have it yet. The general code always has it.
fn needs_base(kind: Kind, counter: Option<usize>, storage: &Storage) -> bool {
    kind == Kind::Leave || kind != Kind::Enter && counter.is_some_and(|it| storage.locations[it].is_memory())
}
