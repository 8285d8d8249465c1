//! The contexts that are open, each with its kernels and its unfinished launches.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use crossbeam_utils::CachePadded;
use gpuinst_cuda::{Context, Stream};
use parking_lot::RwLock;
use rustc_hash::FxHashMap;

use crate::context::{ContextState, Process, Streams};
use crate::kernel::{Kernels, Pending, Templates};
use crate::modules::Unloaded;

/// A context, from the moment at which some thread starts to open it. What each launch writes to, its reference count
/// included, shares no cache line with what the worker reads.
pub struct OpenContext {
    state: ContextState,
    pub kernels: Kernels,
    /// For the kernels whose next launch can repeat an earlier one. They are forgotten with the kernels.
    pub templates: CachePadded<RwLock<Templates>>,
    pub streams: CachePadded<Streams<Pending>>,
    pub has_launched: AtomicBool,
}

impl Deref for OpenContext {
    type Target = ContextState;
    fn deref(&self) -> &ContextState {
        &self.state
    }
}

impl OpenContext {
    /// Changes which kernels are known.
    pub fn change_kernels(&self, change: impl FnOnce(&Kernels)) {
        change(&self.kernels);
        *self.templates.write() = Templates::default();
    }

    pub fn forget(&self, unloaded: Unloaded) {
        self.change_kernels(|kernels| kernels.forget(unloaded));
    }
}

pub struct Contexts {
    pub process: &'static Process,
    open: CachePadded<RwLock<FxHashMap<Context, Arc<OpenContext>>>>,
    next_id: AtomicU64,
    is_exiting: AtomicBool,
}

impl Contexts {
    pub fn new(process: &'static Process) -> Self {
        Self { process, open: Default::default(), next_id: 0.into(), is_exiting: false.into() }
    }

    pub fn get(&self, handle: Context) -> Option<Arc<OpenContext>> {
        self.open.read().get(&handle).cloned()
    }

    pub fn all(&self) -> Vec<Arc<OpenContext>> {
        self.open.read().values().cloned().collect()
    }

    pub fn get_or_add(&self, handle: Context) -> Arc<OpenContext> {
        let new = || OpenContext {
            state: ContextState::new(self.process, handle, self.next_id.fetch_add(1, Ordering::Relaxed)),
            kernels: Kernels::new(),
            templates: Default::default(),
            streams: Default::default(),
            has_launched: false.into(),
        };
        self.get(handle)
            .unwrap_or_else(|| self.open.write().entry(handle).or_insert_with(|| new().into()).clone())
    }

    pub fn remove(&self, handle: Context) -> Option<Arc<OpenContext>> {
        self.open.write().remove(&handle)
    }

    /// From now on no context is opened.
    pub fn set_exiting(&self) {
        self.is_exiting.store(true, Ordering::Relaxed);
    }

    pub fn is_exiting(&self) -> bool {
        self.is_exiting.load(Ordering::Relaxed)
    }

    /// This thread has just given `stream` work that is not captured.
    pub fn after_work(&self, context: Context, stream: Stream) {
        if let Some(context) = self.process.captures.any().then(|| self.get(context)).flatten() {
            context.idle.note_work(stream);
        }
    }
}
