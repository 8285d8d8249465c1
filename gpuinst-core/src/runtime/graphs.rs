//! Graph replays, with a result for each kernel node each time.
//!
//! The program's graphs are never changed. Before a replay, the nodes of the executable graph whose
//! choice differs from last time are pointed at the instrumented kernel or back at the original. An
//! instrumented node counts into memory of its own, which one small kernel after the replay empties.

use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::Runtime;
use super::collector::Batch;
use super::context::{ContextState, Equipment, Opened, STAGING_CELLS};
use super::graphs_in_place::Posted;
use super::launches::{Launches, Pending};
use super::mailboxes::Mailboxes;
use super::outline::{Outline, Slot};
use super::pool::{Loan, Size, Term};
use crate::Launch;
use crate::caller::CallSite;
use crate::cuda::{self, Context, Current, Event, Graph, GraphExec, KernelNode, Node, NodeKind, Stream};
use crate::engine::Start;

pub(super) const DEVICE_LAUNCH: u64 = 4;
const NO_NODE_ALONE: &str = "it is a node of a graph";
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
    others: Vec<NodeKind>,
    /// Instrumented kernels that its nodes may still launch, from before we lost track of them.
    strays: Vec<Launch>,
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

/// A replay in which some nodes count.
pub struct Replay {
    exec: Arc<Mutex<Exec>>,
    stream: Stream,
    nodes: Nodes,
}

enum Nodes {
    Substituted { batch: Batch, launches: Vec<(Launch, usize, Loan)>, homes: Vec<Loan> },
    InPlace(Vec<Posted>),
    Sampled(Vec<Launch>),
}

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

    /// `None` if no node of the replay counts.
    pub fn before_replay(&self, handle: GraphExec, stream: Stream) -> Option<Replay> {
        if self.is_captured(stream) {
            return None;
        }
        let unseen =
            |reason: &str| self.pass_over(&format!("a whole graph, whose kernels are not known: {reason}"));
        let shared = self.exec(handle).or_else(|| {
            unseen("it was instantiated without a context");
            None
        })?;
        let mut guard = shared.lock();
        if guard.outline.is_err() {
            self.empty_mailboxes(&guard, stream);
        }
        let Exec { context, outline, others, strays, frozen, last, .. } = &mut *guard;
        strays.iter().for_each(|stray| self.run_unselected(stray, stream));
        let outline = outline.as_mut().map_err(|reason| unseen(reason)).ok()?;
        if others.contains(&NodeKind::Conditional) {
            self.ledger.partial.add("a graph has conditional nodes, whose kernels are not seen", None);
        }
        let _current =
            Current::new(self.driver, context.handle).map_err(|error| unseen(&error.to_string())).ok()?;

        if self.sampling.is_some() {
            let nodes = Nodes::Sampled(self.sample_replay(context, outline, stream)?);
            return Some(Replay { exec: shared.clone(), stream, nodes });
        }
        if let Some(engine) = self.engine.in_place() {
            let nodes = Nodes::InPlace(self.post(engine, &mut guard, stream)?);
            return Some(Replay { exec: shared.clone(), stream, nodes });
        }

        let (mut batch, mut launches, mut homes) = (Batch::default(), Vec::new(), Vec::new());
        let (slots, site) = (outline.slots(), CallSite::default());
        let cells = slots.iter().filter_map(|slot| slot.armed.as_ref()).map(|(_, home)| home.cells());
        let mut node = Change {
            exec: handle,
            frozen: *frozen,
            others,
            cells_left: STAGING_CELLS.saturating_sub(cells.sum()),
        };
        for slot in slots.into_iter().filter(|slot| slot.is_enabled) {
            let launch = self.select_node(context, slot, &site).and_then(|mut launch| {
                let armed = self.arm(context, slot, &mut launch, stream, &mut node);
                armed.map_err(|reason| self.skip(&launch, &reason)).ok().map(|()| launch)
            });
            if launch.is_none() && slot.armed.is_some() && frozen.is_none() {
                // If it cannot be changed back, it goes on counting and the counts are dropped.
                slot.armed
                    .take_if(|_| self.driver.set_kernel_node(handle, slot.handle, &slot.launch).is_ok());
            }
            if let Some((first_launch, home)) = &slot.armed {
                if launch.is_none() {
                    self.run_unselected(first_launch, stream);
                }
                let first = batch.add(home);
                launches.extend(launch.map(|launch| (launch, first, home.clone())));
                homes.push(home.clone());
            }
        }
        self.follow_last_replay(*last, stream).unwrap_or_else(|error| self.fail(context, &error));
        drop(guard);
        (!homes.is_empty()).then_some(Replay {
            exec: shared,
            stream,
            nodes: Nodes::Substituted { batch, launches, homes },
        })
    }

    /// A node is about to run as it did for an `earlier` launch, and its results will be dropped.
    fn run_unselected(&self, earlier: &Launch, stream: Stream) {
        drop(earlier.prepared().1.refresh(stream));
        self.retire_ticket(earlier);
    }

    pub(super) fn select_node(&self, context: &ContextState, slot: &Slot, site: &CallSite) -> Option<Launch> {
        if slot.launch.context.is_some_and(|other| other != context.handle) {
            self.pass_over("its graph node belongs to another context");
            return None;
        }
        let mut launch = self.filter(context, (slot.launch.handle, slot.launch.shape), site, true)?;
        self.forgo_passes(&launch, 0, NO_NODE_ALONE);
        let is_wanted = self.offer(&mut launch, &|| Ok(slot.launch.arguments.clone()));
        if launch.dump.is_some() {
            self.skip(&launch, &format!("it cannot be stored: {NO_NODE_ALONE}"));
            return None;
        }
        is_wanted.then_some(launch)
    }

    /// The driver orders the replays of a graph, but not our work between them.
    pub(super) fn follow_last_replay(
        &self,
        last: Option<(Stream, Event)>,
        stream: Stream,
    ) -> cuda::Result<()> {
        let elsewhere = last.filter(|&(before, _)| before != stream || stream == Stream::PER_THREAD);
        elsewhere.map_or(Ok(()), |(_, event)| self.driver.wait_for(stream, event))
    }

    /// Records the event that the next replay follows.
    pub(super) fn mark_replay(&self, exec: &mut Exec, stream: Stream) -> cuda::Result<()> {
        let event =
            exec.last.map_or_else(|| exec.context.streams.take_event(self.driver), |(_, event)| Ok(event))?;
        exec.last = Some((stream, event));
        self.driver.record(event, stream)
    }

    /// Has `slot` launch the instrumented kernel, or says why it cannot.
    fn arm(
        &self,
        context: &ContextState,
        slot: &mut Slot,
        launch: &mut Launch,
        stream: Stream,
        node: &mut Change,
    ) -> Result<(), String> {
        let equipment = self.ready(context, launch, stream)?;
        let (_, instrumented) = launch.prepared();
        let is_copied = |address| instrumented.copied_memory().iter().any(|range| range.contains(address));
        if !instrumented.copied_memory().is_empty()
            && node.others.iter().any(|o| matches!(o, NodeKind::Write(at) if is_copied(at)))
        {
            return Err("its graph writes to __constant__ variables that it reads".into());
        }
        let same_work = slot.armed.as_ref().filter(|(first, _)| {
            Arc::ptr_eq(&first.kernel, &launch.kernel) && first.choices == launch.choices
        });
        let was_tuned = same_work.map(|(first, _)| first.is_tuned);
        if was_tuned == Some(launch.is_tuned) {
            return Ok(());
        }
        self.point(equipment, slot, launch, node).or_else(|reason| {
            // The form that the node has is only slower.
            launch.is_tuned = was_tuned.ok_or(reason)?;
            launch.prepared().1.refresh(stream).map_err(|error| format!("{error:#}"))
        })
    }

    /// Points `slot` at the form of the kernel that `launch` runs, with new memory to count in.
    fn point(
        &self,
        equipment: &Equipment,
        slot: &mut Slot,
        launch: &Launch,
        node: &mut Change,
    ) -> Result<(), String> {
        if let Some(reason) = node.frozen {
            return Err(reason.into());
        }
        let home = equipment.pool.lend(launch.size()?, Term::Graph);
        let cells_left = node.cells_left + slot.armed.as_ref().map_or(0, |(_, old)| old.cells());
        let home = home.filter(|home| home.cells() <= cells_left);
        let home = home.ok_or("the memory for the counters of graphs is used up")?;
        let Start::Substitute(substitute) = launch.start(&home)? else {
            return Err("its graph node has no kernel to be pointed at".into());
        };
        let mut changed = KernelNode { handle: substitute.function, ..slot.launch.clone() };
        if changed.arguments.len() != substitute.parameter.ordinal {
            return Err("its graph node's arguments could not be read".into());
        }
        changed.arguments.push(substitute.argument().collect());
        let set = self.driver.set_kernel_node(node.exec, slot.handle, &changed);
        set.map_err(|error| format!("its graph node could not be changed: {error}"))?;
        node.cells_left = cells_left - home.cells();
        slot.armed = Some((Launch { ticket: None, ..launch.clone() }, home));
        Ok(())
    }

    /// `outcome` says why the replay did not happen, if it did not.
    pub fn after_replay(&self, replay: Replay, outcome: Result<(), String>) {
        let Replay { exec, stream, nodes } = replay;
        let exec = &mut *exec.lock();
        let (batch, launches, homes) = match nodes {
            Nodes::Substituted { batch, launches, homes } => (batch, launches, homes),
            Nodes::InPlace(posted) => return self.await_posted(exec, posted, stream, outcome),
            Nodes::Sampled(all) => return self.after_sampled_replay(&exec.context, all, stream, outcome),
        };
        if let Err(reason) = outcome {
            return launches.iter().for_each(|(launch, ..)| self.ledger.skipped.note(&reason, launch));
        }
        let context = exec.context.clone();
        let current = Current::new(self.driver, context.handle);
        match current
            .as_ref()
            .map_err(ToString::to_string)
            .and_then(|_| self.take_counts(exec, &batch, stream))
        {
            Ok(loan) => self.await_results(
                &context,
                stream,
                Pending { loan, launches: Launches::Replay(launches, homes) },
            ),
            Err(reason) => {
                // The nodes' counters are not zero, so no later replay could be trusted.
                self.end_results(&context, &reason);
                self.ledger.instrumented(launches.len() as u64);
                launches.iter().for_each(|(launch, ..)| self.ledger.lose(&reason, launch));
            }
        }
    }

    /// Moves the nodes' counts to memory that belongs to this replay alone.
    fn take_counts(&self, exec: &mut Exec, batch: &Batch, stream: Stream) -> Result<Loan, String> {
        let (driver, context) = (self.driver, &exec.context);
        let equipment = context.equipment()?;
        let loan = self.borrow(context, equipment, Size::of_slots(batch.cells()))?;
        let launched = batch.launch(driver, equipment.collector, loan.destination.address, stream);
        let taken = launched.and_then(|_| self.mark_replay(exec, stream));
        taken.map(|()| loan).map_err(|error| format!("the counts of a graph could not be taken: {error}"))
    }
}

/// What matters about its graph when a node is to be changed.
struct Change<'a> {
    exec: GraphExec,
    frozen: Option<&'static str>,
    others: &'a [NodeKind],
    cells_left: usize,
}
