//! A kernel with one tool's plan applied, as a back end has made it.

use std::sync::Arc;

use anyhow::Result;
use gpuinst_cuda::{Stream, Substitute};
use gpuinst_sass::Readout;

use crate::context::{ContextState, Lease};

pub struct Instrumented {
    /// How the values of its counters follow from its slots.
    pub readout: Readout,
    /// The 64-bit slots in a set, of which the probes' are the last.
    pub slot_count: u32,
    /// The stack that each thread needs, if that is more than the original's.
    pub stack_bytes: u32,
    /// Whether it reads a copy of the program's `__constant__` variables, which `refresh` takes.
    pub copies_constants: bool,
    /// Whether instrumenting the kernel again, with an execution profile, can make it faster.
    pub can_be_tuned: bool,
    pub code: Arc<dyn Launchable>,
}

impl Instrumented {
    pub fn new(slots: Vec<u32>, slot_count: u32, code: Arc<dyn Launchable>) -> Self {
        let readout = Readout::of_slots(slots);
        Self { readout, slot_count, stack_bytes: 0, copies_constants: false, can_be_tuned: false, code }
    }
}

/// How a back end has a launch run the instrumented code.
pub trait Launchable: Send + Sync {
    /// Catches up with what the program has changed, ahead of a launch on `stream`.
    fn refresh(&self, _stream: Stream) -> Result<()> {
        Ok(())
    }

    /// Comes before `arguments`, once for each lease. Code that takes no added argument learns here of `lease` and
    /// `words`, ahead of a launch on the stream. A lease that names a copy keeps it.
    fn post(&self, _: (&ContextState, Stream), _: &mut Lease, _words: &dyn Fn() -> Vec<u64>) -> Result<()> {
        Ok(())
    }

    /// The launch arguments that make it count in `lease` and give its probes `words`.
    fn arguments(&self, lease: &Lease, words: Vec<u64>) -> Result<LaunchArguments>;

    /// Has the launch that this thread is about to make on `stream` run this form.
    fn start(&self, _context: &ContextState, _arguments: &LaunchArguments, _stream: Stream) -> Result<()> {
        Ok(())
    }
}

/// How a launch learns where its memory is.
#[derive(Clone, Debug, Default)]
pub struct LaunchArguments {
    /// The kernel that is to be launched in the original's place.
    pub substitute: Option<Substitute>,
    /// A value that reaches the launch beside its arguments.
    pub value: u64,
    /// What is to be written to this address ahead of the launch.
    pub words: (u64, Vec<u64>),
}
