//! What the runtime asks of a back end: prepare a kernel, start a launch, bind a graph's nodes, release.

use std::sync::Arc;

use anyhow::Result;
use gpuinst_api::internal::{Code, Image, Instrumentation, Sampled};
use gpuinst_cuda::{
    self as cuda, Context, Device, Driver, Effect, Function, Instantiation, LaunchParams, Module, Request,
    Stream, Target,
};

use super::binding::{GraphBinding, NodeLauncher};
use crate::context::{ContextState, Resources};
use crate::contexts::OpenContext;
use crate::kernel::{Instrumented, Kernel, Pending};
use crate::modules::Unloaded;
use crate::own_launch::Hook;
use crate::reason::Reason;
use crate::tool::ToolInstance;

/// Finds a launch's context and kernel, unless our side of that context has ended.
pub type FindKernel<'a> = &'a dyn Fn() -> Option<(Arc<OpenContext>, Arc<Kernel>)>;

/// Errors say, in words for the launch summary, why something is left as it is. A method that is about a context
/// or a kernel is called with that context current, except where the context or the code is going away.
#[allow(unused_variables, reason = "the names document the methods")]
pub trait Backend: Send + Sync {
    fn check_device(&self, device: &Device) -> Result<()>;

    /// Once for each context, before any of the program's kernels is touched. It may give a line for the user.
    fn self_test(&self, context: &ContextState, resources: &Resources) -> Result<Option<String>> {
        Ok(None)
    }

    /// Once for each context and each tool that uses this back end.
    fn open(&self, context: &ContextState) -> Result<()> {
        Ok(())
    }

    /// The cubin that a kernel is in.
    fn cubin(&self, target: &Target) -> Result<Arc<Image>>;

    /// The name and device address of a kernel of `cubin` and of its separate callees, where it learns them.
    fn addresses(&self, target: &Target, cubin: &[u8]) -> Vec<(String, u64)> {
        Vec::new()
    }

    /// This and the next are called while the GPU is idle.
    fn decode(&self, target: &Target) -> Result<Code>;

    fn instrument(&self, target: &Target, code: &Code, plan: &Instrumentation) -> Result<Instrumented>;

    /// A launch or a replay, selected or not, is about to be made in `context`.
    fn before_work(&self, context: Context) {}

    /// Has the launch that this thread is making run as much as possible like the original. True if the call may
    /// name its kernel by another handle.
    fn run_original(&self, launch: (Context, Function), find: FindKernel) -> bool {
        true
    }

    /// On the worker: the samples of each launch of `finished`, if it takes any.
    fn take_samples(&self, context: &ContextState, finished: &Pending) -> Result<Vec<Sampled>, Reason> {
        Ok(Vec::new())
    }

    /// Waits for those results that later work, a capture or an unload would spoil.
    fn await_results(&self) {}

    /// Whether it can instrument the kernels in the bodies of conditional nodes.
    fn takes_bodies(&self) -> bool {
        false
    }

    /// A graph is about to be instantiated.
    fn bind_graph(&'static self, new: Instantiation, nodes: &dyn NodeLauncher) -> Box<dyn GraphBinding>;

    /// A binding for one call that replays any graph, if it keeps nothing between calls.
    fn passing_binding(&'static self) -> Option<Box<dyn GraphBinding>> {
        None
    }

    /// Nodes of an executable graph are about to get these kernels.
    fn before_graph_kernels(&self, kernels: &dyn Fn() -> Vec<Function>, nodes: &dyn NodeLauncher) {}

    /// Runs `work`, which calls the next two, on a thread that may do so.
    fn on_launching_thread(&self, context: &ContextState, work: &mut (dyn FnMut() + Send)) -> Result<()> {
        work();
        Ok(())
    }

    /// The kernel as the program loaded it, for the later run of a launch that has this index.
    fn kernel_for_run(&self, run: usize, target: &Target, code: &Code) -> Result<Function> {
        Ok(target.handle)
    }

    /// Launches what `kernel_for_run` gave. `start` is called first, as at the start of a call of the program's.
    fn launch_again(
        &self,
        driver: &dyn Driver,
        (function, params, stream): (Function, &LaunchParams, Stream),
        start: Hook,
    ) -> cuda::Result<()> {
        let Some(substitute) = start() else { return driver.launch_with(function, params, stream) };
        let mut params = params.clone();
        substitute.extend(&mut params.arguments);
        driver.launch_with(substitute.function, &params, stream)
    }

    /// This thread's latest driver call was about `module`, and may have loaded it.
    fn module_used(&self, context: Context, module: &dyn Fn() -> Option<Module>) {}

    fn before_call(&self, request: &Request) {}

    /// `effect` is `None` if the call has failed.
    fn after_call(&self, request: &Request, effect: Option<&Effect>) {}

    /// The calling thread is ours, and its driver calls are to be ignored.
    fn adopt_thread(&self) {}

    fn release(&self, unloaded: Unloaded) {}

    /// A block's tools have ended, and the next must find nothing of theirs.
    fn block_ended(&self) {}

    /// After a block, while the GPU is idle.
    fn free_unused(&self) {}

    /// Our side of a context is ending. At the end of the process its kernels may still be launched.
    fn context_ends(&self, context: Context) {}

    /// The driver is destroying a context, and may not be called any more.
    fn context_destroyed(&self, context: Context) {}
}

/// The back ends of a process.
pub struct Backends {
    /// The one that reads the program's code, whichever the tools use.
    pub engine: &'static dyn Backend,
    by_tool: Vec<&'static dyn Backend>,
    distinct: Vec<&'static dyn Backend>,
}

impl Backends {
    /// `own` has, for each tool, the back end that it uses in the engine's place.
    pub fn new(engine: &'static dyn Backend, own: Vec<Option<&'static dyn Backend>>) -> Self {
        let by_tool = own.iter().map(|own| own.unwrap_or(engine)).collect();
        Self { engine, by_tool, distinct: own.into_iter().flatten().chain([engine]).collect() }
    }

    pub fn of(&self, tool: &ToolInstance) -> &'static dyn Backend {
        self.by_tool[tool.index]
    }

    pub fn iter(&self) -> impl Iterator<Item = &'static dyn Backend> {
        self.distinct.iter().copied()
    }

    /// All but the engine.
    pub fn own(&self) -> impl Iterator<Item = &'static dyn Backend> {
        self.iter().take(self.distinct.len() - 1)
    }

    pub fn await_results(&self) {
        self.iter().for_each(Backend::await_results);
    }
}
