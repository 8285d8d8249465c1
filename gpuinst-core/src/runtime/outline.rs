//! Our copy of the nodes of an executable graph, which the driver cannot be asked for.

use anyhow::{Result, ensure};
use rustc_hash::FxHashMap;

use super::pool::Loan;
use crate::Launch;
use crate::cuda::{Driver, Graph, KernelNode, Node, NodeKind};

/// A kernel node of an executable graph.
pub struct Slot {
    pub handle: Node,
    /// What the program has it launch.
    pub launch: KernelNode,
    pub is_enabled: bool,
    /// The launch for which it was pointed at instrumented code, and where that code counts.
    pub armed: Option<(Launch, Loan)>,
}

enum Content {
    Kernel(Slot),
    Child(Outline),
    Other(NodeKind),
}

/// A graph's nodes in the order in which they were added.
pub struct Outline {
    nodes: Vec<(Node, Content)>,
    /// Their indices in the order in which an update pairs them with another graph's: from the
    /// nodes that nothing depends on, through each one's dependencies in turn.
    pairing: Vec<usize>,
}

impl Outline {
    pub fn read(driver: &dyn Driver, graph: Graph) -> Result<Self> {
        let handles = driver.nodes(graph)?;
        let index_of: FxHashMap<Node, usize> =
            handles.iter().enumerate().map(|(index, &node)| (node, index)).collect();
        let (mut nodes, mut dependencies) = (Vec::new(), Vec::<Vec<usize>>::new());
        for handle in handles {
            let content = match driver.node_kind(handle)? {
                NodeKind::Kernel(launch) => {
                    Content::Kernel(Slot { handle, launch, is_enabled: true, armed: None })
                }
                NodeKind::Child(child) => Content::Child(Self::read(driver, child)?),
                other => Content::Other(other),
            };
            nodes.push((handle, content));
            dependencies.push(
                driver.dependencies(handle)?.iter().filter_map(|node| index_of.get(node).copied()).collect(),
            );
        }

        let mut is_last = vec![true; nodes.len()];
        dependencies.iter().flatten().for_each(|&index| is_last[index] = false);
        let mut pairing: Vec<usize> = (0..nodes.len()).filter(|&index| is_last[index]).collect();
        let (mut is_listed, mut next) = (is_last, 0);
        while let Some(&index) = pairing.get(next) {
            pairing.extend(
                dependencies[index].iter().filter(|&&index| !std::mem::replace(&mut is_listed[index], true)),
            );
            next += 1;
        }
        Ok(Self { nodes, pairing })
    }

    /// Follows an update from the graph that `new` outlines. The nodes keep their handles.
    pub fn update(&mut self, new: Self) -> Result<()> {
        ensure!(self.pairing.len() == new.pairing.len(), "the nodes of an update could not be paired");
        let mut theirs: Vec<Option<Content>> = new.nodes.into_iter().map(|node| Some(node.1)).collect();
        for (&ours, index) in self.pairing.iter().zip(new.pairing) {
            match (&mut self.nodes[ours].1, theirs[index].take()) {
                (Content::Kernel(slot), Some(Content::Kernel(new))) => {
                    (slot.launch, slot.armed) = (new.launch, None)
                }
                (Content::Child(child), Some(Content::Child(new))) => child.update(new)?,
                (Content::Other(kind), Some(Content::Other(new))) => *kind = new,
                _ => anyhow::bail!("the nodes of an update could not be paired"),
            }
        }
        Ok(())
    }

    /// The kernel nodes, those of child graphs included.
    pub fn slots(&mut self) -> Vec<&mut Slot> {
        let mut slots = Vec::new();
        for (_, content) in &mut self.nodes {
            match content {
                Content::Kernel(slot) => slots.push(slot),
                Content::Child(child) => slots.extend(child.slots()),
                Content::Other(_) => {}
            }
        }
        slots
    }

    /// The child graph that `node` holds.
    pub fn child(&mut self, node: Node) -> Option<&mut Self> {
        self.nodes.iter_mut().find_map(|(handle, content)| match content {
            Content::Child(child) => {
                if *handle == node {
                    Some(child)
                } else {
                    child.child(node)
                }
            }
            _ => None,
        })
    }

    pub fn holds(&self, node: Node) -> bool {
        self.nodes
            .iter()
            .any(|(handle, content)| *handle == node || matches!(content, Content::Child(c) if c.holds(node)))
    }

    /// The nodes that are neither kernels nor child graphs.
    pub fn others(&self) -> Vec<NodeKind> {
        let each = self.nodes.iter().flat_map(|(_, content)| match content {
            Content::Kernel(_) | Content::Other(NodeKind::Other) => Vec::new(),
            Content::Child(child) => child.others(),
            Content::Other(kind) => vec![kind.clone()],
        });
        each.collect()
    }
}
