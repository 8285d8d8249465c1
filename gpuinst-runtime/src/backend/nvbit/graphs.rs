//! Graphs under NVBit.
//!
//! An executable graph records what each kernel's code needs, such as its registers, when it gets the
//! node. So a kernel's form in graphs is fixed before that, for good. Each node of a replay then
//! leases memory like any launch, and finds it through its mailbox.

use std::cell::Cell;
use std::sync::Arc;

use anyhow::Context as _;
use gpuinst_cuda::{Event, Function, GraphExec, Instantiation, Shape};
use parking_lot::Mutex;

use super::mailboxes::Mailboxes;
use super::patches::Runs;
use super::switching::{Switching, send_words};
use crate::context::{ContextState, Lease, SLOT_BYTES};
use crate::interface::{BoundNode, GraphBinding, NodeLauncher, Replay, ReplayOrder};
use crate::kernel::{Kernel, Launch, Pending};
use crate::reason::Reason;
use crate::topology::{Bodies, GraphKernel, Topology};

/// Why a node runs unchanged.
#[derive(Debug, thiserror::Error)]
enum Refusal {
    #[error("it was not selected when it entered a graph")]
    NotSelected,
    #[error("it entered its graph unseen")]
    Unseen,
    #[error("there was no memory for its graph")]
    NoMemory,
    #[error("NVBit did not report its node")]
    Unreported,
}

thread_local! {
    /// Those of the graph that this thread's driver call is making, uploading or launching. Leaked, so that it has
    /// no destructor: programs replay graphs from their own destructors.
    static CURRENT: &'static Cell<Option<Arc<Mailboxes>>> = Box::leak(Box::default());
}

pub fn current_mailboxes() -> Option<Arc<Mailboxes>> {
    CURRENT.with(|current| current.take().inspect(|mailboxes| current.set(Some(mailboxes.clone()))))
}

pub fn set_current_mailboxes(mailboxes: Option<Arc<Mailboxes>>) {
    CURRENT.with(|current| current.set(mailboxes));
}

/// The mailboxes of a graph that is gone.
struct Spare {
    context_id: u64,
    address: u64,
    capacity: usize,
    /// They are free once this has happened.
    last_use: Option<Event>,
}

pub struct Graphs {
    switching: &'static Switching,
    spare: Mutex<Vec<Spare>>,
}

/// What NVBit can tell of a kernel node.
fn identity(node: &GraphKernel, nodes: &dyn NodeLauncher) -> (Function, Shape) {
    let handle = node.launch.handle;
    (nodes.kernel(handle).map_or(handle, |kernel| kernel.target.function), node.launch.shape)
}

impl Graphs {
    pub fn new(switching: &'static Switching) -> Self {
        Self { switching, spare: Mutex::default() }
    }

    pub fn bind(&'static self, new: Instantiation, nodes: &dyn NodeLauncher) -> Box<dyn GraphBinding> {
        let topology = Topology::read(nodes.context().process.driver, &Bodies::default(), new.graph);
        let kernels = topology.map(|it| it.kernels).unwrap_or_default();
        kernels.iter().for_each(|node| self.fix_form(node.launch.handle, nodes));
        // Nothing would fill them before a launch from the device.
        let needs_mailboxes = !kernels.is_empty() && !new.is_device_launchable;
        let identities = kernels.iter().map(|node| identity(node, nodes));
        let mailboxes =
            needs_mailboxes.then(|| self.mailboxes(nodes.context(), identities.collect())).flatten();
        set_current_mailboxes(mailboxes.clone());
        Box::new(Binding { graphs: self, mailboxes, order: ReplayOrder::default() })
    }

    fn mailboxes(&self, context: &ContextState, nodes: Vec<(Function, Shape)>) -> Option<Arc<Mailboxes>> {
        let driver = context.process.driver;
        let is_over = |event: Option<_>| event.is_none_or(|event| driver.has_happened(event) == Ok(true));
        let fits = |it: &mut Spare| {
            it.context_id == context.id && it.capacity >= nodes.len() && is_over(it.last_use)
        };
        let spare = self.spare.lock().extract_if(.., fits).next();
        context.events.give_back(spare.as_ref().and_then(|spare| spare.last_use));
        let (address, capacity) = spare.map(|spare| (spare.address, spare.capacity)).or_else(|| {
            let (capacity, stream) = (nodes.len().next_power_of_two(), context.resources().ok()?.stream);
            Some((driver.alloc_zeroed(capacity * SLOT_BYTES, stream).ok()?, capacity))
        })?;
        Some(Mailboxes::new(address, capacity, nodes).into())
    }

    /// Gives a kernel the form that it has in graphs.
    pub fn fix_form(&self, handle: Function, nodes: &dyn NodeLauncher) {
        let Some(kernel) = nodes.kernel(handle) else { return };
        let state = self.switching.state(&kernel.target);
        state.in_graphs.get_or_init(|| {
            nodes.context().resources()?;
            nodes.may_select(&kernel).then_some(()).context(Refusal::NotSelected)?;
            nodes.prepare(&kernel)?;
            Ok(self.switching.switch_on(nodes.context(), &state, true)?)
        });
        self.restore(&kernel, nodes);
    }

    /// Unless a kernel is instrumented in graphs, its nodes have no room for what that code needs.
    fn restore(&self, kernel: &Kernel, nodes: &dyn NodeLauncher) {
        let state = self.switching.state(&kernel.target);
        let is_original = state.in_graphs.get().is_some_and(Result::is_err);
        if is_original && self.switching.switch_off(nodes.context(), &state) != Runs::Original {
            let warning = "a graph may fail, because a running kernel kept its code from being restored";
            nodes.tool().warn(warning, Some(kernel.name.demangled()));
        }
    }
}

struct Binding {
    graphs: &'static Graphs,
    mailboxes: Option<Arc<Mailboxes>>,
    order: ReplayOrder,
}

impl Binding {
    /// Gives the node's memory, and the value that leads there.
    fn lease(&self, replay: Replay, launch: &mut Launch) -> Result<(Lease, u64), Reason> {
        let context = replay.nodes.context();
        if self.mailboxes.is_none() {
            let from_device = replay.frozen.filter(|&reason| *reason == Reason::DeviceLaunchable);
            return Err(from_device.cloned().unwrap_or(Reason::of(Refusal::NoMemory)));
        }
        context.resources()?;
        let state = self.graphs.switching.state(&launch.kernel.target);
        state.in_graphs.get().context(Refusal::Unseen)?.clone()?;
        replay.nodes.ready(launch, replay.stream)?;
        let lease = context.lease(launch.size()?)?;
        let arguments = launch.arguments(&lease)?;
        send_words(context.process.driver, &arguments, replay.stream)?;
        Ok((lease, arguments.value))
    }
}

impl GraphBinding for Binding {
    fn nodes_changed(
        &mut self,
        (_, topology): (GraphExec, &Topology),
        indices: &[usize],
        nodes: &dyn NodeLauncher,
    ) {
        let Some(mailboxes) = &self.mailboxes else { return };
        for &index in indices {
            mailboxes.expect(index, identity(&topology.kernels[index], nodes));
        }
    }

    fn enter_call(&self) {
        set_current_mailboxes(self.mailboxes.clone());
    }

    /// If we have lost track of the nodes, all the mailboxes are emptied.
    fn bind(&mut self, replay @ Replay { topology, stream, nodes, .. }: Replay) -> Option<Vec<BoundNode>> {
        let capacity = self.mailboxes.as_ref().map_or(0, |mailboxes| mailboxes.capacity);
        let mut bound = Vec::new();
        let mut values = vec![0_u64; topology.map_or(capacity, |it| it.kernels.len())];
        for (index, node) in topology.into_iter().flat_map(Topology::enabled) {
            nodes.kernel(node.launch.handle).iter().for_each(|kernel| self.graphs.restore(kernel, nodes));
            let Some(mut launch) = nodes.select(node) else { continue };
            match self.lease(replay, &mut launch) {
                Ok((lease, value)) => {
                    values[index] = value;
                    bound.push(BoundNode { index, launch: Some(launch), lease });
                }
                Err(reason) => launch.skip(&reason),
            }
        }
        let (context, address) = (nodes.context(), self.mailboxes.as_ref()?.address);
        let send = |()| context.process.driver.send(address, bytemuck::cast_slice(&values), stream);
        self.order.follow(context, stream).and_then(send).unwrap_or_else(|error| nodes.fail(&error));
        topology.map(|_| bound)
    }

    fn submit(&mut self, Replay { stream, nodes, .. }: Replay, bound: Vec<BoundNode>) {
        self.order.mark(nodes.context(), stream).unwrap_or_else(|error| nodes.fail(&error));
        for BoundNode { index, mut launch, lease } in bound {
            let is_claimed = || self.mailboxes.as_ref().is_some_and(|all| all.is_claimed(index));
            if let Some(unreported) = launch.take_if(|_| !is_claimed()) {
                unreported.tool.summary.skipped.add(Refusal::Unreported, Some(unreported.name()));
            }
            match launch {
                Some(launch) => nodes.submit(stream, Pending::of(launch, lease)),
                None => nodes.submit(stream, Pending::cancelled(nodes.tool(), lease)),
            }
        }
    }

    fn cancel(&mut self, Replay { stream, nodes, .. }: Replay, bound: Vec<BoundNode>) -> bool {
        bound.into_iter().for_each(|node| nodes.submit(stream, Pending::cancelled(nodes.tool(), node.lease)));
        false
    }

    fn release(&mut self, context: &ContextState) {
        if let Some(&Mailboxes { address, capacity, .. }) = self.mailboxes.as_deref() {
            let last_use = self.order.take_event();
            self.graphs.spare.lock().push(Spare { context_id: context.id, address, capacity, last_use });
        }
    }
}
