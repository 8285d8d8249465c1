//! Estimates from a profile of blocks how often converged warps take each edge, and chooses the blocks to copy.

use super::ending::{self, Ending};
use crate::analysis::Kernel;
use crate::rewrite::profile::Profile;

/// Leaving the converged path costs about this many instructions. What is rarer than once in so many warps is left out.
pub const RARE: u64 = 32;

/// An edge between two blocks, and the converged warps that took it.
#[derive(Clone, Copy, Debug)]
pub struct Edge {
    pub from: usize,
    pub to: usize,
    pub is_taken_branch: bool,
    pub weight: u64,
}

/// Each list has an entry for each block.
pub struct Estimate {
    pub endings: Vec<Ending>,
    pub is_copied: Vec<bool>,
    /// Executions by converged warps, and those of them in which the warp exits.
    pub converged: Vec<u64>,
    pub exits: Vec<u64>,
    /// The edges between copied blocks that are worth having, in the order of their sources.
    pub edges: Vec<Edge>,
}

impl Estimate {
    pub fn new(kernel: &Kernel, profile: &Profile) -> Self {
        let (blocks, warps) = (0..kernel.blocks().len(), profile.warps());
        let endings = Vec::from_iter(blocks.clone().map(|block| Ending::of(kernel, block)));
        let converged =
            Vec::from_iter(blocks.clone().map(|it| profile.values[it] - profile.diverged(it).unwrap_or(0)));
        let edges_from = |from: usize| {
            let next = Some(from + 1).filter(|next| endings[from].falls_through() && blocks.contains(next));
            let ends = [(next, false), (endings[from].target(), true)].into_iter();
            ends.filter_map(move |(to, is_taken_branch)| {
                Some(Edge { from, to: to?, is_taken_branch, weight: 0 })
            })
        };
        let mut edges = Vec::from_iter(blocks.clone().flat_map(edges_from));
        let left_over = distribute(&mut edges, &converged);
        let exits = blocks.map(|block| if endings[block].exits() { left_over[block] } else { 0 }).collect();

        let is_common = |count: u64, among: u64| count > 0 && count.saturating_mul(RARE) >= among;
        let may_copy = ending::can_be_copied(kernel).into_iter().zip(&converged);
        let is_copied = may_copy.map(|(may, &count)| may && is_common(count, warps)).collect();
        edges.retain(|edge| is_common(edge.weight, converged[edge.from].min(warps)));
        let mut estimate = Self { endings, is_copied, converged, exits, edges };
        estimate.drop_broken_loops(warps);
        estimate
    }

    /// A loop in which warps keep leaving the path and coming back is cheaper in the general code as a whole. So this
    /// drops each block of a loop at which over a quarter of the flow crosses, and then looks at its neighbours again.
    fn drop_broken_loops(&mut self, warps: u64) {
        let mut touching = vec![Vec::new(); self.endings.len()];
        for edge in &self.edges {
            touching[edge.from].push((edge.to, edge.weight));
            touching[edge.to].push((edge.from, edge.weight));
        }
        let mut pending = Vec::from_iter(0..touching.len());
        while let Some(block) = pending.pop() {
            let flow_with = |is_counted: &dyn Fn(usize) -> bool| -> u128 {
                touching[block].iter().filter(|it| is_counted(it.0)).map(|it| u128::from(it.1)).sum()
            };
            if self.is_copied[block] && self.converged[block] / 2 > warps {
                let all = 2 * u128::from(self.converged[block]) - u128::from(self.exits[block]);
                let crossing = all - flow_with(&|other| self.is_copied[other]);
                if 4 * crossing > all - flow_with(&|other| other == block) {
                    self.is_copied[block] = false;
                    pending.extend(touching[block].iter().map(|it| it.0));
                }
            }
        }
        self.edges.retain(|edge| self.is_copied[edge.from] && self.is_copied[edge.to]);
    }
}

/// Gives `edges` as much weight as the `counts` of their blocks allow, and returns what is left to go out of each
/// block. An edge that is the last one out of its source or into its target has no choice, so those come first.
fn distribute(edges: &mut [Edge], counts: &[u64]) -> Vec<u64> {
    // Each block has two sides: 2n for what leaves it, and 2n + 1 for what arrives.
    let sides = |edge: &Edge| [2 * edge.from, 2 * edge.to + 1];
    let mut left = Vec::from_iter(counts.iter().flat_map(|&count| [count; 2]));
    let mut at_side = vec![Vec::new(); left.len()];
    for (index, edge) in edges.iter().enumerate() {
        sides(edge).into_iter().for_each(|side| at_side[side].push(index));
    }
    let (mut open, mut is_done) = (Vec::from_iter(at_side.iter().map(Vec::len)), vec![false; edges.len()]);
    let last_ones = at_side.iter().filter(|edges| edges.len() == 1).map(|edges| edges[0]);
    let mut pending = Vec::from_iter((0..edges.len()).rev().chain(last_ones));
    while let Some(index) = pending.pop() {
        if !std::mem::replace(&mut is_done[index], true) {
            let ends = sides(&edges[index]);
            edges[index].weight = left[ends[0]].min(left[ends[1]]);
            for side in ends {
                (left[side], open[side]) = (left[side] - edges[index].weight, open[side] - 1);
                if open[side] == 1 {
                    pending.extend(&at_side[side]);
                }
            }
        }
    }
    left.into_iter().step_by(2).collect()
}
