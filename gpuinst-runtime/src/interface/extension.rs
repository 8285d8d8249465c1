//! The events that an extension can listen to.

use std::sync::{Arc, OnceLock};

use gpuinst_api::CodeObject;
use gpuinst_api::internal::{Code, Image, ReadArguments};
use gpuinst_cuda::{self as cuda, Call, Context, Effect, LaunchParams, Node, Request, Stream, Target, Topic};

use crate::context::{ContextState, Resources};
use crate::contexts::OpenContext;
use crate::kernel::Launch;
use crate::modules::Unloaded;
use crate::reason::Reason;
use crate::tool::ToolInstance;
use crate::topology::GraphKernel;

/// A driver call of the program's.
#[derive(Clone, Copy)]
pub struct ProgramCall<'a> {
    /// The current context, or for a green one its primary context.
    pub context: Context,
    pub call: &'a Call<'a>,
    pub request: Request,
}

/// Copies a launch call's arguments and attributes.
pub type ReadParams<'a> = &'a dyn Fn() -> cuda::Result<LaunchParams>;

/// A selected launch that its tool is about to see.
pub struct Offering<'a> {
    pub launch: &'a mut Launch,
    pub node: Option<&'a GraphKernel>,
}

/// A selected launch that its tool has seen, and that has not started.
pub struct Offered<'a> {
    pub context: &'a Arc<OpenContext>,
    pub launch: &'a Launch,
    /// False if the tool has skipped it.
    pub is_wanted: bool,
    pub stream: Stream,
    pub params: ReadParams<'a>,
}

pub trait LaunchObserver {
    /// The driver has taken the launch, or `outcome` says why not.
    fn launched(&mut self, outcome: Result<(), Reason>, is_instrumented: bool);
}

#[allow(unused_variables, reason = "the names document the methods")]
pub trait Extension: Send + Sync {
    /// The calls that it needs beyond those that are always intercepted.
    fn topics(&self) -> Vec<Topic> {
        Vec::new()
    }

    /// Interception has begun.
    fn started(&'static self) {}

    fn before_call(&self, call: ProgramCall) {}

    /// `effect` is `None` if the call has failed.
    fn after_call(&self, call: ProgramCall, effect: Option<&Effect>) {}

    /// The tools have heard of the context, which is current.
    fn context_opened(&self, context: &ContextState, resources: &Resources) {}

    /// It has had its last result, and still works.
    fn context_closing(&self, context: &ContextState) {}

    /// A block's tools are about to hear of its end, though the context goes on.
    fn context_left(&self, context: &ContextState) {}

    /// After a block, while the GPU is idle and a context is current.
    fn free_unused(&self) {}

    /// The driver may not be called. `id` is `None` if we never opened it.
    fn context_ended(&self, handle: Context, id: Option<u64>) {}

    fn context_failed(&self, context: &ContextState) {}

    fn cubin_loaded(&self, image: &Image) {}

    /// The driver may not be called.
    fn unloading(&self, unloaded: Unloaded) {}

    /// A kernel is about to be launched, perhaps for the first time. Gives its code object, if it knows that.
    fn kernel_found(&self, context: &ContextState, target: &Target) -> Option<CodeObject> {
        None
    }

    fn kernel_decoded(&self, target: &Target, code: &Code) {}

    /// Whether `before_offer` or `before_launch` must see every launch. If none must, a launch may repeat an earlier one.
    fn follows_launches(&self) -> bool {
        false
    }

    /// Such a launch gets this call in place of those two.
    fn launch_repeated(&self, number: u64) {}

    /// A replay that repeats the last one does not call this.
    fn before_offer(&self, offering: Offering) {}

    /// A number that goes up whenever it might treat a node otherwise than before. While that of no extension does, a replay
    /// need not look at each node. `None` if it must see each node of the replay that this thread is starting.
    fn version(&self) -> Option<u64> {
        Some(0)
    }

    /// A kernel node of the replay that this thread is starting is about to get its launch number. A replay that repeats the
    /// last one calls this for its last node only.
    fn node_reached(&self, node: Node) {}

    /// The tool has seen a selected node. After an error it runs unchanged.
    fn before_node(&self, launch: &Launch) -> Result<(), Reason> {
        Ok(())
    }

    /// After an error the launch runs unchanged.
    fn before_launch(&'static self, offered: &Offered) -> Result<Option<Box<dyn LaunchObserver>>, Reason> {
        Ok(None)
    }

    /// On the worker: the tools have had some results of `context`.
    fn batch_delivered(&self, context: &ContextState) {}

    /// SIGINT or SIGTERM is about to take effect. It runs in the signal handler.
    fn interrupted(&self) {}

    /// The process or the block is ending, and all contexts are closed or left.
    fn exiting(&self) {}

    /// Around the tool's `at_term`.
    fn before_term(&self, tool: &ToolInstance) {}
    fn after_term(&self, tool: &ToolInstance) {}
}

/// The extensions of a process. They are made last, since they use the parts that call them.
#[derive(Default)]
pub struct Extensions(OnceLock<Vec<&'static dyn Extension>>);

impl Extensions {
    pub fn set(&self, all: Vec<&'static dyn Extension>) {
        self.0.get_or_init(|| all);
    }

    /// Whether the tool wants `launch` instrumented.
    pub fn offer(&self, launch: &mut Launch, node: Option<&GraphKernel>, arguments: ReadArguments) -> bool {
        launch.keep(arguments);
        self.iter().for_each(|extension| extension.before_offer(Offering { launch, node }));
        launch.offer(arguments)
    }

    pub fn version(&self) -> Option<u64> {
        self.iter().map(Extension::version).sum()
    }

    pub fn iter(&self) -> impl Iterator<Item = &'static dyn Extension> {
        self.0.get().into_iter().flatten().copied()
    }
}
