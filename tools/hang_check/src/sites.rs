//! The places at which a warp can stay for ever.

use std::ops::Range;

use gpuinst_checks::code;
use gpuinst_core::{Family, Function, Instruction};

/// A loop with a test of an mbarrier and at most so many instructions does nothing but wait for that.
const LONGEST_POLL: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Site {
    Barrier,
    Mbarrier,
    ClusterBarrier,
    /// `__syncwarp`, or the start of a shuffle or a vote.
    Collective,
    /// `griddepcontrol.wait`.
    EarlierGrid,
    /// The last instruction of a round.
    Loop,
    /// No warp stays here, but others may wait for it to come.
    Arrival,
}

impl Site {
    /// What it is if it is one.
    pub fn of(at: &Instruction) -> Self {
        let has = |modifier| at.opcode().has_modifier(modifier);
        match at.family() {
            Family::BAR if !has("ARV") => Self::Barrier,
            Family::SYNCS if has("PHASECHK") => Self::Mbarrier,
            Family::SYNCS if has("ARRIVE") => Self::Arrival,
            Family::UCGABAR_WAIT => Self::ClusterBarrier,
            Family::WARPSYNC => Self::Collective,
            Family::ACQBULK => Self::EarlierGrid,
            _ => Self::Loop,
        }
    }
}

/// Edges without which the graph has no cycle, each from its source to its target.
fn back_edges(successors: &[Vec<usize>]) -> Vec<(usize, usize)> {
    let (mut is_seen, mut is_open) = (vec![false; successors.len()], vec![false; successors.len()]);
    let (mut path, mut edges) = (vec![(0, successors[0].iter())], Vec::new());
    (is_seen[0], is_open[0]) = (true, true);
    while let Some((block, rest)) = path.last_mut() {
        match rest.next() {
            Some(&next) if is_open[next] => edges.push((*block, next)),
            Some(&next) if !is_seen[next] => {
                (is_seen[next], is_open[next]) = (true, true);
                path.push((next, successors[next].iter()));
            }
            Some(_) => {}
            None => {
                is_open[*block] = false;
                path.pop();
            }
        }
    }
    edges
}

pub fn of<'a>(function: &Function<'a>) -> Vec<(&'a Instruction, Site)> {
    let (code, blocks) = (function.instructions(), Vec::from_iter(function.blocks()));
    let ids = |block: usize| -> Range<usize> {
        let first = blocks[block].first().id() - code[0].id();
        first..first + blocks[block].instructions().len()
    };
    let mut chosen = vec![false; code.len()];
    for (from, to) in back_edges(&code::successors(function)) {
        let body = ids(to).start..ids(from).end;
        let poll =
            body.clone().find(|&at| body.len() <= LONGEST_POLL && Site::of(&code[at]) == Site::Mbarrier);
        chosen[poll.unwrap_or(body.end - 1)] = true;
    }
    // A collective of the whole warp waits only for threads that are at some other site.
    let always = |at: &Instruction, site| match site {
        Site::Loop | Site::Mbarrier => false,
        Site::Collective => !at.opcode().has_modifier("ALL"),
        _ => true,
    };
    let all = code.iter().zip(chosen).map(|(at, is_chosen)| (at, Site::of(at), is_chosen));
    all.filter(|&(at, site, is_chosen)| is_chosen || always(at, site))
        .map(|(at, site, _)| (at, site))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::back_edges;

    #[test]
    fn each_cycle_has_a_back_edge_and_a_join_has_none() {
        // A diamond within a loop, whose left side is a loop too. No path leads to the last block.
        let successors = [vec![1, 2], vec![1, 3], vec![3], vec![0, 4], vec![], vec![5]];
        assert_eq!(back_edges(&successors), [(1, 1), (3, 0)]);
    }
}
