//! Flow conservation: as many warps leave each place as arrive there. So the edges of a spanning tree need no counters,
//! and their counts follow from those of the other edges (Knuth and Stevenson; Ball and Larus).

use std::cmp::Reverse;

use petgraph::unionfind::UnionFind;

/// The node for all that is not on the converged path: the general code, and warps that have not started or have ended.
pub const OUTSIDE: usize = 0;

/// The nodes at the start and at the end of the block with this position on the path.
pub fn nodes_of(position: usize) -> Ends {
    [2 * position + 1, 2 * position + 2]
}

/// The nodes that an edge leads from and to.
pub type Ends = [usize; 2];

/// Derives how often converged warps executed each block.
#[derive(Clone, Debug)]
pub struct Conservation {
    /// The index of each block on the path.
    pub blocks: Vec<usize>,
    /// The edges that have a counter, with its slot.
    pub measured: Vec<(Ends, u32)>,
    /// The tree's edges from the leaves inwards, each with the node at which it is the last unknown one.
    pub(super) derived: Vec<(Ends, usize)>,
}

impl Conservation {
    /// Chooses the tree among `edges` so that the costliest need no counter. Also says of each edge whether it does.
    pub fn new(blocks: Vec<usize>, edges: &[(Ends, u64)]) -> (Self, Vec<bool>) {
        let nodes = 2 * blocks.len() + 1;
        let mut order = Vec::from_iter(0..edges.len());
        order.sort_by_key(|&index| Reverse(edges[index].1));
        let (mut trees, mut at_node) = (UnionFind::new(nodes), vec![Vec::new(); nodes]);
        let mut needs_counter = vec![true; edges.len()];
        for (index, ends @ [from, to]) in order.into_iter().map(|index| (index, edges[index].0)) {
            if trees.union(from, to) {
                needs_counter[index] = false;
                at_node[from].push((ends, to));
                at_node[to].push((ends, from));
            }
        }
        let (mut derived, mut pending) = (Vec::new(), vec![(OUTSIDE, OUTSIDE)]);
        while let Some((node, parent)) = pending.pop() {
            for &(ends, child) in at_node[node].iter().filter(|&&(_, other)| other != parent) {
                derived.push((ends, child));
                pending.push((child, node));
            }
        }
        derived.reverse();
        (Self { blocks, measured: Vec::new(), derived }, needs_counter)
    }

    /// Adds to the `counts` of blocks what a launch of `warps` executed on the path, given the `sums` in its slots.
    /// False if an edge would have a negative count.
    pub fn add_executions(&self, sums: &[u64], warps: u64, counts: &mut [u64]) -> bool {
        // What has arrived at each node, less what has left it.
        let mut surplus = vec![0_i128; 2 * self.blocks.len() + 1];
        let mut pass = |surplus: &mut [i128], [from, to]: Ends, count: u64| {
            surplus[from] -= i128::from(count);
            surplus[to] += i128::from(count);
            if [from, to] == nodes_of(from / 2) {
                let block = self.blocks[from / 2];
                counts[block] = counts[block].saturating_add(count);
            }
        };
        if self.blocks[0] == 0 {
            pass(&mut surplus, [OUTSIDE, nodes_of(0)[0]], warps);
        }
        self.measured.iter().for_each(|&(ends, slot)| pass(&mut surplus, ends, sums[slot as usize]));
        self.derived.iter().all(|&(ends, node)| {
            let count = if node == ends[0] { surplus[node] } else { -surplus[node] };
            u64::try_from(count).map(|count| pass(&mut surplus, ends, count)).is_ok()
        })
    }
}
