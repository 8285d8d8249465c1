//! The edges of the converged path, and the counters that it needs.

use super::conservation::{Conservation, Ends, OUTSIDE, nodes_of};
use super::ending::Ending;
use super::estimate::{Estimate, RARE};
use crate::analysis::Kernel;
use crate::rewrite::counters::{Counter, Unit};
use crate::rewrite::profile::Profile;

/// The edges that belong to one block. A number is the block to which the edge leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// From the general code to its start.
    Enter,
    /// From its start to its last instruction.
    Body,
    Next(usize),
    Taken(usize),
    /// All the threads exit.
    Exit,
    /// To its last instruction in the general code.
    Leave,
}

#[derive(Clone, Copy, Debug)]
pub struct Edge {
    pub block: usize,
    pub kind: Kind,
    /// How often the profile says that it is taken.
    pub weight: u64,
    /// The index of its counter, if it has one.
    pub counter: Option<usize>,
    ends: Ends,
}

pub struct ConvergedPath {
    pub endings: Vec<Ending>,
    /// In the order of their blocks.
    pub edges: Vec<Edge>,
    /// The counter of each block in the general code, and then those of the edges.
    pub counters: Vec<Counter>,
    /// The updates that the profile predicts for each counter.
    pub weights: Vec<u64>,
    /// Whether some of those are guesses, for want of a profile that shows where warps diverge.
    pub has_guesses: bool,
    conservation: Conservation,
}

impl ConvergedPath {
    /// `counters` and `profile` have an entry for each block. `None` if no block is worth copying.
    pub fn new(kernel: &Kernel, counters: &[Counter], profile: &Profile) -> Option<Self> {
        let estimate = Estimate::new(kernel, profile);
        let blocks = Vec::from_iter((0..counters.len()).filter(|&block| estimate.is_copied[block]));
        blocks.first()?;
        // Until a busy loop is known not to diverge, its counters get registers as if it sometimes did.
        let guess = |block: usize| {
            let guess = profile.values[block] / RARE;
            if profile.diverged(block).is_none() && guess >= profile.warps() { guess } else { 0 }
        };
        let has_guesses = blocks.iter().any(|&block| guess(block) > 0);
        let mut edges = edges(&estimate, &blocks, profile.warps(), guess);

        // An edge that needs a stub of its own also costs branches, and an exit costs a test in every warp.
        let cost = |edge: &Edge| match edge.kind {
            Kind::Body | Kind::Next(_) => edge.weight,
            Kind::Exit if estimate.endings[edge.block] == Ending::Exit => edge.weight,
            Kind::Exit => edge.weight.saturating_mul(3).saturating_add(estimate.converged[edge.block] / 8),
            Kind::Enter | Kind::Taken(_) | Kind::Leave => edge.weight.saturating_mul(3),
        };
        let costs = Vec::from_iter(edges.iter().map(|edge| (edge.ends, cost(edge))));
        let (conservation, needs_counter) = Conservation::new(blocks, &costs);

        let in_general_code = |block: usize| match estimate.is_copied[block] {
            true => profile.values[block] - estimate.converged[block] + guess(block),
            false => profile.values[block],
        };
        let (mut weights, mut counters) =
            (Vec::from_iter((0..counters.len()).map(in_general_code)), counters.to_vec());
        for (edge, _) in edges.iter_mut().zip(needs_counter).filter(|it| it.1) {
            let ids = |block: usize| &kernel.blocks()[block].ids;
            let (block, before) = match edge.kind {
                Kind::Body => (edge.block, None),
                Kind::Enter => (edge.block, Some(ids(edge.block).start)),
                Kind::Next(to) | Kind::Taken(to) => (to, Some(ids(to).start)),
                Kind::Exit | Kind::Leave => (edge.block, Some(ids(edge.block).end - 1)),
            };
            edge.counter = Some(counters.len());
            counters.push(Counter { block, unit: Unit::Warps, guard: None, before });
            weights.push(edge.weight);
        }
        Some(Self { endings: estimate.endings, edges, counters, weights, has_guesses, conservation })
    }

    /// Whether warps start on it.
    pub fn holds_entry(&self) -> bool {
        self.edges[0].block == 0
    }

    /// How its counts are derived, once each counter has one of these `slots`.
    pub fn conservation(&self, slots: &[u32]) -> Conservation {
        let measured = self.edges.iter().filter_map(|edge| Some((edge.ends, slots[edge.counter?])));
        Conservation { measured: measured.collect(), ..self.conservation.clone() }
    }
}

/// The edges of `blocks`, of which none has a counter yet. What no edge between them accounts for enters or leaves.
fn edges(estimate: &Estimate, blocks: &[usize], warps: u64, guess: impl Fn(usize) -> u64) -> Vec<Edge> {
    let mut entering = estimate.converged.clone();
    estimate.edges.iter().for_each(|edge| entering[edge.to] -= edge.weight);
    entering[0] = entering[0].saturating_sub(warps);
    let (mut edges, mut between) = (Vec::new(), estimate.edges.iter().peekable());
    for (position, &block) in blocks.iter().enumerate() {
        let (ending, [start, end]) = (estimate.endings[block], nodes_of(position));
        let mut add = |kind, ends, weight| edges.push(Edge { block, kind, weight, counter: None, ends });
        add(Kind::Enter, [OUTSIDE, start], entering[block].saturating_add(guess(block)));
        add(Kind::Body, [start, end], estimate.converged[block]);
        if ending.exits() {
            add(Kind::Exit, [end, OUTSIDE], estimate.exits[block]);
        }
        let mut leaving = estimate.converged[block] - estimate.exits[block];
        let mut missing = usize::from(ending.falls_through()) + usize::from(ending.target().is_some());
        while let Some(edge) = between.next_if(|edge| edge.from == block) {
            let kind = if edge.is_taken_branch { Kind::Taken } else { Kind::Next };
            add(kind(edge.to), [end, nodes_of(blocks.partition_point(|&it| it < edge.to))[0]], edge.weight);
            (leaving, missing) = (leaving - edge.weight, missing - 1);
        }
        if missing > 0 || ending.may_diverge() {
            add(Kind::Leave, [end, OUTSIDE], leaving.saturating_add(guess(block)));
        }
    }
    edges
}
