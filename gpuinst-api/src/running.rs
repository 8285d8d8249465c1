//! Launches that are taking long.

use std::ops::Deref;
use std::sync::Arc;

use crate::plan::KernelPlan;
use crate::{Context, Function, Launch, LaunchBuffer};

/// What [`Tool::at_running`](crate::Tool::at_running) gets.
pub struct Running<'a> {
    /// Only its [managed](Context::alloc_managed) buffers can be used, and only read.
    pub context: Context<'a>,
    /// The context's instrumented launches that are not known to have finished, by rising number. Those that run
    /// now are among them.
    pub launches: &'a [Unfinished],
    /// Whether SIGINT or SIGTERM has come, and is about to take effect.
    pub is_interrupted: bool,
}

/// A launch that runs, waits for its turn, or has only just finished.
#[derive(Debug)]
pub struct Unfinished {
    #[doc(hidden)]
    pub launch: Launch,
    #[doc(hidden)]
    pub plan: Arc<KernelPlan>,
    /// Where its buffers start.
    #[doc(hidden)]
    pub buffers: u64,
}

impl Unfinished {
    /// The kernel, and then each of its callees.
    pub fn functions(&self) -> impl ExactSizeIterator<Item = Function<'_>> {
        self.plan.code.functions()
    }

    /// The address that its probes have for `buffer`, if they get that. Only the replays of one graph node share one.
    pub fn address<T>(&self, buffer: &LaunchBuffer<T>) -> Option<u64> {
        self.plan.needs.offset(&self.launch.choices, buffer.key).map(|offset| self.buffers + offset as u64)
    }
}

impl Deref for Unfinished {
    type Target = Launch;
    fn deref(&self) -> &Launch {
        &self.launch
    }
}
