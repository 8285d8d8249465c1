//! Looks at each timed launch and replay, and starts a pass if counts are due.

use std::cell::Cell;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use gpuinst_cuda::{
    Call, Function, GraphExec, KernelNode, LaunchParams, Node, NodeWork, Shape, Stream, argument_words,
};
use gpuinst_sass::Space;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::history::{Due, History, Key, Shared};
use super::pass::{Outcome, Pass, Replayed, Ticket, Tickets, Wanted};
use crate::contexts::OpenContext;
use crate::dispatch::Dispatcher;
use crate::ext::isolation::exclusive::Exclusive;
use crate::ext::isolation::undo::{Undo, check_repeatable};
use crate::generation;
use crate::graph::Known;
use crate::interface::Offered;
use crate::kernel::{Kernel, Launch};
use crate::reason::Reason;
use crate::topology::GraphKernel;

/// The others may be like one of these, and have their turn in the next replay.
const NODES_IN_A_PASS: usize = 2048;

thread_local! {
    /// Room for a launch's arguments. Leaked, so that it has no destructor: programs launch kernels from their own destructors.
    static WORDS: &'static Cell<Vec<u64>> = Box::leak(Box::default());
}

/// An executable graph. Most replays do not look at its nodes.
#[derive(Default)]
struct Replays {
    version: u64,
    tickets: Arc<FxHashMap<Node, Ticket>>,
    count: u64,
    last_look: u64,
    next_look: u64,
}

#[derive(Default)]
struct State {
    history: History,
    /// They are kept, since the history knows them by their addresses.
    kernels: FxHashMap<usize, Arc<Kernel>>,
    graphs: FxHashMap<GraphExec, Replays>,
}

pub struct Counter {
    /// That of a runtime which selects no launch by itself.
    pub dispatcher: &'static Dispatcher,
    undo: &'static Undo,
    state: Mutex<State>,
}

impl Counter {
    pub fn new(dispatcher: &'static Dispatcher, undo: &'static Undo) -> Self {
        Self { dispatcher, undo, state: Mutex::default() }
    }

    /// No counts are carried from before now.
    pub fn forget(&self) {
        *self.state.lock() = State::default();
    }

    pub fn forget_graph(&self, exec: GraphExec) {
        self.state.lock().graphs.remove(&exec);
    }

    fn kernel(&self, context: &OpenContext, handle: Function) -> Result<Arc<Kernel>, Reason> {
        context.resources()?;
        let kernel =
            self.dispatcher.launcher.preparer.kernel(context, handle).map_err(Reason::UnknownKernel)?;
        kernel.is_selected.then_some(kernel).ok_or_else(|| Reason::of(gpuinst_results::Reason::BY_NAME))
    }

    fn see(
        &self,
        kernel: &Arc<Kernel>,
        (shape, arguments): (Shape, &[u64]),
        launches: u64,
    ) -> (Option<Shared>, Option<Due>) {
        let (State { history, kernels, .. }, id) = (&mut *self.state.lock(), Arc::as_ptr(kernel) as usize);
        let allocation_of = |word| self.undo.isolation.allocations.holding(word).map(|it| it.number);
        let (variant, due) = history.see(&Key { kernel: id, shape, arguments }, launches, &allocation_of);
        kernels.extend(due.is_some().then(|| (id, kernel.clone())));
        (variant, due)
    }

    /// Offers a launch to the tool, and has its kernel instrumented.
    fn prepare(
        &self,
        context: &OpenContext,
        kernel: Arc<Kernel>,
        (number, is_graph_node): (u64, bool),
        (shape, arguments): (Shape, &[Vec<u8>]),
    ) -> Result<Launch, Reason> {
        let launcher = self.dispatcher.launcher;
        let info = gpuinst_api::Launch::new(number, kernel.name.clone(), shape, context.id, is_graph_node);
        let mut launch = Launch {
            diverted: Some(Arc::default()),
            ..Launch::new(info, launcher.selector.channels, kernel)
        };
        let arguments = &|| Ok(arguments.into());
        launch.keep(arguments);
        if !launch.offer(arguments) {
            return Err(if launch.tool.is_off() {
                Reason::ToolOff
            } else {
                Reason::of("the tool has skipped it")
            });
        }
        launcher.preparer.prepare(context, &launch.kernel, launch.tool)?;
        Ok(launch)
    }

    /// At the start of a call that launches one kernel, which has this `number`.
    pub fn before_launch(
        &self,
        call: &Call,
        (handle, shape, stream): (Function, Shape, Stream),
        number: u64,
    ) -> Result<(Option<Shared>, Option<Pass>), Reason> {
        let (launcher, process) =
            (self.dispatcher.launcher, self.dispatcher.launcher.lifecycle.contexts.process);
        let context = &launcher.lifecycle.open(process.green.owner(call.context()))?;
        let kernel = self.kernel(context, handle)?;
        let (driver, generation, mut words) =
            (process.driver, generation::current(), WORDS.with(|it| it.take()));
        call.launch_words(driver, generation, &mut words).or(Err(Reason::BadArguments))?;
        let (variant, due) = self.see(&kernel, (shape, &words), 1);
        WORDS.with(|it| it.set(words));
        let Some(due) = due else { return Ok((variant, None)) };
        let params = call.launch_params(driver, generation).or(Err(Reason::BadArguments))?;
        let mut pass = Pass::new();
        let launch = self.prepare(context, kernel, (number, false), (shape, &params.arguments));
        pass.wanted.push(Wanted { due, node: None, launch });
        pass.save(self.undo, |launch| {
            check_repeatable(&launch.prepared().plan.code, &[Space::Surface])?;
            self.isolate(context, launch, stream, params)
        });
        Ok((variant, Some(pass)))
    }

    fn isolate(
        &self,
        context: &Arc<OpenContext>,
        launch: &Launch,
        stream: Stream,
        params: LaunchParams,
    ) -> Result<Exclusive> {
        context.check_stream(stream)?;
        let offered = Offered { context, launch, is_wanted: true, stream, params: &|| Ok(params.clone()) };
        self.undo.isolation.isolate(&offered, &launch.prepared().plan.code)
    }

    /// At the start of a call that replays a graph. `number` is that of the next launch.
    pub fn before_replay(
        &self,
        exec: GraphExec,
        stream: Stream,
        number: u64,
    ) -> Result<(Tickets, Option<Pass>), Reason> {
        self.dispatcher.graphs.with_known(exec, |known| {
            let mut state = self.state.lock();
            let replays = state.graphs.entry(exec).or_default();
            replays.count += 1;
            let (count, since) = (replays.count, replays.count - replays.last_look);
            if count < replays.next_look && replays.version == known.version {
                return (Tickets::Replay(replays.tickets.clone()), None);
            }
            drop(state);
            let pass = self.look(&known, (exec, stream), number, since);
            let (tickets, next_look) =
                (self.tickets(&known), count + 1 + if pass.is_some() { 0 } else { count / 4 });
            let replays = Replays {
                version: known.version,
                tickets: tickets.clone(),
                count,
                last_look: count,
                next_look,
            };
            self.state.lock().graphs.insert(exec, replays);
            (Tickets::Replay(tickets), pass)
        })
    }

    fn kernel_of(&self, context: &OpenContext, node: &GraphKernel) -> Result<Arc<Kernel>, Reason> {
        if node.is_device_updatable {
            return Err(Reason::of("its graph node may be updated from the device"));
        }
        self.kernel(context, node.launch.handle)
    }

    fn tickets(&self, &Known { context, topology, .. }: &Known) -> Arc<FxHashMap<Node, Ticket>> {
        let ticket = |node: &GraphKernel| {
            let (kernel, KernelNode { shape, arguments, .. }) =
                (self.kernel_of(context, node)?, &node.launch);
            Ok(self.state.lock().history.variant(&Key {
                kernel: Arc::as_ptr(&kernel) as usize,
                shape: *shape,
                arguments: &argument_words(arguments),
            }))
        };
        Arc::new(topology.enabled().map(|(_, node)| (node.handle, ticket(node))).collect())
    }

    /// Notes so many `replays` of each node.
    fn look(
        &self,
        known: &Known,
        (exec, stream): (GraphExec, Stream),
        number: u64,
        replays: u64,
    ) -> Option<Pass> {
        let (&Known { context, topology, .. }, mut pass) = (known, Pass::new());
        // Each kernel and shape has its first turn before any has a second.
        let (mut nodes, mut turns) =
            (Vec::from_iter(topology.enabled().map(|it| it.1)), FxHashMap::<_, u32>::default());
        nodes.sort_by_cached_key(|it| {
            *turns.entry((it.launch.handle, it.launch.shape)).and_modify(|it| *it += 1).or_default()
        });
        for node in nodes {
            let Ok(kernel) = self.kernel_of(context, node) else { continue };
            let launch = (node.launch.shape, &node.launch.arguments[..]);
            let Some(due) = self.see(&kernel, (launch.0, &argument_words(launch.1)), replays).1 else {
                continue;
            };
            let launch = self.prepare(context, kernel, (number, true), launch);
            pass.wanted.push(Wanted { due, node: Some((node.handle, node.launch.clone())), launch });
            if pass.wanted.len() == NODES_IN_A_PASS {
                break;
            }
        }
        pass.wanted.first()?;
        let nodes = topology.kernels.iter().map(|node| (node.handle, node.launch.clone())).collect();
        pass.replayed = known.copy.map(|copy| Replayed { exec, copy, nodes });
        pass.save(self.undo, |first| self.isolate_graph(known, first, stream));
        Some(pass)
    }

    /// The whole replay counts as one launch, which has the arguments and the kernels of all its nodes.
    fn isolate_graph(&self, known: &Known, first: &Launch, stream: Stream) -> Result<Exclusive> {
        let (&Known { context, topology, copy, .. }, preparer) = (known, self.dispatcher.launcher.preparer);
        let copy =
            copy.context("its graph has been updated, or has other nodes than kernels, copies and memsets")?;
        let (driver, mut params, mut kernels) =
            (context.process.driver, LaunchParams::default(), FxHashMap::default());
        for node in &topology.kernels {
            params.arguments.extend(node.launch.arguments.iter().cloned());
            let kernel = preparer.kernel(context, node.launch.handle)?;
            if let Entry::Vacant(place) = kernels.entry(kernel.target.function) {
                let code = preparer.code(context, &kernel)?.clone();
                // Another node may write to the memory behind a texture or a constant, which is not saved.
                check_repeatable(&code, &[Space::Surface, Space::Texture])
                    .context("of a kernel in its graph")?;
                ensure!(
                    code.kernel.constants().is_empty(),
                    "a kernel in its graph reads __constant__ variables"
                );
                place.insert((kernel.target.clone(), code));
            }
        }
        for node in driver.nodes(copy)? {
            let NodeWork::Transfer(transfers) = driver.node_work(node) else { continue };
            let is_tracked =
                |it: &gpuinst_cuda::Transfer| self.undo.isolation.allocations.holding(it.address).is_some();
            ensure!(transfers.iter().all(is_tracked), "its graph copies to or from host memory");
            params.arguments.extend(transfers.iter().map(|it| it.address.to_le_bytes().into()));
        }
        let mut exclusive = self.isolate(context, first, stream, params)?;
        exclusive.other_kernels = kernels.into_values().collect();
        Ok(exclusive)
    }

    /// At the end of the call.
    pub fn finish(&self, pass: Pass, called: Result<(), String>) {
        let (cell, exec) = (pass.outcome.clone(), pass.replayed.as_ref().map(|it| it.exec));
        let (due, outcome) =
            pass.finish(self.dispatcher.launcher, self.undo, called.map_err(Reason::Rejected));
        let counted = due.into_iter().zip(outcome.counts.values());
        self.state.lock().history.record(counted, Duration::from_nanos(outcome.pause.duration_ns));
        let tickets =
            exec.and_then(|exec| self.dispatcher.graphs.with_known(exec, |it| self.tickets(&it)).ok());
        cell.get_or_init(|| Outcome { tickets: tickets.map(Tickets::Replay), ..outcome });
    }
}
