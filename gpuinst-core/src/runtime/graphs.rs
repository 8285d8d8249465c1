//! Keeps track of the program's executable graphs, and of what it changes in them.

use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::Runtime;
use super::context::Opened;
use super::mailboxes::Mailboxes;
use super::outline::{Outline, Slot};
use crate::Launch;
use crate::cuda::{self, Context, Event, Graph, GraphExec, KernelNode, Node, NodeKind, Stream};

pub(super) const DEVICE_LAUNCH: u64 = 4;
pub(super) const FROM_DEVICE: &str = "its graph may be launched from the device";

/// What the program has changed in one node of an executable graph.
pub enum NodeChange {
    Kernel(cuda::Result<KernelNode>),
    Child(Graph),
    Enabled(bool),
}

pub(super) struct Exec {
    pub context: Opened,
    /// Its nodes, or why we do not know them.
    pub outline: Result<Outline, String>,
    pub others: Vec<NodeKind>,
    /// Instrumented kernels that its nodes may still launch, from before we lost track of them.
    pub strays: Vec<Launch>,
    /// Why its nodes cannot be changed, if they cannot.
    pub frozen: Option<&'static str>,
    /// The stream of the last instrumented replay, and an event after its counters were taken.
    pub last: Option<(Stream, Event)>,
    pub mailboxes: Option<Arc<Mailboxes>>,
}

#[derive(Default)]
struct Tables {
    execs: FxHashMap<GraphExec, (Graph, Arc<Mutex<Exec>>)>,
    /// Nodes are named by the graph that they were instantiated from, so that must live as long as
    /// its executables do. These are the ones that the program has destroyed meanwhile.
    kept: Vec<Graph>,
}

#[derive(Default)]
pub struct Graphs(Mutex<Tables>);

impl Runtime {
    pub(super) fn exec(&self, handle: GraphExec) -> Option<Arc<Mutex<Exec>>> {
        self.graphs.0.lock().execs.get(&handle).map(|entry| entry.1.clone())
    }

    pub fn after_instantiate(
        &self,
        context: Context,
        handle: GraphExec,
        graph: Graph,
        flags: u64,
        mailboxes: Option<Arc<Mailboxes>>,
    ) {
        self.before_exec_destroy(handle);
        let Ok(context) = self.context(context) else { return };
        let outline = Outline::read(self.driver, graph).map_err(|error| format!("{error:#}"));
        let others = outline.iter().flat_map(Outline::others).collect();
        let frozen = (flags & DEVICE_LAUNCH != 0).then_some(FROM_DEVICE);
        let exec = Exec { context, outline, others, strays: Vec::new(), frozen, last: None, mailboxes };
        self.graphs.0.lock().execs.insert(handle, (graph, Arc::new(Mutex::new(exec))));
    }

    pub fn after_exec_update(&self, handle: GraphExec, graph: Graph) {
        self.change(handle, |outline| outline.update(Outline::read(self.driver, graph)?));
    }

    pub fn after_node_change(&self, handle: GraphExec, node: Node, change: NodeChange) {
        self.change(handle, |outline| {
            let unknown = || anyhow::anyhow!("a node that we do not know was updated");
            let is_it = |slot: &&mut Slot| slot.handle == node;
            match change {
                NodeChange::Kernel(launch) => {
                    let slot = outline.slots().into_iter().find(is_it).ok_or_else(unknown)?;
                    (slot.launch, slot.armed) = (launch?, None);
                }
                NodeChange::Child(graph) => {
                    outline.child(node).ok_or_else(unknown)?.update(Outline::read(self.driver, graph)?)?
                }
                NodeChange::Enabled(on) => {
                    outline.slots().into_iter().filter(is_it).for_each(|slot| slot.is_enabled = on)
                }
            }
            Ok(())
        });
    }

    fn change(&self, handle: GraphExec, change: impl FnOnce(&mut Outline) -> anyhow::Result<()>) {
        let Some(exec) = self.exec(handle) else { return };
        let exec = &mut *exec.lock();
        let Ok(outline) = &mut exec.outline else { return };
        match change(outline) {
            Ok(()) => {
                exec.others = outline.others();
                exec.mailboxes
                    .iter()
                    .for_each(|mailboxes| mailboxes.expect(self.identities(&exec.context, outline)));
            }
            Err(error) => {
                for (launch, home) in outline.slots().into_iter().filter_map(|slot| slot.armed.take()) {
                    // The node may go on counting, so its memory can never be lent again.
                    std::mem::forget(home);
                    exec.strays.push(launch);
                }
                exec.outline = Err(format!("{error:#}"));
            }
        }
    }

    /// Gives an empty graph for the driver to destroy instead, if `graph` must be kept.
    pub fn before_graph_destroy(&self, graph: Graph) -> Option<Graph> {
        let is_source = self.graphs.0.lock().execs.values().any(|entry| entry.0 == graph);
        let stand_in = (is_source && self.engine.in_place().is_none()).then(|| self.driver.create_graph())?;
        match stand_in {
            Ok(_) => self.graphs.0.lock().kept.push(graph),
            Err(_) => self.freeze(|source, _| source == graph),
        }
        stand_in.ok()
    }

    pub fn before_node_destroy(&self, node: Node) {
        self.freeze(|_, outline| outline.holds(node));
    }

    fn freeze(&self, is_affected: impl Fn(Graph, &Outline) -> bool) {
        let execs: Vec<_> = self.graphs.0.lock().execs.values().cloned().collect();
        for (source, exec) in execs {
            let exec = &mut *exec.lock();
            if exec.outline.as_ref().is_ok_and(|outline| is_affected(source, outline)) {
                exec.frozen = Some("the graph that its node came from has lost nodes");
            }
        }
    }

    pub fn before_exec_destroy(&self, handle: GraphExec) {
        let mut tables = self.graphs.0.lock();
        let Some((source, exec)) = tables.execs.remove(&handle) else { return };
        let is_needed = tables.execs.values().any(|entry| entry.0 == source);
        let unneeded = tables.kept.extract_if(.., |&mut kept| kept == source && !is_needed).next();
        drop(tables);
        // The program has been told that it is gone, so there is nobody to tell of a failure.
        unneeded.into_iter().for_each(|graph| drop(self.driver.destroy_graph(graph)));
        let exec = exec.lock();
        let event = exec.last.map(|(_, event)| event);
        match &exec.mailboxes {
            Some(own) => exec.context.spare_mailboxes.lock().push(own.spare(event)),
            None => event.into_iter().for_each(|event| exec.context.streams.give_back(event)),
        }
    }
}
