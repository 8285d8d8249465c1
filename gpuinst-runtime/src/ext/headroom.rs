//! Has a program that takes all the memory which is said to be free leave room for the larger stack of probes.
//!
//! Nothing is held for that, so no allocation can fail because of it. The program is only told of less.

use gpuinst_cuda::{Effect, Topic};

use crate::contexts::Contexts;
use crate::interface::{Extension, ProgramCall};
use crate::tool::{ToolInstance, ToolSet};

/// What probes may add to the stack of each thread.
const STACK_BYTES: u32 = 512;
/// The driver keeps a stack for each thread that fits on the GPU. The largest of sm_90 have 132 SMs.
const THREADS: usize = 132 * 2048;

pub struct Headroom(&'static Contexts);

impl Headroom {
    /// Probes are known only with a kernel's plan, which is too late. Checks and tools with a channel are sure to have some.
    pub fn new(tools: &ToolSet, contexts: &'static Contexts) -> Option<Self> {
        let has_probes =
            |tool: &ToolInstance| tool.requests.findings.is_some() || !tool.requests.channels.is_empty();
        tools.iter().any(has_probes).then_some(Self(contexts))
    }
}

impl Extension for Headroom {
    fn topics(&self) -> Vec<Topic> {
        vec![Topic::FreeMemory]
    }

    fn after_call(&self, ProgramCall { context, call, .. }: ProgramCall, _: Option<&Effect>) {
        call.withhold_free(|| {
            let added = self.0.get(context).and_then(|it| Some(it.resources().ok()?.memory.added_stack()));
            added.map_or(0, |added| STACK_BYTES.saturating_sub(added) as usize * THREADS)
        });
    }
}
