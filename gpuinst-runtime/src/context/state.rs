//! One context: what instrumenting needs in it, and whether it still works.

use std::sync::atomic::{AtomicUsize, Ordering};

use crossbeam_utils::CachePadded;
use gpuinst_cuda::{self as cuda, Current, Device, Function, HostBuffer, Stream};
use once_cell::sync::OnceCell;
use parking_lot::Mutex;

use super::events::EventPool;
use super::footprint::Footprint;
use super::idle::IdleWait;
use super::pool::{Lease, SLOT_BYTES, Size, Term};
use super::process::Process;
use crate::reason::Reason;

/// Room for the sums of a batch of launches, and for those of the largest kernel or graph.
pub const STAGING_CELLS: usize = (8 << 20) / SLOT_BYTES;
/// The launches that may wait for the worker. Each takes about 200 bytes, and as much again while it is handed over.
const MAX_OUTSTANDING: usize = 1 << 14;

pub struct ContextState {
    pub handle: cuda::Context,
    pub id: u64,
    pub process: &'static Process,
    pub idle: IdleWait,
    pub events: EventPool,
    /// The launches whose results have not been delivered.
    pub outstanding: CachePadded<AtomicUsize>,
    /// Or why nothing in this context can be instrumented. Unset while it is being opened.
    pub opened: OnceCell<Result<Resources, Reason>>,
    /// Why no more results can come, once that is so.
    end: OnceCell<Reason>,
}

/// What all the tools share in a context.
pub struct Resources {
    pub device: Device,
    /// Our own stream.
    pub stream: Stream,
    pub collector: Function,
    pub memory: Footprint,
    /// Locked for as long as the worker works in the context.
    pub staging: Mutex<Box<dyn HostBuffer>>,
}

impl ContextState {
    pub fn new(process: &'static Process, handle: cuda::Context, id: u64) -> Self {
        let (idle, events) = (IdleWait::new(process, handle), EventPool::new(process.driver, handle));
        let (outstanding, opened, end) = Default::default();
        Self { handle, id, process, idle, events, outstanding, opened, end }
    }

    /// Fails unless the context is open and still works.
    #[inline]
    pub fn resources(&self) -> Result<&Resources, Reason> {
        match (self.end.get(), self.opened.get()) {
            (None, Some(Ok(resources))) => Ok(resources),
            (Some(reason), _) | (_, Some(Err(reason))) => Err(reason.clone()),
            (None, None) => Err(Reason::ContextOpening),
        }
    }

    pub fn is_usable(&self) -> bool {
        self.end.get().is_none() && matches!(self.opened.get(), Some(Ok(_)))
    }

    /// No more results can come. Gives the first reason for that.
    pub fn end(&self, reason: Reason) -> &Reason {
        self.end.get_or_init(|| reason)
    }

    pub fn make_current(&self) -> cuda::Result<Current<'static>> {
        Current::new(self.process.driver, self.handle)
    }

    /// Makes the context current in which `stream` means what it means to the program.
    pub fn make_current_for(&self, stream: Stream) -> cuda::Result<Current<'static>> {
        Current::new(self.process.driver, self.process.green_of(stream).unwrap_or(self.handle))
    }

    pub fn check_stream(&self, stream: Stream) -> Result<(), Reason> {
        self.process.is_stream_of(self.handle, stream).then_some(()).ok_or(Reason::ForeignStream)
    }

    /// Memory for one launch. The program waits here for results, or for the pool to grow.
    pub fn lease(&self, size: Size) -> Result<Lease, Reason> {
        let mut lease = None;
        self.process.progress.wait_until(|| {
            lease = self.try_lease(size);
            lease.is_some() || !self.is_usable()
        });
        let resources = self.resources()?;
        // A long kernel is no reason to leave the launches behind it out, while there is memory for them.
        lease.or_else(|| resources.memory.pool.lease(size, Term::Launch)).ok_or(Reason::PoolFull)
    }

    /// The same, if that takes no wait.
    #[inline]
    pub fn try_lease(&self, size: Size) -> Option<Lease> {
        (self.outstanding.load(Ordering::Relaxed) < MAX_OUTSTANDING).then_some(())?;
        self.resources().ok()?.memory.pool.lease(size, Term::Launch)
    }

    /// Whether the worker has anything to do here.
    pub fn needs_worker(&self) -> bool {
        self.outstanding.load(Ordering::Relaxed) > 0
            || self.resources().is_ok_and(|it| it.memory.wants_to_grow())
    }

    /// What a tool sees of it.
    pub fn for_tool<'a>(&'a self, resources: &'a Resources) -> gpuinst_api::Context<'a> {
        let (device, stream) = (&resources.device, resources.stream);
        gpuinst_api::Context { id: self.id, device, memory: &self.process.memory, stream }
    }
}
