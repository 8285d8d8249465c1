//! What is known about each kernel of a context.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use dashmap::DashMap;
use gpuinst_api::internal::{Code, KernelName, KernelPlan};
use gpuinst_cuda::{Driver, Function, Result, Target, attribute};
use once_cell::sync::OnceCell;
use parking_lot::Mutex;
use rustc_hash::FxBuildHasher;

use super::instrumented::Instrumented;
use super::recent::RecentTables;
use super::tuning::Tuning;
use crate::generation;
use crate::modules::Unloaded;
use crate::reason::Reason;

/// What is tried once, and then kept with its outcome.
pub type Attempt<T> = OnceCell<std::result::Result<T, Reason>>;

/// A kernel in one context.
pub struct Kernel {
    pub target: Target,
    pub name: Arc<KernelName>,
    /// Whether the user's patterns select it.
    pub is_selected: bool,
    /// From its first selected launch on: its code, and for each tool its instrumented form, or why it has none.
    pub code: Attempt<Arc<Code>>,
    pub prepared: Box<[Attempt<Prepared>]>,
    launches: AtomicU64,
}

/// A kernel that is ready to run under one tool.
pub struct Prepared {
    pub plan: Arc<KernelPlan>,
    pub instrumented: Instrumented,
    /// The same plan for graph nodes that kernels may update.
    pub with_mailbox: Attempt<Instrumented>,
    pub tuning: Tuning,
    /// How many counted instructions each counter stands for. Empty if the tool counts none.
    pub weights: Vec<u64>,
    /// Its entry in the results, from its first result on.
    pub record: OnceCell<gpuinst_results::Kernel>,
    pub recent: Mutex<RecentTables>,
    /// Without what the GPU reserves.
    pub static_shared_bytes: u32,
}

impl Kernel {
    pub fn new(target: Target, name: Arc<KernelName>, is_selected: bool, tools: usize) -> Self {
        let prepared = (0..tools).map(|_| OnceCell::new()).collect();
        Self { target, name, is_selected, code: OnceCell::new(), prepared, launches: 0.into() }
    }

    /// Counts a launch, and says how many came before it.
    pub fn count_launch(&self) -> u64 {
        self.launches.fetch_add(1, Ordering::Relaxed)
    }

    /// The digest of its cubin, if that is known.
    fn digest(&self) -> Option<u128> {
        Some(self.code.get()?.as_ref().ok()?.image.digest)
    }
}

type Known = DashMap<Function, Arc<Kernel>, FxBuildHasher>;

/// The kernels of a context, each under all of its handles.
pub struct Kernels {
    known: Known,
    /// Those of the standing runtime while a block is open, whose tools and filters are others.
    parked: Known,
    unloads: AtomicU64,
}

impl Kernels {
    pub fn new() -> Self {
        generation::advance();
        Self { known: DashMap::default(), parked: DashMap::default(), unloads: 0.into() }
    }

    /// How often some of them may have been forgotten.
    pub fn unloads(&self) -> u64 {
        self.unloads.load(Ordering::Acquire)
    }

    /// `make` is called for a handle that is not known yet.
    pub fn get(&self, handle: Function, make: impl FnOnce() -> Result<Kernel>) -> Result<Arc<Kernel>> {
        if let Some(known) = self.known.get(&handle) {
            return Ok(known.clone());
        }
        let new = make()?;
        let kernel = self.known.entry(new.target.function).or_insert(new.into()).clone();
        self.known.insert(handle, kernel.clone());
        Ok(kernel)
    }

    /// The most stack that one of them needs as it is. The driver would have raised the limit to that.
    pub fn largest_stack(&self, driver: &dyn Driver) -> u32 {
        let functions =
            Vec::from_iter(self.known.iter().chain(&self.parked).map(|kernel| kernel.target.function));
        let stacks = functions.into_iter().flat_map(|it| driver.attribute(it, attribute::LOCAL_SIZE_BYTES));
        stacks.max().unwrap_or(0) as u32
    }

    /// False once `kernel` has been forgotten.
    pub fn holds(&self, kernel: &Arc<Kernel>) -> bool {
        self.known.get(&kernel.target.function).is_some_and(|known| Arc::ptr_eq(&known, kernel))
    }

    /// A block is opening.
    pub fn park(&self) {
        self.shift(&self.known, &self.parked);
    }

    /// Forgets the block's.
    pub fn unpark(&self) {
        self.shift(&self.parked, &self.known);
    }

    fn shift(&self, from: &Known, to: &Known) {
        to.clear();
        from.iter().for_each(|it| drop(to.insert(*it.key(), it.clone())));
        from.clear();
        self.note_change();
    }

    pub fn forget(&self, unloaded: Unloaded) {
        let stays = |_: &Function, kernel: &mut Arc<Kernel>| match unloaded {
            Unloaded::Context => false,
            Unloaded::Image(context, digest) => {
                context != kernel.target.context || kernel.digest().is_some_and(|known| known != digest)
            }
            Unloaded::Handle(_) => !unloaded.names(Some(kernel.target.module), kernel.target.library),
        };
        [&self.known, &self.parked].into_iter().for_each(|all| all.retain(stays));
        self.note_change();
    }

    fn note_change(&self) {
        self.unloads.fetch_add(1, Ordering::Release);
        generation::advance();
    }
}
