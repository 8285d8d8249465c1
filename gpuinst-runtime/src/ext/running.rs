//! Names the launches that are still running when the process is interrupted, and shows tools those that take long.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use gpuinst_api::internal::DeviceMemory;
use gpuinst_api::{Running, Unfinished};
use gpuinst_cuda::Stream;
use gpuinst_results::report::short_name;
use indexmap::IndexMap;
use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use crate::context::{ContextState, Resources};
use crate::contexts::{Contexts, OpenContext};
use crate::interface::{Backends, Extension};
use crate::kernel::Pending;
use crate::reentry;
use crate::tool::ToolSet;

const INTERVAL: Duration = Duration::from_millis(250);
/// After a signal, the worker has this long to find that launches have finished.
const GRACE: Duration = Duration::from_millis(50);
/// The longest that a signal is held back.
const SIGNAL_TIMEOUT: Duration = Duration::from_secs(2);
const KERNELS_NAMED: usize = 8;

pub struct Watchdog {
    tools: &'static ToolSet,
    contexts: &'static Contexts,
    backends: &'static Backends,
    /// The ids of the contexts whose memory may be read. It is locked while tools do that.
    readable: Mutex<FxHashSet<u64>>,
    thread: OnceLock<Thread>,
    /// The signals that have come, and those that have been dealt with.
    signals: AtomicU64,
    served: AtomicU64,
    has_ended: AtomicBool,
}

/// The first launch of each stream that is not known to have finished.
fn oldest(context: &OpenContext) -> Vec<u64> {
    let first = |pending: &Pending| pending.results().next().map(|it| it.0.number);
    context
        .streams
        .look(|front| front.iter().find_map(|pending| first(pending)))
        .into_iter()
        .flatten()
        .collect()
}

fn unfinished(context: &OpenContext) -> Vec<(usize, Unfinished)> {
    let of_stream = |front: &[&Pending]| {
        let all = front.iter().flat_map(|pending| pending.results());
        Vec::from_iter(all.map(|(launch, _, lease)| {
            let (plan, buffers) = (launch.prepared().plan.clone(), lease.buffer_address);
            (launch.tool.index, Unfinished { launch: launch.info.clone(), plan, buffers })
        }))
    };
    let mut all = Vec::from_iter(context.streams.look(of_stream).into_iter().flatten());
    all.sort_by_key(|it| it.1.number);
    all
}

/// A line for each kernel.
fn describe(launches: &[(usize, Unfinished)]) -> Vec<String> {
    let mut kernels = IndexMap::<&str, (u64, usize)>::new();
    launches.iter().for_each(|(_, launch)| kernels.entry(launch.name()).or_insert((launch.number, 0)).1 += 1);
    let mut lines = vec!["interrupted, and these launches are not known to have finished:".to_owned()];
    for (name, &(first, count)) in kernels.iter().take(KERNELS_NAMED) {
        let more = if count > 1 { format!(", and {} more", count - 1) } else { String::new() };
        lines.push(format!("  launch {first} of {}{more}", short_name(name)));
    }
    lines.extend(
        (kernels.len() > KERNELS_NAMED).then(|| format!("  {} more kernels", kernels.len() - KERNELS_NAMED)),
    );
    lines
}

impl Watchdog {
    pub fn start(
        tools: &'static ToolSet,
        contexts: &'static Contexts,
        backends: &'static Backends,
    ) -> std::io::Result<&'static Self> {
        let (readable, thread, signals, served, has_ended) = Default::default();
        let watchdog = crate::leak::leak(Self {
            tools,
            contexts,
            backends,
            readable,
            thread,
            signals,
            served,
            has_ended,
        });
        let thread = gpuinst_os::spawn("gpuinst-watch", move || watchdog.run())?;
        watchdog.thread.get_or_init(|| thread);
        Ok(watchdog)
    }

    fn is_watched(&self) -> bool {
        self.tools.iter().any(|tool| tool.requests.watches_running)
    }

    fn run(&self) {
        let (_inside, mut before) = (reentry::enter(), Vec::new());
        self.backends.engine.adopt_thread();
        while !self.has_ended.load(SeqCst) {
            if self.is_watched() {
                thread::park_timeout(INTERVAL)
            } else {
                thread::park()
            }
            let signals = self.signals.load(SeqCst);
            let is_interrupted = signals > self.served.load(SeqCst);
            self.tools.contain(|| {
                if is_interrupted {
                    before = self.contexts.all().iter().flat_map(|it| oldest(it)).collect();
                    before.first().into_iter().for_each(|_| thread::sleep(GRACE));
                }
                let now = Vec::from_iter(self.contexts.all().into_iter().map(|it| (oldest(&it), it)));
                let is_stalled = |numbers: &[u64]| numbers.iter().any(|number| before.contains(number));
                now.iter().filter(|it| is_stalled(&it.0)).for_each(|it| self.show(&it.1, is_interrupted));
                before = now.into_iter().flat_map(|it| it.0).collect();
            });
            self.served.store(signals, SeqCst);
        }
    }

    fn show(&self, open: &OpenContext, is_interrupted: bool) {
        let mut all = unfinished(open);
        if is_interrupted {
            self.tools[0].sink.notices(&describe(&all));
        }
        let readable = self.readable.lock();
        let Some(resources) = open.resources().ok().filter(|_| readable.contains(&open.id)) else { return };
        let memory = &ManagedOnly(&open.process.memory);
        for tool in self.tools.iter().filter(|tool| tool.requests.watches_running) {
            let launches = &Vec::from_iter(all.extract_if(.., |it| it.0 == tool.index).map(|it| it.1));
            let context = gpuinst_api::Context { memory, ..open.for_tool(resources) };
            tool.hook("at_running", |it| it.at_running(&Running { context, launches, is_interrupted }));
        }
    }
}

/// Any call to the driver could wait for the program, which may be waiting for a kernel that hangs.
struct ManagedOnly<'a>(&'a dyn DeviceMemory);

fn refuse<T>() -> Result<T> {
    bail!("while launches run, a tool can only read buffers from `alloc_managed`")
}

impl DeviceMemory for ManagedOnly<'_> {
    fn read_managed(&self, from: u64, bytes: &mut [u8]) -> Result<()> {
        self.0.read_managed(from, bytes)
    }

    fn alloc_zeroed(&self, _: usize, _: Stream) -> Result<u64> {
        refuse()
    }

    fn alloc_managed(&self, _: usize, _: Stream) -> Result<u64> {
        refuse()
    }

    fn read(&self, _: u64, _: &mut [u8], _: Stream) -> Result<()> {
        refuse()
    }

    fn write(&self, _: u64, _: &[u8], _: Stream) -> Result<()> {
        refuse()
    }

    fn send(&self, _: u64, _: &[u8], _: Stream) -> Result<()> {
        refuse()
    }

    fn fill(&self, _: u64, _: u8, _: usize, _: Stream) -> Result<()> {
        refuse()
    }
}

impl Extension for Watchdog {
    fn context_opened(&self, context: &ContextState, _: &Resources) {
        self.readable.lock().insert(context.id);
    }

    fn context_closing(&self, context: &ContextState) {
        self.readable.lock().remove(&context.id);
    }

    fn context_failed(&self, context: &ContextState) {
        self.context_closing(context);
    }

    fn interrupted(&self) {
        let (signal, start) = (self.signals.fetch_add(1, SeqCst), Instant::now());
        self.thread.get().into_iter().for_each(Thread::unpark);
        while self.served.load(SeqCst) <= signal
            && !self.has_ended.load(SeqCst)
            && start.elapsed() < SIGNAL_TIMEOUT
        {
            thread::sleep(Duration::from_micros(200));
        }
    }

    fn exiting(&self) {
        self.has_ended.store(true, SeqCst);
        self.thread.get().into_iter().for_each(Thread::unpark);
    }
}
