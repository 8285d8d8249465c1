//! What the replays of graphs allocate, free and copy.
//!
//! A replay's kernels get their launch numbers in the order in which their nodes were added. Its other nodes take
//! effect between them, in that same order. Where it agrees with the graph's edges, a node that comes after a free
//! is not sure to run before it, and one that comes before an allocation is not sure to run after it.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use gpuinst_cuda::{Driver, ExecChange, Graph, GraphExec, Node, NodeWork};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

pub type Places = Arc<FxHashMap<Node, usize>>;

struct Step {
    work: NodeWork,
    /// How far back each node is that it depends on. A negative one was added later.
    dependencies: Vec<isize>,
    /// For a child graph, how many steps after this one are its nodes.
    nested: usize,
    is_enabled: bool,
}

/// The nodes of an executable graph, each child graph's after the node that holds it.
#[derive(Default)]
struct Steps {
    all: Vec<Step>,
    index: Places,
    /// Whether any allocates or frees.
    has_memory: bool,
    /// Whether they are not known to come in an order in which they can run.
    is_unordered: bool,
}

impl Steps {
    fn read(driver: &dyn Driver, graph: Graph) -> Option<Self> {
        let mut steps = Self::default();
        steps.append(driver, graph).map(|()| steps)
    }

    fn append(&mut self, driver: &dyn Driver, graph: Graph) -> Option<()> {
        let nodes = driver.nodes(graph).ok()?;
        let places: FxHashMap<Node, isize> = nodes.iter().copied().zip(0..).collect();
        for (node, place) in nodes.into_iter().zip(0..) {
            let (work, dependencies) = (driver.node_work(node), driver.dependencies(node).ok()?);
            let dependencies =
                Vec::from_iter(dependencies.iter().filter_map(|it| Some(place - places.get(it)?)));
            self.is_unordered |= dependencies.iter().any(|&back| back < 0);
            let (at, child) = (self.all.len(), if let NodeWork::Child(it) = work { Some(it) } else { None });
            self.has_memory |= matches!(work, NodeWork::Allocate(_) | NodeWork::Free(_));
            Arc::make_mut(&mut self.index).insert(node, at);
            self.all.push(Step { work, dependencies, nested: 0, is_enabled: true });
            child.into_iter().try_for_each(|child| self.append(driver, child))?;
            self.all[at].nested = self.all.len() - at - 1;
        }
        Some(())
    }

    /// Gives the steps in `range` the work of `new`. The nodes keep their handles.
    fn update(&mut self, range: Range<usize>, new: Vec<Step>) {
        let old = &mut self.all[range];
        let shape = |it: &Step| (std::mem::discriminant(&it.work), it.nested, it.dependencies.clone());
        let is_paired = old.iter().map(shape).eq(new.iter().map(shape));
        self.is_unordered |= !is_paired;
        let mut works = new.into_iter().map(|step| step.work);
        for step in old {
            // Otherwise it is not known which node has which transfer, and so which of them are disabled.
            let is_usable = |work: &NodeWork| is_paired || !matches!(work, NodeWork::Transfer(_));
            step.work = works.next().filter(is_usable).unwrap_or(NodeWork::Other);
        }
    }

    /// What a replay does, each with the index of the first node that it comes before.
    fn schedule(&self) -> VecDeque<(usize, NodeWork)> {
        let matters = |it: &Step| it.is_enabled && !matches!(it.work, NodeWork::Other | NodeWork::Child(_));
        let steps = self.all.iter().enumerate().filter(|it| matters(it.1));
        let mut due: Vec<_> = steps.map(|(at, step)| (at, step.work.clone())).collect();
        if self.is_unordered {
            // All its memory counts as live throughout. Allocations that share addresses are joined, and stay.
            let made = due
                .iter()
                .filter_map(|it| if let NodeWork::Allocate(range) = &it.1 { Some(range) } else { None });
            let mut made: Vec<_> = made.cloned().collect();
            made.sort_by_key(|range| range.start);
            let are_joined = made.windows(2).any(|pair| pair[1].start < pair[0].end);
            due.retain(|it| !(are_joined && matches!(it.1, NodeWork::Free(_))));
            for (at, work) in &mut due {
                *at = if matches!(work, NodeWork::Allocate(_)) { 0 } else { usize::MAX };
            }
            due.sort_by_key(|it| (it.0, matches!(it.1, NodeWork::Free(_))));
        }
        due.into()
    }
}

/// The executable graphs that allocate, free or copy.
#[derive(Default)]
pub struct Graphs(Mutex<FxHashMap<GraphExec, Steps>>);

impl Graphs {
    /// The index of each node of `exec`, and what a replay does. `None` if that is of no interest.
    pub fn replay(
        &self,
        exec: GraphExec,
        wants_transfers: bool,
    ) -> Option<(Places, VecDeque<(usize, NodeWork)>)> {
        let all = self.0.lock();
        all.get(&exec)
            .filter(|it| wants_transfers || it.has_memory)
            .map(|it| (it.index.clone(), it.schedule()))
    }

    /// `exec` has been instantiated from `graph`.
    pub fn read(&self, driver: &dyn Driver, (exec, graph): (GraphExec, Graph), wants_transfers: bool) {
        let matters = |(_, work): &(_, NodeWork)| wants_transfers || !matches!(work, NodeWork::Transfer(_));
        match Steps::read(driver, graph).filter(|steps| steps.schedule().iter().any(matters)) {
            Some(steps) => drop(self.0.lock().insert(exec, steps)),
            None => self.forget(exec),
        }
    }

    pub fn forget(&self, exec: GraphExec) {
        self.0.lock().remove(&exec);
    }

    pub fn change(&self, driver: &dyn Driver, exec: GraphExec, change: &ExecChange) {
        match *change {
            ExecChange::Graph { child, graph } => self.update(driver, exec, child, graph),
            ExecChange::Transfers { node, ref transfers } => self.change_step(exec, node, |step| {
                if let NodeWork::Transfer(old) = &mut step.work {
                    old.clone_from(transfers);
                }
            }),
            ExecChange::Enabled { node, is_enabled } => self.change_step(exec, node, |step| {
                step.is_enabled = is_enabled || !matches!(step.work, NodeWork::Transfer(_))
            }),
            ExecChange::Kernel { .. } => {}
        }
    }

    fn update(&self, driver: &dyn Driver, exec: GraphExec, child: Option<Node>, graph: Graph) {
        if !self.0.lock().contains_key(&exec) {
            return;
        }
        let new = Steps::read(driver, graph).unwrap_or_default();
        if let Some(steps) = self.0.lock().get_mut(&exec) {
            let range = match child.map(|node| steps.index.get(&node)) {
                None => 0..steps.all.len(),
                Some(Some(&at)) => at + 1..at + 1 + steps.all[at].nested,
                Some(None) => return,
            };
            steps.update(range, new.all);
        }
    }

    fn change_step(&self, exec: GraphExec, node: Node, change: impl FnOnce(&mut Step)) {
        if let Some(steps) = self.0.lock().get_mut(&exec)
            && let Some(&at) = steps.index.get(&node)
        {
            change(&mut steps.all[at]);
        }
    }
}
