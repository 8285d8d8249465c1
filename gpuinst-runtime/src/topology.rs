//! Our copy of the nodes of an executable graph, which the driver cannot be asked for.

use anyhow::{Result, bail, ensure};
use gpuinst_cuda::{Driver, Graph, KernelNode, Node, NodeKind};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

const UNPAIRED: &str = "the nodes of an update could not be paired";
const UNKNOWN: &str = "a node that we do not know was updated";

/// A kernel node of an executable graph.
pub struct GraphKernel {
    pub handle: Node,
    /// What the program has it launch.
    pub launch: KernelNode,
    pub is_enabled: bool,
    /// Kernels may change its arguments, and a change from the host would undo that.
    pub is_device_updatable: bool,
    /// Whether it waits for any other node.
    pub has_predecessor: bool,
    /// Whether it is in the body of a conditional node, and so runs any number of times in a replay.
    pub is_conditional: bool,
}

/// The bodies of the program's conditional nodes, which the driver tells only when a node is added.
#[derive(Default)]
pub struct Bodies(Mutex<FxHashMap<Node, (Graph, Vec<Graph>)>>);

impl Bodies {
    pub fn add(&self, graph: Graph, node: Node, bodies: Vec<Graph>) {
        self.0.lock().insert(node, (graph, bodies));
    }

    /// Forgets the nodes of which `is_gone` holds, given the graph that each is in, and those in their bodies.
    pub fn forget(&self, is_gone: &dyn Fn(Graph, Node) -> bool) {
        let gone = Vec::from_iter(self.0.lock().extract_if(|&node, entry| is_gone(entry.0, node)));
        gone.iter().for_each(|(_, (_, bodies))| self.forget(&|graph, _| bodies.contains(&graph)));
    }

    fn of(&self, node: Node) -> Option<Vec<Graph>> {
        self.0.lock().get(&node).map(|entry| entry.1.clone())
    }
}

/// What holds for all the nodes of a child graph or a body.
#[derive(Clone, Copy, Default)]
struct Within {
    is_preceded: bool,
    is_conditional: bool,
}

/// A node, by its index among the kernels or the levels.
#[derive(Clone, Copy)]
enum Place {
    Kernel(usize),
    Child(usize),
    Other,
}

#[derive(Default)]
pub struct Topology {
    /// The kernel nodes in the order in which they were added, those of child graphs and bodies included.
    pub kernels: Vec<GraphKernel>,
    /// The nodes of each child graph, and last those of the graph itself. They are in the order in which an
    /// update pairs them with another graph's: from the nodes that nothing depends on, through each one's
    /// dependencies in turn. A conditional node is like a child graph that holds a child for each body.
    levels: Vec<Vec<Place>>,
    places: FxHashMap<Node, Place>,
    /// Whether it has a conditional node whose kernels are left out.
    pub has_unknown_bodies: bool,
    /// Whether it has any but kernels, copies, memsets and empty nodes.
    pub has_special_nodes: bool,
}

impl Topology {
    pub fn read(driver: &dyn Driver, bodies: &Bodies, graph: Graph) -> Result<Self> {
        let mut topology = Self::default();
        topology.read_level((driver, bodies), graph, Within::default()).map(|_| topology)
    }

    /// Gives the index of the new level.
    fn read_level(
        &mut self,
        from @ (driver, bodies): (&dyn Driver, &Bodies),
        graph: Graph,
        Within { is_preceded, is_conditional }: Within,
    ) -> Result<usize> {
        let handles = driver.nodes(graph)?;
        let index_of: FxHashMap<Node, usize> =
            handles.iter().enumerate().map(|(index, &node)| (node, index)).collect();
        let (mut places, mut dependencies) = (Vec::new(), Vec::<Vec<usize>>::new());
        for handle in handles {
            let own = driver.dependencies(handle)?;
            let has_predecessor = is_preceded || !own.is_empty();
            let kind = driver.node_kind(handle)?;
            self.has_special_nodes |= !matches!(kind, NodeKind::Kernel { .. } | NodeKind::Transfer);
            let place = match kind {
                NodeKind::Kernel { launch, is_device_updatable } => {
                    let kernel = GraphKernel {
                        handle,
                        launch,
                        is_enabled: true,
                        is_device_updatable,
                        has_predecessor,
                        is_conditional,
                    };
                    self.kernels.push(kernel);
                    Place::Kernel(self.kernels.len() - 1)
                }
                NodeKind::Child(child) => {
                    let within = Within { is_preceded: has_predecessor, is_conditional };
                    Place::Child(self.read_level(from, child, within)?)
                }
                NodeKind::Conditional if bodies.of(handle).is_some() => {
                    // In a loop, even the first node of a body follows the others.
                    let within = Within { is_preceded: true, is_conditional: true };
                    let levels = bodies
                        .of(handle)
                        .into_iter()
                        .flatten()
                        .map(|body| self.read_level(from, body, within).map(Place::Child));
                    let levels = levels.collect::<Result<_>>()?;
                    self.levels.push(levels);
                    Place::Child(self.levels.len() - 1)
                }
                other => {
                    self.has_unknown_bodies |= other == NodeKind::Conditional;
                    Place::Other
                }
            };
            self.places.insert(handle, place);
            places.push(place);
            dependencies.push(own.iter().filter_map(|node| index_of.get(node).copied()).collect());
        }
        self.levels.push(pairing_order(&dependencies).into_iter().map(|index| places[index]).collect());
        Ok(self.levels.len() - 1)
    }

    /// Follows an update of the whole graph, or of the child graph in `node`, from `new`. The nodes keep their
    /// handles. Gives the indices of the kernel nodes that were updated.
    pub fn update(&mut self, node: Option<Node>, mut new: Self) -> Result<Vec<usize>> {
        let level = match node.map(|node| self.places.get(&node)) {
            None => self.levels.len() - 1,
            Some(Some(&Place::Child(level))) => level,
            Some(_) => bail!(UNKNOWN),
        };
        let (mut levels, mut updated) = (vec![(level, new.levels.len() - 1)], Vec::new());
        while let Some((ours, theirs)) = levels.pop() {
            ensure!(self.levels[ours].len() == new.levels[theirs].len(), UNPAIRED);
            for pair in self.levels[ours].iter().zip(&new.levels[theirs]) {
                match pair {
                    (&Place::Kernel(ours), &Place::Kernel(theirs)) => {
                        self.kernels[ours].launch = std::mem::take(&mut new.kernels[theirs].launch);
                        updated.push(ours);
                    }
                    (&Place::Child(ours), &Place::Child(theirs)) => levels.push((ours, theirs)),
                    (Place::Other, Place::Other) => {}
                    _ => bail!(UNPAIRED),
                }
            }
        }
        Ok(updated)
    }

    /// The index of a kernel node among the kernels.
    pub fn index_of(&self, node: Node) -> Result<usize> {
        let Some(&Place::Kernel(index)) = self.places.get(&node) else { bail!(UNKNOWN) };
        Ok(index)
    }

    /// The kernel nodes that a replay runs, with their indices.
    pub fn enabled(&self) -> impl Iterator<Item = (usize, &GraphKernel)> {
        self.kernels.iter().enumerate().filter(|(_, node)| node.is_enabled)
    }

    pub fn holds(&self, node: Node) -> bool {
        self.places.contains_key(&node)
    }
}

fn pairing_order(dependencies: &[Vec<usize>]) -> Vec<usize> {
    let mut is_last = vec![true; dependencies.len()];
    dependencies.iter().flatten().for_each(|&index| is_last[index] = false);
    let mut order: Vec<usize> = (0..dependencies.len()).filter(|&index| is_last[index]).collect();
    let (mut is_listed, mut next) = (is_last, 0);
    while let Some(&index) = order.get(next) {
        order.extend(
            dependencies[index].iter().filter(|&&index| !std::mem::replace(&mut is_listed[index], true)),
        );
        next += 1;
    }
    order
}
