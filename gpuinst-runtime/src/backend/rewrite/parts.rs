//! Where a graph can be cut into parts that are launched one after the other.
//!
//! While anything subscribes to CUPTI, the driver spends 0.2 to 0.5 µs on each kernel node before it starts the first
//! (H200, driver 580). A short first part starts at once, and the GPU works on each part while the next is launched.

use std::ops::Range;

/// A node keeps the GPU busy for 1 µs at least, so each part hides the launch of one that is four times as long.
const LENGTHS: [usize; 3] = [12, 48, 192];
/// Each cut costs the GPU about 2 µs, and a shorter rest takes less than that to launch.
const SHORTEST_REST: usize = 20;

/// The parts of a graph whose nodes have these `dependencies`, each by its index. All of a part depends on all of the
/// one before it, so nodes that could run side by side still can.
pub fn parts(dependencies: &[Vec<usize>]) -> Vec<Range<usize>> {
    let (count, mut parts, mut start) = (dependencies.len(), Vec::new(), 0);
    let mut cuts = cuts(dependencies).into_iter();
    for length in LENGTHS {
        let Some(cut) = cuts.find(|&cut| cut >= start + length && cut + SHORTEST_REST <= count) else {
            break;
        };
        parts.push(std::mem::replace(&mut start, cut)..cut);
    }
    parts.push(start..count);
    parts
}

/// The indices at which each earlier node leads to the one before the index, and that leads to each later node.
fn cuts(dependencies: &[Vec<usize>]) -> Vec<usize> {
    let count = dependencies.len();
    let mut first_dependent = vec![count; count];
    for (node, own) in dependencies.iter().enumerate().rev() {
        if own.iter().any(|&other| other >= node) {
            return Vec::new();
        }
        own.iter().for_each(|&other| first_dependent[other] = node);
    }
    let mut leads_to_all = vec![false; count];
    let mut earliest = Some(count);
    for node in (0..count).rev() {
        leads_to_all[node] = earliest >= Some(node);
        earliest = earliest.min(dependencies[node].iter().copied().max());
    }
    let mut latest = 0;
    let is_joint = |&node: &usize| {
        let follows_all = latest <= node;
        latest = latest.max(first_dependent[node]);
        follows_all && leads_to_all[node]
    };
    (0..count).filter(is_joint).map(|node| node + 1).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chain(count: usize) -> Vec<Vec<usize>> {
        (0..count).map(|node| Vec::from_iter(node.checked_sub(1))).collect()
    }

    #[test]
    fn a_chain_is_cut_into_parts_that_grow() {
        assert_eq!(parts(&chain(31)), Vec::from_iter(Some(0..31)));
        assert_eq!(parts(&chain(200)), [0..12, 12..60, 60..200]);
        assert_eq!(parts(&chain(9000)), [0..12, 12..60, 60..252, 252..9000]);
    }

    #[test]
    fn a_cut_never_orders_two_nodes_that_were_not_ordered() {
        // Every graph of six nodes whose edges lead forwards.
        const COUNT: usize = 6;
        for edges in 0..1_u32 << (COUNT * (COUNT - 1) / 2) {
            let of = |node: usize| {
                let first = node * node.saturating_sub(1) / 2;
                Vec::from_iter((0..node).filter(|other| edges >> (first + other) & 1 == 1))
            };
            let dependencies = Vec::from_iter((0..COUNT).map(of));
            let mut ancestors = [0_u32; COUNT];
            for node in 0..COUNT {
                ancestors[node] = dependencies[node].iter().fold(1 << node, |all, &it| all | ancestors[it]);
            }
            let is_ordered =
                |&cut: &usize| ancestors[cut - 1..].iter().all(|all| all.trailing_ones() >= cut as u32);
            assert_eq!(
                cuts(&dependencies),
                Vec::from_iter((1..=COUNT).filter(is_ordered)),
                "{dependencies:?}"
            );
        }
    }

    #[test]
    fn nodes_that_were_added_before_their_dependencies_are_not_cut() {
        let mut nodes = chain(100);
        (nodes[0], nodes[99]) = (vec![99], Vec::new());
        assert_eq!(parts(&nodes).len(), 1);
    }
}
