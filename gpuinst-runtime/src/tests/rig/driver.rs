//! The driver of the scripted GPU, with the notices that CUPTI gives of its loads.

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};

use gpuinst_sass::Cubin;
use parking_lot::{Mutex, MutexGuard};

use super::cubins;
use super::gpu::{Gpu, KERNELS_PER_MODULE, Loaded, Work, number};
use crate::backend::nvbit::bridge::NodeLaunch;
use crate::own_launch;
use gpuinst_cuda::{Capacity, GreenContext, LaunchParams, Listener, NodeWork, RawLaunch};
use gpuinst_cuda::{Context, Device, Driver, Error, Event, Function, Graph, GraphExec, HostBuffer};
use gpuinst_cuda::{KernelNode, Library, Module, Node, NodeKind, Result, Shape, Stream, Substitute, Target};

/// The only context.
pub const CONTEXT: Context = Context(7);
/// How far the device's addresses of host memory are from the host's.
pub const ALIAS: u64 = 1 << 40;
const OUT_OF_MEMORY: u32 = 2;

thread_local! {
    /// The argument of this thread's latest launch.
    pub static COUNT: Cell<u64> = const { Cell::new(0) };
    /// How many contexts this thread has pushed.
    static DEPTH: Cell<usize> = const { Cell::new(0) };
}

pub struct Scripted {
    pub gpu: &'static Mutex<Gpu>,
    /// Unset under the native one.
    pub nvbit: OnceLock<&'static crate::backend::nvbit::Nvbit>,
    /// Unset under the nvbit engine, which gets no notices.
    pub subscriber: OnceLock<&'static dyn Listener>,
}

fn error(name: &str) -> Error {
    Error { call: "the driver", name: format!("CUDA_ERROR_{name}") }
}

fn found<T>(thing: Option<T>) -> Result<T> {
    thing.ok_or_else(|| error("NOT_FOUND"))
}

/// A launch with one argument, or what `substitute` makes of it.
pub fn kernel_node(
    handle: Function,
    shape: Shape,
    argument: &[u8],
    substitute: Option<Substitute>,
) -> KernelNode {
    let mut arguments = vec![argument.into()];
    substitute.iter().for_each(|substitute| substitute.extend(&mut arguments));
    KernelNode {
        handle: substitute.map_or(handle, |substitute| substitute.function),
        context: None,
        shape,
        arguments,
    }
}

impl Scripted {
    /// The GPU, for a call that needs a current context which still works.
    fn enter(&self) -> Result<MutexGuard<'_, Gpu>> {
        let gpu = self.gpu.lock();
        match (DEPTH.get(), gpu.has_faulted) {
            (0, _) => Err(error("INVALID_CONTEXT")),
            (_, true) => Err(error("ILLEGAL_ADDRESS")),
            _ => Ok(gpu),
        }
    }

    fn submit(&self, stream: Stream, work: Work) -> Result<()> {
        self.enter().map(|mut gpu| gpu.submit(stream, work))
    }

    fn is_rejected(&self, launch: &KernelNode) -> bool {
        let gpu = self.gpu.lock();
        gpu.rejects_rewritten && gpu.locate(launch.handle).is_some_and(|it| gpu.modules[&it.0].is_rewritten)
    }

    /// Takes a launch of one of the program's kernels, and gives the `CUresult`.
    pub fn start(&self, launch: KernelNode, stream: Stream) -> u32 {
        let (is_rejected, mut gpu) = (self.is_rejected(&launch), self.gpu.lock());
        if let Some(code) = gpu.launch_error.or(is_rejected.then_some(OUT_OF_MEMORY)) {
            return code;
        }
        let value = gpu.patches.values.get(&launch.handle).copied().unwrap_or(0);
        gpu.submit(
            stream,
            if self.nvbit.get().is_some() { Work::InPlace(launch, value) } else { Work::Kernel(launch) },
        );
        0
    }

    /// What NVBit makes of a node in a replay.
    fn launch_node(&self, exec: GraphExec, node: Node, launch: KernelNode) -> Work {
        let Some(nvbit) = self.nvbit.get() else { return Work::Kernel(launch) };
        let handle = (exec.0 << 32 | node.0) as u64;
        self.gpu.lock().patches.shape = launch.shape;
        nvbit.at_node_launch(CONTEXT, launch.handle, NodeLaunch { handle, ..NodeLaunch::default() });
        let mut gpu = self.gpu.lock();
        if gpu.patches.on.contains(&launch.handle) && !gpu.roomy_nodes.contains(&(exec, node)) {
            gpu.offences.push("a node ran instrumented code for which it had no room".into());
        }
        Work::InPlace(launch, gpu.patches.node_values[&handle])
    }

    pub fn load(&self, cubin: &[u8], is_rewritten: bool) -> Module {
        let kernels = Cubin::parse(cubin).unwrap().kernel_names().map(String::from).collect();
        let number = self.gpu.lock().fresh() as u32;
        let module = self.gpu.lock().add_module(Loaded {
            cubin: cubin.into(),
            kernels,
            is_rewritten,
            number,
            ..Loaded::default()
        });
        self.subscriber.get().inspect(|listener| listener.module_loaded(CONTEXT, number, cubin));
        module
    }
}

struct Host(&'static Mutex<Gpu>, u64, Arc<[AtomicU64]>);

impl HostBuffer for Host {
    fn device_address(&self) -> u64 {
        self.1
    }

    fn read(&self, range: Range<usize>, values: &mut Vec<u64>) {
        let gpu = self.0.lock();
        values.extend(range.map(|index| gpu.cell(self.1 + 8 * index as u64)));
    }

    fn cells(&self) -> &[AtomicU64] {
        &self.2
    }
}

impl Driver for Scripted {
    fn push_context(&self, _: Context) -> Result<()> {
        DEPTH.set(DEPTH.get() + 1);
        self.gpu.lock().polls += usize::from(std::thread::current().name() == Some("gpuinst"));
        Ok(())
    }

    fn pop_context(&self) {
        DEPTH.set(DEPTH.get() - 1);
    }

    fn current_device(&self) -> Result<Device> {
        let (name, architecture) = if self.enter()?.is_sm_70 { ("V100", 70) } else { ("H100", 90) };
        Ok(gpuinst_results::record!(Device { ordinal: 3, name: name.into(), architecture }))
    }

    fn resolve(&self, context: Context, handle: Function) -> Result<Target> {
        let (module, name) = found(self.enter()?.locate(handle))?;
        Ok(Target { context, handle, function: handle, module, library: None, name })
    }

    fn module_of_library(&self, _: Library) -> Result<Module> {
        found(None)
    }

    fn kernel_names(&self, module: Module) -> Result<Vec<String>> {
        Ok(found(self.enter()?.modules.get(&module))?.kernels.clone())
    }

    fn load_module(&self, image: &[u8]) -> Result<Module> {
        let before_load = self.gpu.lock().before_load.take();
        before_load.into_iter().for_each(|act| act());
        let mut gpu = self.enter()?;
        if gpu.streams.values().any(|queue| !queue.work.is_empty()) {
            gpu.offences.push("a load waited for work that was held".into());
        }
        drop(gpu);
        Ok(match image.strip_suffix(b"\0") {
            Some(ptx) if ptx.is_ascii() => {
                self.load(&cubins::assemble_once(str::from_utf8(ptx).unwrap()), false)
            }
            _ => self.load(image, true),
        })
    }

    fn unload_module(&self, module: Module) -> Result<()> {
        let number = found(self.enter()?.modules.get(&module))?.number;
        self.subscriber.get().inspect(|listener| listener.module_unloading(CONTEXT, number));
        let mut gpu = self.gpu.lock();
        gpu.modules.remove(&module);
        // An instrumented form goes with the code that it overwrote.
        gpu.patches.on.retain(|function| function.0 / KERNELS_PER_MODULE != module.0);
        Ok(())
    }

    fn function(&self, module: Module, name: &str) -> Result<Function> {
        found(self.enter()?.function(module, name))
    }

    fn load_function(&self, _: Function) -> Result<()> {
        self.enter().map(drop)
    }

    fn variable(&self, module: Module, name: &str) -> Result<u64> {
        Ok(self.enter()?.variable(module, name))
    }

    fn stack_limit(&self) -> Result<u32> {
        self.enter().map(|gpu| gpu.stack_limit.unwrap_or(1024))
    }

    fn set_stack_limit(&self, bytes: u32) -> Result<()> {
        self.enter().map(|mut gpu| gpu.stack_limit = Some(bytes))
    }

    fn capacity(&self) -> Result<Capacity> {
        let gpu = self.enter()?;
        let total = gpu.bytes.unwrap_or(80 << 30);
        Ok(Capacity { free: if gpu.is_full { 0 } else { total }, total })
    }

    fn devices(&self) -> Result<Vec<Device>> {
        found(None)
    }

    fn error_name(&self, code: u32) -> String {
        error(match code {
            OUT_OF_MEMORY => "OUT_OF_MEMORY",
            700 => "ILLEGAL_ADDRESS",
            _ => "INVALID_VALUE",
        })
        .name
    }

    fn green_as_context(&self, green: GreenContext) -> Result<Context> {
        let mut gpu = self.gpu.lock();
        if gpu.destroyed_green == Some(Context(green.0)) {
            gpu.offences.push("a green context was used after its end".into());
        }
        Ok(Context(green.0))
    }

    fn retained_primary(&self, _: i32) -> Result<Context> {
        Ok(CONTEXT)
    }

    fn is_function(&self, _: Function) -> bool {
        true
    }

    fn parameters(&self, _: Function) -> Vec<Range<usize>> {
        Vec::from_iter(Some(0..8))
    }

    fn range_of(&self, address: u64) -> Result<Range<u64>> {
        Ok(address..address + 4096)
    }

    fn device_address(&self, host: u64) -> Result<u64> {
        Ok(host - ALIAS)
    }

    fn launch_raw(&self, launch: &RawLaunch) -> u32 {
        self.start(
            kernel_node(launch.function, launch.shape, &COUNT.get().to_le_bytes(), None),
            launch.stream,
        )
    }

    fn launch_graph(&self, exec: GraphExec, stream: Stream) -> u32 {
        self.gpu.lock().replayed.push(exec);
        let nodes = self.gpu.lock().execs[&exec].clone();
        let error = self.gpu.lock().launch_error;
        if let Some(code) =
            error.or(nodes.iter().any(|node| self.is_rejected(&node.1)).then_some(OUT_OF_MEMORY))
        {
            return code;
        }
        for (node, launch) in nodes {
            let turns = self.gpu.lock().turns.get(&node).copied();
            for _ in 0..turns.unwrap_or(1) {
                let work = self.launch_node(exec, node, launch.clone());
                self.gpu.lock().submit(stream, work);
            }
        }
        0
    }

    fn device_addresses(&self) -> Vec<Range<u64>> {
        Vec::from_iter(Some(1000 << 32..1 << 47))
    }

    fn reaches_pageable_memory(&self) -> Result<bool> {
        self.enter().map(|gpu| gpu.has_hmm)
    }

    fn attribute(&self, function: Function, attribute: u32) -> Result<i32> {
        Ok(*self.enter()?.setting(function, Some(attribute)))
    }

    fn set_attribute(&self, function: Function, attribute: u32, value: i32) -> Result<()> {
        self.enter().map(|mut gpu| *gpu.setting(function, Some(attribute)) = value)
    }

    fn set_cache_config(&self, function: Function, config: i32) -> Result<()> {
        self.enter().map(|mut gpu| *gpu.setting(function, None) = config)
    }

    fn launch(&self, function: Function, shape: Shape, stream: Stream, argument: &[u8]) -> Result<()> {
        if self.gpu.lock().sampling.since.is_some() {
            self.gpu.lock().offences.push("one of our own kernels was sampled".into());
        }
        let substitute = own_launch::run_hook().filter(|_| !self.gpu.lock().ignores_substitutes);
        self.submit(stream, Work::Kernel(kernel_node(function, shape, argument, substitute)))
    }

    fn launch_with(&self, handle: Function, launch: &LaunchParams, stream: Stream) -> Result<()> {
        // NVBit reports this launch too.
        own_launch::run_hook();
        match self.start(
            KernelNode { handle, context: None, shape: launch.shape, arguments: launch.arguments.clone() },
            stream,
        ) {
            0 => Ok(()),
            code => Err(Error { call: "the launch", name: self.error_name(code) }),
        }
    }

    fn alloc(&self, bytes: usize) -> Result<u64> {
        let before_alloc = self.gpu.lock().before_alloc.take();
        before_alloc.into_iter().for_each(|act| act());
        if self.enter()?.is_full {
            Err(error("OUT_OF_MEMORY"))
        } else {
            self.alloc_zeroed(bytes, Stream::LEGACY)
        }
    }

    fn free(&self, address: u64) -> Result<()> {
        let before_free = self.gpu.lock().before_free.take();
        before_free.into_iter().for_each(|act| act());
        let mut gpu = self.enter()?;
        if gpu.streams.values().any(|queue| !queue.work.is_empty()) {
            gpu.offences.push("a free waited for work that was held".into());
        }
        gpu.allocations -= 1;
        gpu.freed.push(address);
        Ok(())
    }

    fn alloc_zeroed(&self, _: usize, _: Stream) -> Result<u64> {
        let mut gpu = self.enter()?;
        gpu.allocations += 1;
        Ok(gpu.allocate())
    }

    fn alloc_managed(&self, bytes: usize, stream: Stream) -> Result<u64> {
        self.alloc_zeroed(bytes, stream)
    }

    fn read_managed(&self, from: u64, bytes: &mut [u8]) {
        let gpu = self.gpu.lock();
        let stored = (from..).step_by(8).flat_map(|at| gpu.cell(at).to_le_bytes());
        bytes.iter_mut().zip(stored).for_each(|(byte, stored)| *byte = stored);
    }

    fn alloc_host(&self, cells: usize) -> Result<Box<dyn HostBuffer>> {
        let address = self.alloc_zeroed(8 * cells, Stream::LEGACY)?;
        let host = Host(self.gpu, address, (0..cells).map(|_| 0.into()).collect());
        self.gpu.lock().shared.insert(address, host.2.clone());
        Ok(Box::new(host))
    }

    fn write(&self, to: u64, bytes: &[u8], _: Stream) -> Result<()> {
        let mut gpu = self.enter()?;
        (to..).step_by(8).zip(bytes.chunks(8)).for_each(|(at, cell)| gpu.set_cell(at, number(cell)));
        Ok(())
    }

    fn read(&self, from: u64, bytes: &mut [u8], _: Stream) -> Result<()> {
        drop(self.enter()?);
        self.read_managed(from, bytes);
        Ok(())
    }

    fn fill(&self, address: u64, byte: u8, bytes: usize, _: Stream) -> Result<()> {
        assert_eq!(byte, 0, "no test needs another value");
        self.enter().map(|mut gpu| gpu.clear(address..address + bytes as u64))
    }

    fn send(&self, to: u64, bytes: &[u8], stream: Stream) -> Result<()> {
        self.submit(stream, Work::Write { to, cells: bytes.chunks(8).map(number).collect() })
    }

    fn copy(&self, to: u64, from: u64, bytes: usize, stream: Stream) -> Result<()> {
        self.submit(stream, Work::Copy { to, from, bytes: bytes as u64 })
    }

    fn create_stream(&self) -> Result<Stream> {
        Ok(self.enter()?.add_stream())
    }

    fn destroy_stream(&self, stream: Stream) -> Result<()> {
        found(self.enter()?.streams.remove(&stream)).map(drop)
    }

    fn free_host(&self, _: usize) -> Result<()> {
        self.enter().map(drop)
    }

    fn context_of(&self, stream: Stream) -> Result<Context> {
        let gpu = self.gpu.lock();
        found(gpu.streams.get(&stream).map(|queue| queue.green.unwrap_or(CONTEXT)))
    }

    fn is_capturing(&self, stream: Stream) -> bool {
        self.gpu.lock().queue(stream).capture.is_some()
    }

    fn last_captured(&self, stream: Stream) -> Option<Node> {
        let mut gpu = self.gpu.lock();
        let graph = gpu.queue(stream).capture?;
        Some(gpu.graphs[&graph].last()?.0)
    }

    fn is_idle(&self, stream: Stream) -> Result<bool> {
        let mut gpu = self.enter()?;
        if gpu.queue(stream).green.is_some() {
            gpu.offences.push("a stream was queried that may have ended with its green context".into());
        }
        if gpu.queue(stream).capture.is_some() {
            gpu.offences.push("a stream was queried during its capture".into());
        }
        Ok(gpu.queue(stream).work.is_empty())
    }

    fn create_event(&self) -> Result<Event> {
        Ok(Event(self.enter()?.fresh()))
    }

    fn record(&self, event: Event, stream: Stream) -> Result<()> {
        let mut gpu = self.enter()?;
        let mark = gpu.mark(stream);
        gpu.events.insert(event, vec![mark]);
        Ok(())
    }

    fn record_context(&self, event: Event, _: Context) -> Result<()> {
        let mut gpu = self.enter()?;
        let streams: Vec<Stream> = gpu.streams.keys().copied().collect();
        let marks = streams.into_iter().map(|stream| gpu.mark(stream)).collect();
        gpu.events.insert(event, marks);
        Ok(())
    }

    fn has_happened(&self, event: Event) -> Result<bool> {
        let gpu = self.enter()?;
        Ok(found(gpu.events.get(&event))?.iter().all(|&mark| gpu.has_passed(mark)))
    }

    fn wait_for(&self, stream: Stream, event: Event) -> Result<()> {
        let marks = found(self.enter()?.events.get(&event))?.clone();
        marks.into_iter().try_for_each(|mark| self.submit(stream, Work::Await(mark)))
    }

    fn create_graph(&self) -> Result<Graph> {
        let mut gpu = self.gpu.lock();
        let graph = Graph(gpu.fresh());
        gpu.graphs.insert(graph, Vec::new());
        Ok(graph)
    }

    fn destroy_graph(&self, graph: Graph) -> Result<()> {
        let gpu = &mut *self.gpu.lock();
        found(gpu.graphs.remove(&graph).or_else(|| gpu.clones.remove(&graph))).map(drop)
    }

    fn nodes(&self, graph: Graph) -> Result<Vec<Node>> {
        let gpu = self.gpu.lock();
        let mixed = gpu.mixed_graphs.get(&graph).map(|nodes| nodes.iter().map(|node| node.0).collect());
        let last = gpu.conditionals.get(&graph).map(|conditional| conditional.0);
        found(mixed.or_else(|| {
            Some(
                gpu.graphs
                    .get(&graph)
                    .or(gpu.clones.get(&graph))?
                    .iter()
                    .map(|node| node.0)
                    .chain(last)
                    .collect(),
            )
        }))
    }

    fn dependencies(&self, node: Node) -> Result<Vec<Node>> {
        let gpu = self.gpu.lock();
        if let Some(mixed) = gpu.mixed_node(node) {
            return Ok(Vec::from_iter(mixed.1));
        }
        let links = gpu.graphs.values().flat_map(|chain| chain.windows(2));
        Ok(links.filter(|link| link[1].0 == node).map(|link| link[0].0).collect())
    }

    fn node_kind(&self, node: Node) -> Result<NodeKind> {
        let gpu = self.gpu.lock();
        if gpu.mixed_node(node).is_some_and(|mixed| mixed.2 != NodeWork::Other) {
            return Ok(NodeKind::Other);
        }
        if gpu.conditionals.values().any(|conditional| conditional.0 == node) {
            return Ok(NodeKind::Conditional);
        }
        let launch = found(gpu.graphs.values().flatten().find(|known| known.0 == node))?.1.clone();
        Ok(NodeKind::Kernel { launch, is_device_updatable: gpu.device_updatable.contains(&node) })
    }

    fn node_work(&self, node: Node) -> NodeWork {
        self.gpu.lock().mixed_node(node).map_or(NodeWork::Other, |mixed| mixed.2.clone())
    }

    fn clone_graph(&self, graph: Graph) -> Result<Graph> {
        let mut gpu = self.gpu.lock();
        let (clone, nodes) =
            (Graph(gpu.fresh()), gpu.clones.get(&graph).cloned().unwrap_or_else(|| gpu.kernel_nodes(graph)));
        gpu.clones.insert(clone, nodes);
        Ok(clone)
    }

    fn set_cloned_kernel_node(&self, clone: Graph, node: Node, launch: &KernelNode) -> Result<()> {
        self.node_kind(node)?;
        set_launch(self.enter()?.clones.get_mut(&clone), node, launch)
    }

    fn remove_cloned_nodes(&self, clone: Graph, nodes: &[Node]) -> Result<()> {
        found(self.enter()?.clones.get_mut(&clone)).map(|all| all.retain(|node| !nodes.contains(&node.0)))
    }

    fn upload_graph(&self, exec: GraphExec, _: Stream) -> Result<()> {
        found(self.enter()?.execs.get(&exec)).map(drop)
    }

    fn instantiate_like(&self, graph: Graph, _: GraphExec) -> Result<GraphExec> {
        let mut gpu = self.enter()?;
        let (exec, nodes) = (GraphExec(gpu.fresh()), found(gpu.clones.get(&graph))?.clone());
        gpu.execs.insert(exec, nodes);
        Ok(exec)
    }

    fn destroy_exec(&self, exec: GraphExec) -> Result<()> {
        found(self.gpu.lock().execs.remove(&exec)).map(drop)
    }

    fn set_kernel_node(&self, exec: GraphExec, node: Node, launch: &KernelNode) -> Result<()> {
        // A node's handle dies with the graph that it came from.
        self.node_kind(node)?;
        self.enter()?.set_nodes.push(node);
        set_launch(self.enter()?.execs.get_mut(&exec), node, launch)
    }
}

fn set_launch(nodes: Option<&mut Vec<(Node, KernelNode)>>, node: Node, launch: &KernelNode) -> Result<()> {
    found(nodes.into_iter().flatten().find(|known| known.0 == node))?.1 = launch.clone();
    Ok(())
}
