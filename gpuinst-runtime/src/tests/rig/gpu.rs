//! A GPU that runs no code. Work finishes at once, unless a test holds its stream.
//!
//! A kernel's argument says how often each of its instructions is executed, so a rewritten kernel
//! adds that to every slot of one of its sets. One with a converged path runs that once in each warp, and
//! adds only the rest to the slots of its blocks. The collector does what `collect.ptx` describes.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::thread::ThreadId;

use gpuinst_sass::MAILBOX;

use super::nvbit::Patches;
use crate::readback::collector;
use gpuinst_cuda::{Context, Event, Function, Graph, GraphExec, KernelNode, Module, Node, NodeWork, Stream};

/// A function's handle is its module's times this, plus its index there.
pub const KERNELS_PER_MODULE: usize = 256;

/// A point in a stream, or a gate that a test opens.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Mark(usize);

pub enum Work {
    Kernel(KernelNode),
    /// A launch under NVBit, with its value.
    InPlace(KernelNode, u64),
    Copy {
        to: u64,
        from: u64,
        bytes: u64,
    },
    Write {
        to: u64,
        cells: Vec<u64>,
    },
    Pass(Mark),
    Await(Mark),
}

#[derive(Default)]
pub struct Queue {
    pub work: VecDeque<Work>,
    pub capture: Option<Graph>,
    pub green: Option<Context>,
}

#[derive(Default)]
pub struct Loaded {
    pub cubin: Vec<u8>,
    pub kernels: Vec<String>,
    pub is_rewritten: bool,
    /// CUPTI's number for the load.
    pub number: u32,
    pub variables: HashMap<String, u64>,
    /// By the kernel's handle and the attribute, or `None` for the cache configuration.
    pub settings: HashMap<(Function, Option<u32>), i32>,
}

impl Loaded {
    /// The blocks on its converged path. The general code has a `BRA.CONV ~URZ` for each.
    fn copied_blocks(&self) -> u64 {
        let words = self.cubin.as_chunks().0.iter().map(|word| u128::from_le_bytes(*word));
        words.filter(|word| word & 0x3_ff00_ffff == 0x3_7f00_7947).count() as u64
    }
}

/// An execution of one of the program's kernels.
#[derive(Clone, Debug)]
pub struct Run {
    pub function: Function,
    /// The address of its counters, if it was rewritten.
    pub counters: Option<u64>,
    /// What it found in the constant `scale`.
    pub scale: u64,
}

#[derive(Default)]
pub struct Gpu {
    pub is_sm_70: bool,
    /// The driver launches the kernel that it was first given.
    pub ignores_substitutes: bool,
    /// A kernel adds this much more to each slot than to the one before it.
    pub slope: u64,
    /// Nothing runs any more, and every call fails.
    pub has_faulted: bool,
    /// There is no memory left for copies.
    pub is_full: bool,
    /// Kernels can use the host's ordinary memory.
    pub has_hmm: bool,
    /// The driver rejects the launches of rewritten kernels.
    pub rejects_rewritten: bool,
    /// What the driver says to every launch and replay.
    pub launch_error: Option<u32>,
    /// What happens, once, just before we load a module.
    pub before_load: Option<Box<dyn FnOnce() + Send>>,
    /// And just before we allocate or free memory.
    pub before_alloc: Option<Box<dyn FnOnce() + Send>>,
    pub before_free: Option<Box<dyn FnOnce() + Send>>,
    pub destroyed_green: Option<Context>,
    /// The bytes of its memory, which are always free.
    pub bytes: Option<u64>,
    pub aligns_constants: bool,
    pub device_updatable: HashSet<Node>,
    /// Each time that gpuinst has set a node of an executable graph.
    pub set_nodes: Vec<Node>,
    pub stack_limit: Option<u32>,
    /// Each of the program's kernels adds 1 to the cells at these addresses.
    pub updated: Vec<u64>,
    /// What the next runs add beyond that.
    pub errors: VecDeque<u64>,

    pub runs: Vec<Run>,
    pub replayed: Vec<GraphExec>,
    /// What a real driver would have punished.
    pub offences: Vec<String>,
    pub allocations: usize,
    /// What the runtime has freed.
    pub freed: Vec<u64>,
    pub copied_bytes: u64,
    /// How often the worker has entered the context.
    pub polls: usize,

    pub patches: Patches,
    pub sampling: super::sampler::Sampling,
    /// The nodes that were made while their kernel was instrumented, and so have room for that.
    pub roomy_nodes: HashSet<(GraphExec, Node)>,
    pub modules: HashMap<Module, Loaded>,
    pub streams: HashMap<Stream, Queue>,
    pub own_streams: HashMap<ThreadId, Stream>,
    /// What each event last recorded.
    pub events: HashMap<Event, Vec<Mark>>,
    /// Each graph is a chain of kernel nodes.
    pub graphs: HashMap<Graph, Vec<(Node, KernelNode)>>,
    /// Their nodes keep the handles that they have in the original.
    pub clones: HashMap<Graph, Vec<(Node, KernelNode)>>,
    /// Graphs with other nodes too, each with the node that it depends on.
    pub mixed_graphs: HashMap<Graph, Vec<(Node, Option<Node>, NodeWork)>>,
    /// How often a replay runs these kernel nodes, which are in the bodies of conditional nodes.
    pub turns: HashMap<Node, usize>,
    /// The conditional node at the end of each of these chains.
    pub conditionals: HashMap<Graph, (Node, Vec<Graph>)>,
    pub execs: HashMap<GraphExec, Vec<(Node, KernelNode)>>,
    /// Host memory that kernels use, by its address.
    pub shared: HashMap<u64, Arc<[AtomicU64]>>,
    /// The 64-bit cells that are not zero.
    memory: BTreeMap<u64, u64>,
    passed: HashSet<Mark>,
    last_handle: usize,
}

impl Gpu {
    /// A number that nothing else has had.
    pub fn fresh(&mut self) -> usize {
        self.last_handle += 1;
        1000 + self.last_handle
    }

    /// Four GiB of zeroes.
    pub fn allocate(&mut self) -> u64 {
        (self.fresh() as u64) << 32
    }

    pub fn cell(&self, address: u64) -> u64 {
        self.memory.get(&address).copied().unwrap_or(0)
    }

    pub fn set_cell(&mut self, address: u64, value: u64) {
        match value {
            0 => self.memory.remove(&address),
            _ => self.memory.insert(address, value),
        };
    }

    pub fn clear(&mut self, range: Range<u64>) {
        self.cells(range).into_iter().for_each(|(address, _)| self.set_cell(address, 0));
    }

    /// Those that are not zero, with their addresses.
    fn cells(&self, range: Range<u64>) -> Vec<(u64, u64)> {
        self.memory.range(range).map(|(&address, &value)| (address, value)).collect()
    }

    /// Takes the lowest free handle. Rewritten modules have their own range, so the program's next
    /// module gets the handle of the one that it unloaded.
    pub fn add_module(&mut self, module: Loaded) -> Module {
        let first = if module.is_rewritten { 100 } else { 1 };
        let handle = (first..).map(Module).find(|handle| !self.modules.contains_key(handle)).unwrap();
        self.modules.insert(handle, module);
        handle
    }

    /// The kernel nodes of a chain, and then those of its bodies.
    pub fn kernel_nodes(&self, graph: Graph) -> Vec<(Node, KernelNode)> {
        let bodies = self.conditionals.get(&graph).into_iter().flat_map(|conditional| &conditional.1);
        self.graphs[&graph].iter().cloned().chain(bodies.flat_map(|&body| self.kernel_nodes(body))).collect()
    }

    pub fn mixed_node(&self, node: Node) -> Option<&(Node, Option<Node>, NodeWork)> {
        self.mixed_graphs.values().flatten().find(|mixed| mixed.0 == node)
    }

    pub fn rewritten_modules(&self) -> usize {
        let is_the_programs = |module: &&Loaded| module.kernels != [collector::NAME];
        self.modules.values().filter(is_the_programs).filter(|module| module.is_rewritten).count()
    }

    pub fn function(&self, module: Module, name: &str) -> Option<Function> {
        let index = self.modules.get(&module)?.kernels.iter().position(|kernel| kernel == name)?;
        Some(Function(module.0 * KERNELS_PER_MODULE + index))
    }

    pub fn locate(&self, function: Function) -> Option<(Module, String)> {
        let module = Module(function.0 / KERNELS_PER_MODULE);
        Some((module, self.modules.get(&module)?.kernels.get(function.0 % KERNELS_PER_MODULE)?.clone()))
    }

    /// An attribute of a kernel, or with `None` its cache configuration.
    pub fn setting(&mut self, function: Function, attribute: Option<u32>) -> &mut i32 {
        let module = self.modules.get_mut(&Module(function.0 / KERNELS_PER_MODULE)).unwrap();
        module.settings.entry((function, attribute)).or_default()
    }

    pub fn variable(&mut self, module: Module, name: &str) -> u64 {
        // Code cannot read through a handle from a bank at such an address, and needs a copy of it.
        let new = self.allocate() + if name == "scale" && !self.aligns_constants { 8 } else { 0 };
        *self.modules.get_mut(&module).unwrap().variables.entry(name.into()).or_insert(new)
    }

    /// Takes the lowest free handle.
    pub fn add_stream(&mut self) -> Stream {
        let handle = (3..).map(Stream).find(|handle| !self.streams.contains_key(handle)).unwrap();
        self.streams.insert(handle, Queue::default());
        handle
    }

    /// Frees the handle. The work goes on.
    pub fn destroy_stream(&mut self, stream: Stream) {
        let (queue, nameless) = (self.streams.remove(&stream).unwrap(), Stream(self.fresh()));
        self.streams.insert(nameless, queue);
    }

    /// The stream that `stream` means on this thread.
    pub fn queue(&mut self, mut stream: Stream) -> &mut Queue {
        if stream == Stream::PER_THREAD {
            let new = Stream(self.fresh());
            stream = *self.own_streams.entry(std::thread::current().id()).or_insert(new);
        } else if stream != Stream::LEGACY && !self.streams.contains_key(&stream) {
            self.offences.push(format!("{stream:?} was used after its destruction"));
        }
        self.streams.entry(stream).or_default()
    }

    pub fn submit(&mut self, stream: Stream, work: Work) {
        match (self.queue(stream).capture, work) {
            (None, work) => self.queue(stream).work.push_back(work),
            (Some(graph), Work::Kernel(launch) | Work::InPlace(launch, _)) => {
                let node = Node(self.fresh());
                self.graphs.entry(graph).or_default().push((node, launch));
            }
            (Some(_), _) => self.offences.push("the runtime added work to a capture".into()),
        }
        self.advance();
    }

    /// A mark that is passed when the work now on `stream` has finished.
    pub fn mark(&mut self, stream: Stream) -> Mark {
        let mark = Mark(self.fresh());
        self.submit(stream, Work::Pass(mark));
        mark
    }

    pub fn has_passed(&self, mark: Mark) -> bool {
        self.passed.contains(&mark)
    }

    /// Keeps later work on `stream` from finishing until the gate is opened.
    pub fn hold(&mut self, stream: Stream) -> Mark {
        let gate = Mark(self.fresh());
        self.submit(stream, Work::Await(gate));
        gate
    }

    pub fn open(&mut self, gate: Mark) {
        self.passed.insert(gate);
        self.advance();
    }

    fn advance(&mut self) {
        while let Some(work) = self.next_work() {
            match work {
                Work::Kernel(launch) => self.run(&launch),
                Work::InPlace(launch, value) => {
                    let counters = self.run_calls(launch.handle, value, number(&launch.arguments[0]));
                    self.runs.push(Run { function: launch.handle, counters, scale: 0 });
                    self.updated.clone().into_iter().for_each(|at| self.set_cell(at, self.cell(at) + 1));
                }
                Work::Copy { to, from, bytes } => {
                    self.copied_bytes += bytes;
                    let cells = self.cells(from..from + bytes);
                    self.clear(to..to + bytes);
                    cells.into_iter().for_each(|(at, value)| self.set_cell(at - from + to, value));
                }
                Work::Write { to, cells } => {
                    (to..).step_by(8).zip(cells).for_each(|(at, cell)| self.set_cell(at, cell))
                }
                Work::Pass(mark) => drop(self.passed.insert(mark)),
                Work::Await(_) => {}
            }
        }
    }

    fn next_work(&mut self) -> Option<Work> {
        let mut queues = self.streams.values_mut().filter(|_| !self.has_faulted);
        queues.find_map(|queue| match queue.work.front()? {
            Work::Await(mark) if !self.passed.contains(mark) => None,
            _ => queue.work.pop_front(),
        })
    }

    fn run(&mut self, launch: &KernelNode) {
        let Some((module, name)) = self.locate(launch.handle) else {
            return self.offences.push("a kernel ran after its module was unloaded".into());
        };
        let (module, argument) = (&self.modules[&module], &launch.arguments[0]);
        let mailbox = module.variables.get(MAILBOX);
        let mailbox = mailbox.map(|&at| [at, at + 8].map(|at| self.cell(at).to_le_bytes()).concat());
        if launch.arguments.len() != 1 + usize::from(module.is_rewritten && mailbox.is_none()) {
            return self.offences.push(format!("{name} got {} arguments", launch.arguments.len()));
        }
        let (destination, copied_blocks) =
            (launch.arguments.get(1).or(mailbox.as_ref()), module.copied_blocks());
        let count = if name == collector::NAME {
            let jobs = argument.chunks(16).skip(1).take(launch.shape.grid[1] as usize);
            jobs.for_each(|job| self.collect(number(&argument[..8]), job));
            launch.shape.warps()
        } else if name == "gpuinst_scan" {
            return self.scan(argument);
        } else if name == "gpuinst_checksum" {
            let [start, end, sum] = [0, 8, 16].map(|at| number(&argument[at..at + 8]));
            let stretches = (start..end).step_by(24).map(|entry| self.cell(entry)..self.cell(entry + 8));
            let added: u64 = stretches.flat_map(|stretch| self.cells(stretch)).map(|cell| cell.1).sum();
            return self.set_cell(sum, self.cell(sum) + added);
        } else if name == "gpuinst_compare" {
            return self.compare(argument);
        } else {
            let scale = module.variables.get("scale").map_or(0, |&address| self.cell(address));
            let counters = destination.map(|bytes| number(&bytes[..8]));
            self.runs.push(Run { function: launch.handle, counters, scale });
            let step = 1 + self.errors.pop_front().unwrap_or(0);
            self.updated.clone().into_iter().for_each(|at| self.set_cell(at, self.cell(at) + step));
            number(argument)
        };
        if let Some(bytes) = destination {
            let [address, last_set, stride] = [0..8, 8..12, 12..16].map(|field| number(&bytes[field]));
            let set = address + last_set * stride;
            let (slots, count) = match copied_blocks {
                0 => (stride / 8, count),
                blocks => (blocks, count - launch.shape.warps()),
            };
            for (slot, at) in (0..slots).zip((set..).step_by(8)) {
                self.set_cell(at, self.cell(at) + count + slot * self.slope);
            }
        }
    }

    fn scan(&mut self, job: &[u8]) {
        let [start, end, table, entries] = [0, 8, 16, 24].map(|at| number(&job[at..at + 8]));
        for entry in (0..entries).map(|index| table + 24 * index) {
            let range = self.cell(entry)..=self.cell(entry + 8);
            if self.memory.range(start..end).any(|(_, word)| range.contains(word)) {
                self.set_cell(entry + 16, 1);
            }
        }
    }

    fn compare(&mut self, job: &[u8]) {
        let [ours, theirs, bytes, cells] = [0, 8, 16, 24].map(|at| number(&job[at..at + 8]));
        for offset in 0..bytes {
            let byte = |start| self.cell(start + offset / 8 * 8).to_le_bytes()[offset as usize % 8];
            if byte(ours) != byte(theirs) {
                self.set_cell(cells, self.cell(cells) + 1);
                self.set_cell(cells + 8, self.cell(cells + 8).min(ours + offset));
            }
        }
    }

    fn collect(&mut self, address: u64, job: &[u8]) {
        let [from, first, last_set, slots] = [0..8, 8..12, 12..13, 13..16].map(|field| number(&job[field]));
        let (to, sets) = (address + 8 * first, last_set + 1);
        let mut sums = vec![0; slots as usize];
        for (address, value) in self.cells(from..from + sets * slots * 8) {
            sums[((address - from) / 8 % slots) as usize] += value;
            self.set_cell(address, 0);
        }
        (to..).step_by(8).zip(sums).for_each(|(address, sum)| self.set_cell(address, sum));
    }
}

/// The little-endian number in up to eight bytes.
pub fn number(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}
