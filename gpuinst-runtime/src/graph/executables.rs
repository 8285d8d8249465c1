//! Keeps track of the program's executable graphs, of what it changes in them, and of their replays.

use std::sync::Arc;

use gpuinst_cuda::{
    Context, Driver, Error, ExecChange, Function, Graph, GraphExec, Instantiation, KernelNode, Node, Stream,
};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::nodes::Nodes;
use super::steady::{self, Repetition, Survey};
use crate::contexts::OpenContext;
use crate::interface::{Backend, BoundNode, GraphBinding, NodeLauncher, Parts, Replay};
use crate::kernel::Numbering;
use crate::launch::{Launcher, Outcome, Repeat};
use crate::leak::leak;
use crate::reason::Reason;
use crate::topology::{Bodies, Topology};

const NO_CONTEXT: &str = "it was instantiated without a context";
const FROM_DEVICE: &str = "a graph may be launched from the device, where its kernels are not seen";

pub struct Executable {
    context: Arc<OpenContext>,
    /// Its nodes, or why we do not know them.
    topology: Result<Topology, String>,
    /// Why its nodes cannot be changed, if they cannot.
    frozen: Option<Reason>,
    survey: Option<Survey>,
    /// Goes up whenever the program changes it.
    version: u64,
    binding: Box<dyn GraphBinding>,
}

/// An executable graph whose nodes are known.
pub struct Known<'a> {
    pub context: &'a Arc<OpenContext>,
    pub topology: &'a Topology,
    pub version: u64,
    /// Its binding's [copy](GraphBinding::graph_copy).
    pub copy: Option<Graph>,
}

/// A replay between the start and the end of its call.
pub struct Replaying {
    exec: GraphExec,
    stream: Stream,
    executable: Arc<Mutex<Executable>>,
    /// `None` if it repeats the last one.
    bound: Option<Vec<BoundNode>>,
    /// Then it has this, if it selects any node.
    numbering: Option<Numbering>,
    /// What is to be launched in place of `exec`.
    pub parts: Option<Parts>,
}

#[derive(Default)]
struct Tables {
    /// Each with its source graph, if it keeps that alive.
    execs: FxHashMap<GraphExec, (Option<Graph>, Arc<Mutex<Executable>>)>,
    sources: FxHashMap<Graph, Source>,
}

/// A graph that must live as long as its executables do, because their nodes are named by its handles.
#[derive(Default)]
struct Source {
    execs: usize,
    is_destroyed: bool,
}

pub struct Graphs {
    launcher: &'static Launcher,
    driver: &'static dyn Driver,
    /// That of the first tool.
    backend: &'static dyn Backend,
    /// The one that binds new graphs. They may outlive a block's tools.
    keeper: &'static dyn Backend,
    tables: &'static Mutex<Tables>,
    bodies: &'static Bodies,
}

impl Graphs {
    /// Those of a block are the `standing` runtime's.
    pub fn new(launcher: &'static Launcher, standing: Option<&Self>) -> Self {
        let driver = launcher.lifecycle.contexts.process.driver;
        let backend = launcher.backends.of(&launcher.selector.tools[0]);
        let new = || (backend, leak(Mutex::default()), leak(Bodies::default()));
        let (keeper, tables, bodies) = standing.map_or_else(new, |it| (it.keeper, it.tables, it.bodies));
        Self { launcher, driver, backend, keeper, tables, bodies }
    }

    /// A block is opening. Its tools miss what they would have missed from the start.
    pub fn adopt(&self) {
        let execs = Vec::from_iter(self.tables.lock().execs.values().map(|it| it.1.clone()));
        for _ in execs.iter().filter(|it| it.lock().frozen == Some(Reason::DeviceLaunchable)) {
            self.launcher.selector.tools.miss_graph(FROM_DEVICE);
        }
    }

    /// A block is ending. True if all graphs run the program's own code again.
    pub fn restore(&self) -> bool {
        let execs = Vec::from_iter(self.tables.lock().execs.iter().map(|(&exec, it)| (exec, it.1.clone())));
        let mut are_original = true;
        for (exec, executable) in execs {
            let Executable { context, topology, frozen, binding, .. } = &mut *executable.lock();
            let Some(_current) = context.is_usable().then(|| context.make_current()) else { continue };
            let (nodes, topology) = (&Nodes::new(self.launcher, context.clone()), topology.as_ref().ok());
            are_original &= binding.restore(Replay {
                exec,
                stream: Stream::LEGACY,
                topology,
                frozen: frozen.as_ref(),
                nodes,
            });
        }
        are_original
    }

    fn get(&self, exec: GraphExec) -> Option<Arc<Mutex<Executable>>> {
        self.tables.lock().execs.get(&exec).map(|entry| entry.1.clone())
    }

    /// The program cannot change the graph during `work`.
    pub fn with_known<T>(&self, exec: GraphExec, work: impl FnOnce(Known) -> T) -> Result<T, Reason> {
        let executable = self.get(exec).ok_or_else(|| Reason::UnknownGraph(NO_CONTEXT.into()))?;
        let Executable { context, topology, frozen, version, binding, .. } = &*executable.lock();
        let topology = topology.as_ref().map_err(|why| Reason::UnknownGraph(why.clone()))?;
        let copy = binding.graph_copy().filter(|_| frozen.is_none());
        Ok(work(Known { context, topology, version: *version, copy }))
    }

    fn read(&self, graph: Graph) -> anyhow::Result<Topology> {
        Topology::read(self.driver, self.bodies, graph)
    }

    pub fn after_conditional_added(&self, graph: Graph, node: Node, bodies: &[Graph]) {
        if self.keeper.takes_bodies() {
            self.bodies.add(graph, node, bodies.into());
        }
    }

    pub fn before_instantiate(&self, context: Context, new: Instantiation) -> Option<Executable> {
        let context = self.launcher.lifecycle.open(context).ok()?;
        let binding = self.keeper.bind_graph(new, &Nodes::new(self.launcher, context.clone()));
        let frozen = new.is_device_launchable.then_some(Reason::DeviceLaunchable);
        Some(Executable { context, topology: Err(String::new()), frozen, survey: None, version: 0, binding })
    }

    /// `new` is what `before_instantiate` gave. `made` is `None` if the call has failed.
    pub fn after_instantiate(&self, new: Option<Executable>, made: Option<(GraphExec, Graph)>) {
        made.iter().for_each(|made| self.before_exec_destroy(made.0));
        let Some(mut new) = new else { return };
        let Some((exec, graph)) = made else { return new.binding.release(&new.context) };
        new.topology = self.read(graph).map_err(|error| format!("{error:#}"));
        if let (Ok(topology), None) = (&new.topology, &new.frozen) {
            new.binding.instantiated(
                (exec, graph),
                topology,
                &Nodes::new(self.launcher, new.context.clone()),
            );
        } else if new.frozen.is_some() {
            self.launcher.selector.tools.miss_graph(FROM_DEVICE);
        }
        let mut tables = self.tables.lock();
        // After a failed self-test the driver may ignore the stand-in, and the graph would be destroyed twice.
        let source = (new.binding.needs_source_graph() && new.context.is_usable()).then_some(graph);
        source.into_iter().for_each(|graph| tables.sources.entry(graph).or_default().execs += 1);
        tables.execs.insert(exec, (source, Arc::new(new.into())));
    }

    /// Nodes of `exec` are about to get the kernels of `graph`.
    pub fn before_update(&self, exec: GraphExec, graph: Graph) {
        let kernels = || self.read(graph).into_iter().flat_map(|topology| topology.kernels);
        self.before_kernels(exec, &|| kernels().map(|node| node.launch.handle).collect());
    }

    pub fn before_kernels(&self, exec: GraphExec, kernels: &dyn Fn() -> Vec<Function>) {
        if let Some(context) = self.get(exec).map(|executable| executable.lock().context.clone()) {
            self.backend.before_graph_kernels(kernels, &Nodes::new(self.launcher, context));
        }
    }

    pub fn after_change(&self, exec: GraphExec, change: &ExecChange) {
        match *change {
            ExecChange::Graph { child, graph } => {
                self.change(exec, |topology| topology.update(child, self.read(graph)?))
            }
            ExecChange::Kernel { node, ref launch } => self.change(exec, |topology| {
                let (index, launch) = (topology.index_of(node)?, launch.clone()?);
                let old = &mut topology.kernels[index].launch;
                // The node stays in its context unless the program names one.
                *old = KernelNode { context: launch.context.or(old.context), ..launch };
                Ok(vec![index])
            }),
            ExecChange::Enabled { node, is_enabled } => self.change(exec, |topology| {
                // Copies and fills can be disabled too.
                if let Ok(index) = topology.index_of(node) {
                    topology.kernels[index].is_enabled = is_enabled;
                }
                Ok(Vec::new())
            }),
            ExecChange::Transfers { .. } => self.get(exec).iter().for_each(|executable| {
                let Executable { context, binding, .. } = &mut *executable.lock();
                binding.exec_changed(context);
            }),
        }
    }

    /// The program changes `exec` in a way that we cannot follow.
    pub fn lose_track(&self, exec: GraphExec, reason: Reason) {
        self.change(exec, |_| Err(reason.into()));
    }

    /// `change` gives the indices of the kernel nodes whose launch has changed.
    fn change(&self, exec: GraphExec, change: impl FnOnce(&mut Topology) -> anyhow::Result<Vec<usize>>) {
        let Some(executable) = self.get(exec) else { return };
        let Executable { context, topology, survey, version, binding, .. } = &mut *executable.lock();
        (*survey, *version) = (None, *version + 1);
        binding.exec_changed(context);
        let Ok(known) = topology else { return };
        match change(known) {
            Ok(indices) => {
                binding.nodes_changed((exec, known), &indices, &Nodes::new(self.launcher, context.clone()))
            }
            Err(error) => {
                binding.lose_track();
                *topology = Err(format!("{error:#}"));
            }
        }
    }

    /// Gives an empty graph for the driver to destroy instead, if `graph` must be kept.
    pub fn before_graph_destroy(&self, graph: Graph) -> Option<Graph> {
        self.bodies.forget(&|other, _| other == graph);
        let is_source = self.tables.lock().sources.contains_key(&graph);
        let stand_in = is_source.then(|| self.driver.create_graph())?;
        match stand_in {
            Ok(_) => self.tables.lock().sources.entry(graph).or_default().is_destroyed = true,
            Err(_) => self.freeze(|source, _| source == Some(graph)),
        }
        stand_in.ok()
    }

    pub fn before_node_destroy(&self, node: Node) {
        self.bodies.forget(&|_, other| other == node);
        self.freeze(|_, topology| topology.holds(node));
    }

    fn freeze(&self, is_affected: impl Fn(Option<Graph>, &Topology) -> bool) {
        let execs = Vec::from_iter(self.tables.lock().execs.values().cloned());
        for (source, executable) in execs {
            let Executable { topology, frozen, .. } = &mut *executable.lock();
            if topology.as_ref().is_ok_and(|topology| is_affected(source, topology)) {
                frozen.get_or_insert(Reason::SourceGraphChanged);
            }
        }
    }

    pub fn before_exec_destroy(&self, exec: GraphExec) {
        let mut tables = self.tables.lock();
        let Some((source, executable)) = tables.execs.remove(&exec) else { return };
        let mut unneeded = None;
        if let Some(graph) = source
            && let Some(users) = tables.sources.get_mut(&graph)
        {
            users.execs -= 1;
            if users.execs == 0 && tables.sources.remove(&graph).is_some_and(|it| it.is_destroyed) {
                unneeded = Some(graph);
            }
        }
        drop(tables);
        // The program has been told that it is gone, so there is nobody to tell of a failure.
        drop(unneeded.map(|source| self.driver.destroy_graph(source)));
        let Executable { context, binding, .. } = &mut *executable.lock();
        binding.release(context);
    }

    pub fn before_upload(&self, exec: GraphExec) {
        self.get(exec).iter().for_each(|executable| executable.lock().binding.enter_call());
    }

    /// `None` if the end of the call does not matter.
    pub fn before_replay(&self, exec: GraphExec, stream: Stream) -> Option<Replaying> {
        let selector = self.launcher.selector;
        if self.launcher.lifecycle.contexts.process.is_captured(stream) {
            self.before_upload(exec);
            return None;
        }
        let miss = |why: &str| selector.miss(Reason::UnknownGraph(why.into()));
        let executable = self.get(exec).ok_or_else(|| miss(NO_CONTEXT)).ok()?;
        let mut guard = executable.lock();
        let Executable { context, topology, frozen, survey, binding, .. } = &mut *guard;
        let mut passing = self.backend.passing_binding();
        let binding = passing.as_mut().unwrap_or(binding);
        binding.enter_call();
        let _current = context.make_current_for(stream).map_err(|error| miss(&error.to_string())).ok()?;
        let topology = topology.as_ref().map_err(|why| miss(why)).ok();
        if topology.is_some_and(|topology| topology.has_unknown_bodies) && selector.switch.is_on() {
            selector.tools.miss_graph("a graph has conditional nodes, whose kernels are not seen");
        }
        self.launcher.backends.iter().for_each(|backend| backend.before_work(context.handle));
        let nodes = &Nodes::new(self.launcher, context.clone());
        let replay = Replay { exec, stream, topology, frozen: frozen.as_ref(), nodes };
        let repeat = |steady| steady::repeat(self.launcher, (context, stream), *survey, steady);
        let (bound, numbering) = match binding.steady().and_then(repeat) {
            Some(Repetition::Asleep) => {
                binding.pass(replay);
                return None;
            }
            Some(Repetition::Awake(numbering)) => {
                binding.bind_again(replay, numbering.as_ref());
                (None, numbering)
            }
            None => {
                let (unloads, version) = (context.kernels.unloads(), self.launcher.extensions.version());
                let (bound, counts) = (binding.bind(replay), nodes.judged.get());
                let last_node = topology.and_then(|it| it.enabled().last()).map(|(_, node)| node.handle);
                let is_whole = topology.is_some_and(|it| it.enabled().count() as u64 == counts.all);
                *survey = version.filter(|_| is_whole).map(|version| Survey {
                    counts,
                    unloads,
                    version,
                    last_node,
                });
                (Some(bound?), None)
            }
        };
        let parts = (!selector.switch.is_asleep()).then(|| binding.parts(replay)).flatten();
        drop(guard);
        Some(Replaying { exec, stream, executable, bound, numbering, parts })
    }

    /// The driver has taken the first part of a replay. Gives the `CUresult` of the others.
    pub fn launch_rest(&self, Replaying { stream, executable, parts, .. }: &mut Replaying) -> u32 {
        let Some((rest, _pause)) = parts.take().and_then(|it| it.rest) else { return 0 };
        let failure =
            rest.iter().map(|&part| self.driver.launch_graph(part, *stream)).find(|&code| code != 0);
        if let Some(code) = failure {
            // The counters of the earlier parts are not zero, and those parts must not run again.
            let error = Error { call: "a part of a graph", name: self.driver.error_name(code) };
            self.launcher.readback.fail(&executable.lock().context, &error);
        }
        failure.unwrap_or(0)
    }

    pub fn after_replay(&self, replaying: Replaying, outcome: Outcome, repeat: Repeat) {
        let Replaying { exec, stream, executable, bound, numbering, parts } = replaying;
        drop(parts);
        let Executable { context, topology, frozen, binding, .. } = &mut *executable.lock();
        let mut passing = self.backend.passing_binding();
        let binding = passing.as_mut().unwrap_or(binding);
        let nodes = &Nodes::new(self.launcher, context.clone());
        let replay =
            Replay { exec, stream, topology: topology.as_ref().ok(), frozen: frozen.as_ref(), nodes };
        // If this fails, so does all that the binding does with the context.
        let current = nodes.context().make_current_for(stream);
        let repeated = binding.steady().zip(numbering.as_ref());
        if let Some((steady, numbering)) = repeated {
            steady.refused.iter().for_each(|(node, reason)| numbering.apply(node).skip(reason));
        }
        let (error, mut bound) = match (&outcome, bound) {
            (Ok(()), Some(bound)) => return binding.submit(replay, bound),
            (Ok(()), None) => return binding.submit_again(replay, numbering.as_ref()),
            (Err(error), bound) => (error, bound.unwrap_or_default()),
        };
        let mut launches = Vec::from_iter(bound.iter_mut().filter_map(|node| node.launch.take()));
        if let Some((steady, numbering)) = repeated {
            let all = steady.instrumented.iter().flat_map(|nodes| &nodes.launches);
            launches.extend(all.map(|node| numbering.apply(&node.0)));
        }
        let is_original = binding.cancel(replay, bound);
        drop(current);
        let original = if is_original { repeat() } else { outcome.clone() };
        launches.iter().for_each(|launch| launch.note_rejection(error, &original));
    }
}
