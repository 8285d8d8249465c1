//! Keeps all other work off the GPU from before a launch until after it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use gpuinst_api::internal::Code;
use gpuinst_cuda::{self as cuda, Context, Driver, Effect, Function, LaunchParams, Stream, Target, Topic};
use gpuinst_sass::{Outside, Space};
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::scratch::Scratch;
use super::sharing::SharedMemory;
use crate::context::Closed;
use crate::contexts::OpenContext;
use crate::ext::allocations::Allocations;
use crate::interface::{Extension, Offered, ProgramCall};
use crate::kernel::Launch;
use crate::lifecycle::Lifecycle;
use crate::progress::TIMEOUT;

/// The program waits this long for other work, and for each run of the launch.
const WAIT: Duration = TIMEOUT.saturating_mul(2);

/// Why a node of a graph cannot be an exclusive launch.
pub const IS_NODE: &str = "it is a node of a graph";

pub struct Isolation {
    pub(super) lifecycle: &'static Lifecycle,
    pub allocations: &'static Allocations,
    pub(super) shared: SharedMemory,
    /// By the id of their context, and their name.
    pub(super) own_kernels: Mutex<FxHashMap<(u64, &'static str), Function>>,
    /// Another thread's call did not end in time, and nobody waits for it again.
    is_stuck: AtomicBool,
    /// Kernels of which an exclusive launch did not finish. They may wait for something that comes later.
    waiting: Mutex<FxHashSet<String>>,
    scratch: Scratch,
}

/// A launch around which nothing else happens on the GPU.
pub struct Exclusive {
    pub isolation: &'static Isolation,
    pub driver: &'static dyn Driver,
    pub context: Arc<OpenContext>,
    pub launch: Launch,
    pub code: Arc<Code>,
    /// If it stands for a whole graph, the kernels of that.
    pub other_kernels: Vec<(Target, Arc<Code>)>,
    pub params: LaunchParams,
    pub stream: Stream,
    /// The runtime's.
    pub own_stream: Stream,
    /// Whether the last wait saw the GPU idle.
    is_idle: AtomicBool,
    _closed: Closed<'static>,
}

/// Fails if the memory that we track is not all that a kernel works with.
pub fn check_code(Code { kernel, .. }: &Code, untracked: &[Space]) -> Result<()> {
    let mut spaces = kernel.instructions().iter().flat_map(|at| at.accesses()).map(|access| access.space);
    match (kernel.outside(), spaces.find(|space| untracked.contains(space))) {
        (Outside::Pointers, _) => bail!("it may call separately compiled functions through pointers"),
        (_, Some(Space::Texture)) => bail!("it reads a texture"),
        (_, Some(_)) => bail!("it uses a surface"),
        _ => Ok(()),
    }
}

impl Isolation {
    pub fn new(lifecycle: &'static Lifecycle, allocations: &'static Allocations) -> Self {
        let (shared, own_kernels, is_stuck, waiting, scratch) = Default::default();
        Self { lifecycle, allocations, shared, own_kernels, is_stuck, waiting, scratch }
    }

    /// Waits until nothing runs or can start. `code` is that of the launch's kernel.
    pub fn isolate(&'static self, offered: &Offered, code: &Arc<Code>) -> Result<Exclusive> {
        let &Offered { context, launch, stream, params, .. } = offered;
        let process = context.process;
        let is_known_to_wait = self.waiting.lock().contains(launch.mangled_name());
        ensure!(!is_known_to_wait, "an earlier launch of its kernel did not finish alone");
        let params = params().context("its arguments could not be read")?;
        let closed = process.barrier.close(if self.is_stuck.load(Relaxed) { Duration::ZERO } else { WAIT });
        self.is_stuck.store(closed.is_none(), Relaxed);
        let closed = closed.context("another thread's driver call did not return")?;
        ensure!(!process.captures.any(), "a stream is being captured");
        // Work in another context can reach this one's memory. One that has failed runs nothing.
        let is_busy = |other: &Arc<OpenContext>| {
            other.make_current().and_then(|_current| other.idle.wait(WAIT)) == Ok(false)
        };
        ensure!(!self.lifecycle.contexts.all().iter().any(is_busy), "earlier work did not finish");
        Ok(Exclusive {
            isolation: self,
            driver: process.driver,
            context: context.clone(),
            launch: launch.clone(),
            code: code.clone(),
            other_kernels: Vec::new(),
            params,
            stream,
            own_stream: context.resources()?.stream,
            is_idle: true.into(),
            _closed: closed,
        })
    }
}

impl Extension for Isolation {
    fn topics(&self) -> Vec<Topic> {
        vec![Topic::ExclusiveLaunches]
    }

    fn after_call(&self, call: ProgramCall, _: Option<&Effect>) {
        call.call.sharing().into_iter().for_each(|change| self.shared.note(change, self.allocations));
    }

    fn free_unused(&self) {
        self.scratch.free_all(self.lifecycle.contexts.process.driver);
    }

    fn context_ended(&self, _: Context, id: Option<u64>) {
        id.into_iter().for_each(|id| self.scratch.forget(id));
    }
}

impl Exclusive {
    /// Waits for all the work of the launch's context.
    pub fn wait(&self) -> Result<()> {
        let is_idle = self.context.idle.wait(WAIT);
        self.is_idle.store(is_idle == Ok(true), Relaxed);
        if !is_idle.or_else(|error| bail!("its context failed with {}", error.name))? {
            self.isolation.waiting.lock().insert(self.launch.mangled_name().into());
            bail!("it did not finish within {} s", WAIT.as_secs());
        }
        // What runs next must not be sampled with what has run.
        self.isolation.lifecycle.backends.await_results();
        Ok(())
    }

    /// Has the program's stream wait for ours, if the last wait has given up on that.
    pub fn precede_program(&self) {
        let order = |event| {
            self.driver.record(event, self.own_stream).and_then(|()| self.driver.wait_for(self.stream, event))
        };
        // It fails only in a context that is past use.
        drop((!self.is_idle.load(Relaxed)).then(|| self.context.events.take().and_then(order)));
    }

    /// Memory that lasts until [`free_scratch`](Self::free_scratch), or the end of the launch.
    pub fn scratch(&self, bytes: u64) -> cuda::Result<u64> {
        self.isolation.scratch.take(self.driver, self.context.id, bytes)
    }

    /// Freeing waits for the GPU, so if that is busy it is left to a later launch.
    pub fn free_scratch(&self) {
        if self.is_idle.load(Relaxed) {
            self.isolation.scratch.give_back(self.driver, self.context.id);
        }
    }
}

impl Drop for Exclusive {
    fn drop(&mut self) {
        self.free_scratch();
    }
}
