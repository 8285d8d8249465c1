//! What the replays of graphs allocate, free and copy.

use super::{A, B, Rig};
use crate::tests::rig::to;
use gpuinst_api::Change::{self, Freed, Made};
use gpuinst_cuda::IN_GRAPH;
use gpuinst_cuda::NodeWork::{self, Allocate, Free, Other};
use gpuinst_cuda::Transfer;
use gpuinst_cuda::{GraphExec, Node, Stream};
use gpuinst_sass::AccessKind::Store;

/// Nodes that are no kernels have handles above this.
const FIRST_NODE: u64 = 1 << 40;

impl Rig {
    /// A chain of nodes, in which `Other` is a kernel. With `is_reversed`, each depends on the one after it.
    fn instantiate(&self, works: &[NodeWork], is_reversed: bool) -> GraphExec {
        let kernels = works.iter().filter(|&work| *work == Other).count();
        let graph = self.program.graph(&vec![("small", 1); kernels]);
        let mut kernels = self.program.gpu().graphs[&graph].clone().into_iter().map(|node| node.0);
        let handle = |(index, work): (usize, &NodeWork)| match work {
            Other => kernels.next().unwrap(),
            _ => Node(FIRST_NODE as usize + graph.0 * 100 + index),
        };
        let handles: Vec<Node> = works.iter().enumerate().map(handle).collect();
        let node = |(index, work): (usize, &NodeWork)| {
            let needed = handles.get(if is_reversed { index + 1 } else { index.wrapping_sub(1) });
            (handles[index], needed.copied(), work.clone())
        };
        self.program.gpu().mixed_graphs.insert(graph, works.iter().enumerate().map(node).collect());
        self.program.instantiate(graph, 0)
    }

    /// Gives what was made and freed, each with the first launch after it.
    fn replay(&self, exec: GraphExec, code: u32) -> Vec<(Change, u64, u64)> {
        self.program.gpu().launch_error = Some(code).filter(|&code| code != 0);
        assert_eq!(self.program.try_replay(exec, Stream::LEGACY), code);
        let launches = std::mem::take(&mut *self.tool.launches.lock());
        let heard = self.heard().into_iter().zip(launches).map(|((change, at), launch)| (change, at, launch));
        heard.filter(|it| matches!(it.0, Made | Freed)).collect()
    }
}

fn memset(address: u64) -> NodeWork {
    NodeWork::Transfer(vec![Transfer::new(IN_GRAPH, Store, address..address + 8)])
}

#[test]
fn each_replay_makes_and_frees_its_memory_between_its_kernels() {
    let rig = Rig::new(256, 1 << 20);
    let exec =
        rig.instantiate(&[Allocate(A..A + 100), Other, Free(A), Other, Allocate(A..A + 8), Other], false);
    assert_eq!(rig.live(), []);
    for first in [0, 3] {
        assert_eq!(rig.replay(exec, 0), [(Made, A, first), (Freed, A, first + 1), (Made, A, first + 2)]);
        assert_eq!(rig.call("cuMemFreeAsync", &[A, 0]), [A, 0]);
        assert!(!rig.tool.live.lock().contains_key(&A));
        rig.tool.launches.lock().clear();
        rig.heard();
    }
}

#[test]
fn nodes_keep_their_choices_until_an_allocation_is_made_or_freed() {
    let rig = Rig::new(0, 0);
    let (exec, allocating) =
        (rig.instantiate(&[memset(A), Other], false), rig.instantiate(&[Allocate(B..B + 8)], false));
    let twice = || {
        (0..2).for_each(|_| drop(rig.replay(exec, 0)));
        assert_eq!(rig.transfers(), [(Store, A, 8); 2]);
        std::mem::take(&mut *rig.tool.offers.lock())
    };
    // The first replay finds the variables of the kernel's module.
    assert_eq!([twice(), twice()], [vec![0, 1], vec![]]);
    rig.replay(allocating, 0);
    assert_eq!(twice(), [4]);
    rig.call("cuMemFreeAsync", &[B, 0]);
    assert_eq!(twice(), [6]);
}

#[test]
fn memory_lasts_through_the_replay_if_the_nodes_were_not_added_in_their_order() {
    let rig = Rig::new(0, 0);
    let exec = rig.instantiate(&[Free(A), Other, Other, Allocate(A..A + 100)], true);
    assert_eq!(rig.replay(exec, 0), [(Made, A, 0), (Freed, A, 2)]);
}

#[test]
fn a_replay_that_the_driver_refuses_frees_nothing() {
    let rig = Rig::new(0, 0);
    rig.replay(rig.instantiate(&[Allocate(A..A + 100)], false), 0);
    let frees = rig.instantiate(&[Free(A), Other], false);
    for (code, is_live) in [(1, true), (0, false)] {
        rig.replay(frees, code);
        assert_eq!(rig.tool.live.lock().contains_key(&A), is_live);
    }
}

#[test]
fn the_transfers_of_a_replay_are_those_of_its_latest_parameters() {
    let rig = Rig::new(0, 0);
    let exec = rig.instantiate(&[memset(A), Other], false);
    let (graph, node) = rig
        .program
        .gpu()
        .mixed_graphs
        .iter()
        .map(|(&graph, nodes)| (graph, nodes[0].0.0 as u64))
        .next()
        .unwrap();
    let after = |name, arguments: &[u64]| {
        rig.call(name, &[&[exec.0 as u64], arguments].concat());
        rig.replay(exec, 0);
        rig.transfers()
    };
    assert_eq!(after("cuGraphNodeSetEnabled", &[node, 0]), []);
    assert_eq!(after("cuGraphNodeSetEnabled", &[node, 1]), [(Store, A, 8)]);
    let mut params = [B, 0, 4 << 32, 5, 1];
    assert_eq!(after("cuGraphExecMemsetNodeSetParams", &[node, to(&mut params), 0]), [(Store, B, 20)]);
    rig.program.gpu().mixed_graphs.get_mut(&graph).unwrap()[0].2 = memset(B + 8);
    assert_eq!(after("cuGraphExecUpdate_v2", &[graph.0 as u64, 0]), [(Store, B + 8, 8)]);
    assert_eq!(after("cuGraphExecDestroy", &[]), []);
}
