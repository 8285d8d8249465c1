//! Points the nodes of an executable graph at instrumented copies.
//!
//! The program's graphs are never changed. Before a replay, the nodes of the executable graph whose
//! choice differs from last time are pointed at the instrumented copy or back at the original. An
//! instrumented node counts into memory of its own, which one small kernel after the replay empties.

use std::sync::Arc;

use anyhow::Context as _;
use gpuinst_cuda::{self as cuda, Current, Graph, GraphExec, Instantiation, KernelNode};

use super::node_ids::NodeIds;
use super::own_exec::OwnExec;
use super::updatable;
use crate::context::{ContextState, Lease, STAGING_CELLS, Size};
use crate::interface::{BoundNode, GraphBinding, NodeLauncher, Parts, Replay, ReplayOrder, Steady};
use crate::kernel::{Launch, Launches, Numbering, Pending, ReplayedNodes};
use crate::readback::Batch;
use crate::reason::Reason;
use crate::topology::{GraphKernel, Topology};

/// Why a node runs unchanged.
#[derive(Debug, thiserror::Error)]
enum Refusal {
    #[error("its graph node may be updated from the device")]
    DeviceUpdatable,
    #[error("it reads __constant__ variables, which an earlier node of its graph may write")]
    StaleConstants,
    #[error("it is in the body of a conditional node, and a trace cannot tell its executions apart")]
    TracedBody,
    #[error("its graph node's arguments could not be read")]
    Arguments,
    #[error("its graph node could not be changed: {0}")]
    Driver(cuda::Error),
}

/// The launch for which a node was pointed at an instrumented copy, and where that counts.
type Substituted = Option<(Launch, Lease)>;

/// What a replay needs that repeats the last one.
struct Repeated {
    steady: Steady,
    /// One for each part of its instrumented nodes.
    batches: Vec<Batch>,
    /// Those of its instrumented nodes, among the kernel nodes.
    indices: Vec<usize>,
}

#[derive(Default)]
pub struct SubstitutedNodes {
    /// For each kernel node.
    nodes: Vec<Substituted>,
    steady: Option<Repeated>,
    ids: NodeIds,
    order: ReplayOrder,
    /// Until the program changes its executable graph.
    own_exec: Option<OwnExec>,
    /// Whether kernels may update its nodes as soon as it is made.
    is_uploaded: bool,
    /// Whether the last replay that looked at each node has run any instrumented.
    is_instrumented: bool,
}

/// A node that is set from another context than its green one would move to all the SMs.
fn set_node(replay: Replay, node: &GraphKernel, launch: &KernelNode) -> cuda::Result<()> {
    let process = replay.nodes.context().process;
    let green = launch.context.filter(|&context| process.green.owner(context) != context);
    let _current = green.map(|green| Current::new(process.driver, green)).transpose()?;
    process.driver.set_kernel_node(replay.exec, node.handle, launch)
}

/// Has `node` launch the original. If it cannot be changed, it goes on counting and the counts are dropped.
fn point_back(replay: Replay, node: &GraphKernel, state: &mut Substituted) {
    state.take_if(|_| replay.frozen.is_none() && set_node(replay, node, &node.launch).is_ok());
}

/// A node is about to run as it did for an `earlier` launch, and its results will be dropped.
fn run_unselected(replay: Replay, earlier: &Launch) {
    drop(earlier.instrumented().code.refresh(replay.stream));
    earlier.channels.retire_id(earlier);
}

/// Has `node` launch the instrumented copy, or says why it cannot.
fn substitute(
    replay: Replay,
    node: &GraphKernel,
    state: &mut Substituted,
    launch: &mut Launch,
    use_id_table: impl FnOnce(&mut Launch),
) -> Result<(), Reason> {
    launch.uses_mailbox = node.is_device_updatable;
    if node.is_device_updatable && state.is_none() {
        return Err(Reason::of(Refusal::DeviceUpdatable));
    }
    if node.is_conditional && launch.tool.requests.trace.is_some() {
        return Err(Reason::of(Refusal::TracedBody));
    }
    // The copy is taken before the replay. Any node can write to them, or wait for something that does.
    if node.has_predecessor
        && replay.nodes.prepare(&launch.kernel).map(|()| launch.instrumented().copies_constants)?
    {
        return Err(Reason::of(Refusal::StaleConstants));
    }
    replay.nodes.ready(launch, replay.stream)?;
    use_id_table(launch);
    let is_same = |(first, _): &&(Launch, _)| {
        Arc::ptr_eq(&first.kernel, &launch.kernel) && first.choices == launch.choices
    };
    let old_form = state.as_ref().filter(is_same).map(|(first, _)| first.form);
    if old_form == Some(launch.form) {
        return Ok(());
    }
    let leased = match (&*state, replay.frozen) {
        (Some((_, old)), _) if launch.uses_mailbox => {
            launch.lease_to_node((replay.nodes.context(), replay.stream), Some(old))
        }
        (_, Some(reason)) => Err(reason.clone()),
        (_, None) => point(replay, node, launch),
    };
    match leased {
        Ok(lease) => *state = Some((Launch { id: None, ..launch.clone() }, lease)),
        // The form that the node has is only slower.
        Err(reason) => {
            launch.form = old_form.ok_or(reason)?;
            launch.instrumented().code.refresh(replay.stream)?;
        }
    }
    Ok(())
}

/// Points `node` at the form of the kernel that `launch` runs, and gives the new memory that it counts in.
fn point(replay: Replay, node: &GraphKernel, launch: &Launch) -> Result<Lease, Reason> {
    let lease = launch.lease_to_node((replay.nodes.context(), replay.stream), None)?;
    let changed = substituted(node, launch, &lease)?;
    set_node(replay, node, &changed).map_err(|error| Reason::of(Refusal::Driver(error)))?;
    Ok(lease)
}

/// What `node` must launch for `launch` to count in `lease`.
fn substituted(node: &GraphKernel, launch: &Launch, lease: &Lease) -> Result<KernelNode, Reason> {
    let substitute = launch.arguments(lease)?.substitute;
    Ok(substitute.and_then(|it| node.launch.substituted(&it)).context(Refusal::Arguments)?)
}

/// Cuts nodes into parts whose counts fit the worker's buffer.
fn into_parts(bound: Vec<BoundNode>, ids: &NodeIds) -> impl Iterator<Item = (Arc<ReplayedNodes>, Batch)> {
    let mut bound = bound.into_iter().peekable();
    std::iter::from_fn(move || {
        bound.peek()?;
        let mut part = ReplayedNodes { _id_entries: ids.entries(), ..ReplayedNodes::default() };
        let mut batch = Batch::default();
        part.launches.reserve(bound.len());
        while let Some(node) = bound.next_if(|next| batch.cells() + next.lease.cells() <= STAGING_CELLS) {
            let first = batch.add(&node.lease);
            match node.launch {
                Some(launch) => part.launches.push((launch, first, node.lease)),
                None => part.unwanted.push(node.lease),
            }
        }
        Some((part.into(), batch))
    })
}

/// Moves the counts of some nodes to memory that belongs to this replay alone, and hands that to the worker.
fn submit_part(
    Replay { nodes, stream, .. }: Replay,
    order: &mut ReplayOrder,
    (part, batch): (&Arc<ReplayedNodes>, &Batch),
    numbering: Option<Numbering>,
) {
    let context = nodes.context();
    let mut take_counts = || {
        let collector = context.resources()?.collector;
        let lease = context.lease(Size::of_slots(batch.cells()))?;
        let launched = batch.launch(context.process.driver, collector, lease.destination.address, stream);
        let taken = launched.and_then(|_| order.mark(context, stream));
        let taken = taken.inspect_err(|error| nodes.note_error(error));
        taken.context("the counts of a graph could not be taken")?;
        Ok(lease)
    };
    match take_counts() {
        Ok(lease) => {
            let launches = Launches::Replay(part.clone(), numbering);
            nodes.submit(stream, Pending { tool: nodes.tool(), lease, launches });
        }
        // The nodes' counters are not zero, so no later replay could be trusted.
        Err(reason) => nodes.end_results(&mut part.launches.iter().map(|it| &it.0), reason),
    }
}

/// What the next replays can share with this one: its instrumented nodes, and those that are refused for good.
#[derive(Default)]
struct Repeatable(Vec<BoundNode>, Vec<(Launch, Reason)>);

impl Repeatable {
    /// Adds a node that is selected or runs instrumented. `None` if each replay has work to do for it.
    fn add(
        mut self,
        (place, index, node): (u64, usize, &GraphKernel),
        selected: Option<(&Launch, &Result<(), Reason>)>,
        state: &Substituted,
    ) -> Option<Self> {
        let (launch, outcome) = selected.filter(|(launch, _)| launch.tool.keeps_choices())?;
        let needs_no_setting = launch.id.is_none() || launch.channels.can_repeat(launch);
        let mut launch = Launch { id: None, ..launch.clone() };
        launch.info.number = place;
        let has_failed = || launch.kernel.prepared[launch.tool.index].get().is_some_and(Result::is_err);
        match (outcome, state) {
            (Ok(()), Some((_, lease))) if needs_no_setting && !launch.instrumented().copies_constants => {
                self.0.push(BoundNode { index, launch: Some(launch), lease: lease.clone() })
            }
            (Err(reason), None) if node.is_device_updatable || has_failed() => {
                self.1.push((launch, reason.clone()))
            }
            _ => return None,
        }
        Some(self)
    }
}

impl SubstitutedNodes {
    pub fn new(instantiation: Instantiation) -> Self {
        Self { is_uploaded: instantiation.uploads, ..Self::default() }
    }

    /// The program has just made or set these nodes.
    fn start_over(
        &mut self,
        (exec, topology): (GraphExec, &Topology),
        indices: impl Iterator<Item = usize>,
        nodes: &dyn NodeLauncher,
    ) {
        self.steady = None;
        self.nodes.resize(topology.kernels.len(), None);
        for (index, node) in indices.map(|index| (index, &topology.kernels[index])) {
            self.nodes[index] = node.is_device_updatable.then(|| updatable::pin(exec, node, nodes)).flatten();
        }
    }

    fn invalidate_own_exec(&mut self) {
        self.own_exec.iter_mut().for_each(OwnExec::invalidate);
    }

    /// The last replay may have been of another executable graph, which the driver does not order with this one.
    fn follow_last_replay(&self, Replay { stream, nodes, .. }: Replay) {
        self.order.follow(nodes.context(), stream).unwrap_or_else(|error| nodes.fail(&error));
    }
}

impl GraphBinding for SubstitutedNodes {
    fn needs_source_graph(&self) -> bool {
        true
    }

    fn instantiated(
        &mut self,
        (exec, graph): (GraphExec, Graph),
        topology: &Topology,
        nodes: &dyn NodeLauncher,
    ) {
        if !self.is_uploaded {
            self.start_over((exec, topology), 0..topology.kernels.len(), nodes);
        }
        self.own_exec = OwnExec::new(nodes.context(), graph, topology);
    }

    fn graph_copy(&self) -> Option<Graph> {
        self.own_exec.as_ref().map(|own| own.clone)
    }

    fn exec_changed(&mut self, context: &ContextState) {
        self.own_exec.take().into_iter().for_each(|own| own.destroy(context));
    }

    fn nodes_changed(&mut self, graph: (GraphExec, &Topology), indices: &[usize], nodes: &dyn NodeLauncher) {
        self.start_over(graph, indices.iter().copied(), nodes);
    }

    fn lose_track(&mut self) {
        self.steady = None;
        // The nodes may go on counting and sending, so their memory and their entries can never be given out again.
        std::mem::forget(self.ids.entries());
        self.nodes.iter().flatten().for_each(|(_, lease)| std::mem::forget(lease.clone()));
    }

    fn bind(&mut self, replay: Replay) -> Option<Vec<BoundNode>> {
        self.steady = None;
        self.follow_last_replay(replay);
        let Some(topology) = replay.topology else {
            self.nodes.iter().flatten().for_each(|(earlier, _)| run_unselected(replay, earlier));
            self.ids.send(replay, std::iter::empty());
            return None;
        };
        self.nodes.resize(topology.kernels.len(), None);
        let mut bound = Vec::with_capacity(self.nodes.iter().flatten().count());
        let (mut repeatable, mut has_changed) = (Some(Repeatable::default()), false);
        for (place, (index, node)) in (0..).zip(topology.enabled()) {
            let (state, mut launch) = (&mut self.nodes[index], replay.nodes.select(node));
            let setting = |state: &Substituted| state.as_ref().map(|(_, lease)| lease.destination.address);
            let before = setting(state);
            let use_id_table =
                |launch: &mut Launch| self.ids.use_table(launch, index, topology.kernels.len());
            let outcome = launch.as_mut().map(|launch| substitute(replay, node, state, launch, use_id_table));
            let selected = launch.as_ref().zip(outcome.as_ref());
            if let Some((launch, Err(reason))) = selected {
                launch.skip(reason);
            }
            if outcome != Some(Ok(())) {
                let pinned = state.as_mut().filter(|_| node.is_device_updatable);
                if pinned.is_none_or(|it| updatable::run_skipped(replay.nodes, replay.stream, it).is_err()) {
                    point_back(replay, node, state);
                }
                state.iter().for_each(|(earlier, _)| run_unselected(replay, earlier));
            }
            has_changed |= setting(state) != before;
            if selected.is_some() || state.is_some() {
                repeatable = repeatable.and_then(|it| it.add((place, index, node), selected, state));
            }
            let launch = launch.filter(|_| outcome == Some(Ok(())));
            bound.extend(state.as_ref().map(|(_, lease)| BoundNode { index, launch, lease: lease.clone() }));
        }
        self.steady = repeatable.map(|Repeatable(nodes, refused)| {
            let indices = nodes.iter().map(|node| node.index).collect();
            let (instrumented, batches) = into_parts(nodes, &self.ids).unzip();
            Repeated { steady: Steady { instrumented, refused }, batches, indices }
        });
        self.is_instrumented = !bound.is_empty();
        if self.is_instrumented {
            self.ids.send(
                replay,
                bound.iter().filter_map(|it| Some((it.index, it.launch.as_ref()?.id.as_ref()?.number))),
            );
        }
        if has_changed || bound.is_empty() {
            self.invalidate_own_exec();
        }
        self.is_instrumented.then_some(bound)
    }

    fn submit(&mut self, replay: Replay, bound: Vec<BoundNode>) {
        into_parts(bound, &self.ids)
            .for_each(|(part, batch)| submit_part(replay, &mut self.order, (&part, &batch), None));
    }

    fn steady(&self) -> Option<&Steady> {
        self.steady.as_ref().map(|it| &it.steady)
    }

    fn bind_again(&mut self, replay: Replay, numbering: Option<&Numbering>) {
        self.follow_last_replay(replay);
        if let Some((repeated, ids)) = self.steady.as_ref().zip(numbering.and_then(|it| it.ids.as_ref())) {
            self.ids.send(replay, repeated.indices.iter().copied().zip(ids.numbers.iter().copied()));
        }
    }

    fn parts(&mut self, replay: Replay) -> Option<Parts> {
        let (context, is_instrumented) = (replay.nodes.context(), self.is_instrumented);
        let kernels = &replay.topology.filter(|_| replay.frozen.is_none())?.kernels;
        let launches = kernels.iter().zip(&self.nodes).map(|(node, state)| {
            let changed = state.as_ref().map(|(launch, lease)| substituted(node, launch, lease));
            Some((node.handle, changed.unwrap_or_else(|| Ok(node.launch.clone())).ok()?))
        });
        let own = self.own_exec.as_mut()?.for_replay(context, (replay.exec, is_instrumented), launches)?;
        // A graph is one piece of work in its stream, so nothing may come between its parts.
        let rest =
            if own.len() > 1 { Some((own[1..].to_vec(), context.process.barrier.pause()?)) } else { None };
        Some(Parts { first: own[0], rest })
    }

    fn submit_again(&mut self, replay: Replay, numbering: Option<&Numbering>) {
        let Some(Repeated { steady, batches, .. }) = &self.steady else { return };
        for part in steady.instrumented.iter().zip(batches) {
            submit_part(replay, &mut self.order, part, numbering.cloned());
        }
        if batches.is_empty() && self.own_exec.as_ref().is_some_and(OwnExec::is_current) {
            let marked = self.order.mark(replay.nodes.context(), replay.stream);
            marked.unwrap_or_else(|error| replay.nodes.fail(&error));
        }
    }

    fn pass(&mut self, replay: Replay) {
        self.invalidate_own_exec();
        self.follow_last_replay(replay);
    }

    fn cancel(&mut self, replay: Replay, _: Vec<BoundNode>) -> bool {
        self.steady = None;
        self.invalidate_own_exec();
        let kernels = replay.topology.into_iter().flat_map(|topology| &topology.kernels);
        kernels.zip(&mut self.nodes).for_each(|(node, state)| point_back(replay, node, state));
        self.nodes.iter().all(Option::is_none)
    }

    fn restore(&mut self, replay: Replay) -> bool {
        let context = replay.nodes.context();
        // A node cannot be given a kernel that may have been unloaded.
        let is_loaded = self.nodes.iter().flatten().all(|(launch, _)| context.kernels.holds(&launch.kernel));
        let is_original = is_loaded && self.cancel(replay, Vec::new());
        if is_original {
            self.ids = NodeIds::default();
        }
        let kernels = replay.topology.filter(|_| is_original).map(|topology| &topology.kernels);
        let own = self.own_exec.as_mut().zip(kernels);
        if own.is_none_or(|(own, kernels)| own.restore(context, kernels).is_err()) {
            self.exec_changed(context);
        }
        is_original
    }

    fn release(&mut self, context: &ContextState) {
        self.exec_changed(context);
        context.events.give_back(self.order.take_event());
    }
}
