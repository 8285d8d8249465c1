//! The engine: what turns a plan into code that runs. The runtime knows it only by these traits.

pub mod image;
pub mod native;

use std::fmt::Debug;
use std::ops::Range;

use anyhow::Result;
use gpuinst_sass::probing::Probing;
use gpuinst_sass::{Counters, Destination};

use crate::api::function::Code;
use crate::api::probe::Probe;
use crate::cuda::{Context, Device, Function, Module, Stream, Substitute, Target};

/// A tool's plan for one kernel, checked and merged.
#[derive(Clone, Debug, Default)]
pub struct Instrumentation {
    /// Empty if the plan has probes and counts nothing.
    pub counters: Counters,
    pub probing: Probing,
    /// What the calls of `probing` name by index.
    pub probes: Vec<Probe>,
}

/// Errors say, in words for the closing account, why something is left as it is. Every method but
/// `tidy` is called with the context current.
pub trait Engine: Send + Sync {
    fn name(&self) -> &'static str;

    fn check_device(&self, device: &Device) -> Result<()>;

    /// Loads PTX of the runtime's own. It can be instrumented, but the tool does not hear of it.
    fn load_own(&self, context: Context, ptx: &str) -> Result<Module>;

    fn decode(&self, target: &Target) -> Result<Code>;

    fn instrument(
        &self,
        target: &Target,
        code: &Code,
        plan: &Instrumentation,
    ) -> Result<Box<dyn Instrumented>>;

    /// Says which module this thread's latest driver call was about, in case that loaded it.
    fn loaded_by_last_call(&self, context: Context, module: &dyn Fn() -> Option<Module>);

    /// The program has set an attribute of a kernel. A `CUkernel` has them for each device.
    fn attribute_set(&self, handle: Function, device: Option<i32>, attribute: u32, value: i32);

    /// The program has set a kernel's preferred split of cache and shared memory.
    fn cache_config_set(&self, handle: Function, config: i32);

    /// Frees what dropped kernels have left. Unloading may wait for the GPU, so this is called where
    /// the program has just unloaded something itself.
    fn tidy(&self);

    /// The context is about to end, and to take everything in it along.
    fn context_ends(&self, context: Context);
}

/// A kernel with a plan applied.
pub trait Instrumented: Debug + Send + Sync {
    /// For each counter, its slot in a set.
    fn slots(&self) -> &[u32];

    /// The 64-bit slots in a set, of which the probes' are the last.
    fn slot_count(&self) -> u32;

    /// Catches up with what the program has changed, ahead of a launch on `stream`.
    fn refresh(&self, stream: Stream) -> Result<()>;

    /// The program's memory of which `refresh` takes a copy.
    fn copied_memory(&self) -> &[Range<u64>];

    /// What to launch so that the counts go to `destination`, and the probes get `words`.
    fn substitute(&self, destination: Destination, words: Vec<u64>) -> Substitute;
}
