//! A launch, and what a tool may choose for it before it starts.

use std::any::TypeId;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use anyhow::{Context, Result};
use bytemuck::Pod;
use gpuinst_cuda::Shape;
use gpuinst_results::Caller;
use gpuinst_sass::demangle;
use once_cell::sync::OnceCell;

use crate::arg::Scalar;
use crate::needs::Choices;
use crate::{CodeObject, LaunchBuffer, LaunchValue, Reach, Tensor};

/// What a launch tells of its kernel.
#[derive(Debug)]
#[doc(hidden)]
pub struct KernelName {
    pub mangled: String,
    pub demangled: OnceCell<String>,
    /// If a tool tracks code objects.
    pub object: Option<CodeObject>,
}

impl KernelName {
    pub fn demangled(&self) -> &str {
        self.demangled.get_or_init(|| demangle(&self.mangled))
    }
}

/// One execution of a kernel.
#[derive(Clone, Debug)]
pub struct Launch {
    #[doc(hidden)]
    pub number: u64,
    #[doc(hidden)]
    pub kernel: Arc<KernelName>,
    #[doc(hidden)]
    pub shape: Shape,
    #[doc(hidden)]
    pub context_id: u64,
    #[doc(hidden)]
    pub is_graph_node: bool,
    #[doc(hidden)]
    pub is_conditional: bool,
    #[doc(hidden)]
    pub caller: Option<Arc<Caller>>,
    #[doc(hidden)]
    pub tensors: Arc<[Arc<Tensor>]>,
    #[doc(hidden)]
    pub kept_arguments: Option<Arc<[Vec<u8>]>>,
    #[doc(hidden)]
    pub choices: Choices,
    /// With how much memory the tool wants it stored.
    #[doc(hidden)]
    pub dump: Option<Reach>,
}

impl Launch {
    /// One that has no caller, and for which the tool has chosen nothing.
    #[doc(hidden)]
    pub fn new(
        number: u64,
        kernel: Arc<KernelName>,
        shape: Shape,
        context_id: u64,
        is_graph_node: bool,
    ) -> Self {
        let (is_conditional, caller, tensors, kept_arguments, choices, dump) = Default::default();
        Self {
            number,
            kernel,
            shape,
            context_id,
            is_graph_node,
            is_conditional,
            caller,
            tensors,
            kept_arguments,
            choices,
            dump,
        }
    }

    #[doc(hidden)]
    pub fn caller(&self) -> &Caller {
        self.caller.as_deref().unwrap_or(Caller::UNKNOWN)
    }

    /// Its number among all the launches of the process, from 0, selected or not.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// The kernel's demangled name.
    pub fn name(&self) -> &str {
        self.kernel.demangled()
    }

    /// The kernel's name in the binary.
    pub fn mangled_name(&self) -> &str {
        &self.kernel.mangled
    }

    /// Blocks in the grid.
    pub fn grid(&self) -> [u32; 3] {
        self.shape.grid
    }

    /// Threads in a block.
    pub fn block(&self) -> [u32; 3] {
        self.shape.block
    }

    /// Dynamic shared memory for each block, in bytes.
    pub fn shared_bytes(&self) -> u32 {
        self.shape.shared_bytes
    }

    /// The [`id`](crate::Context::id) of its context.
    pub fn context_id(&self) -> u64 {
        self.context_id
    }

    /// Whether it is a node of a graph that is being replayed.
    pub fn is_graph_node(&self) -> bool {
        self.is_graph_node
    }

    /// Whether it is in the body of a conditional node, or is a node that kernels may update. Its grid then runs any
    /// number of times in the replay, or not at all, and its one result covers them all.
    pub fn is_conditional(&self) -> bool {
        self.is_conditional
    }

    /// The NVTX ranges that were open when it was made, the outermost first.
    pub fn ranges(&self) -> &[String] {
        &self.caller().ranges
    }

    /// The host's stack when it was made, the innermost frame first. It is empty unless the user gave `--stack`.
    pub fn stack(&self) -> &[String] {
        &self.caller().stack
    }

    /// After [`Tracking::tensors`](crate::Tracking::tensors), those that its arguments point into or to the end of, by
    /// rising address. A graph node has those of its capture, and sees a free of one that was made before that.
    pub fn tensors(&self) -> &[Arc<Tensor>] {
        &self.tensors
    }

    /// After [`Init::keep_arguments`](crate::Init::keep_arguments), what [`Starting::arguments`] gives. It is empty where that fails.
    pub fn kept_arguments(&self) -> Arc<[Vec<u8>]> {
        self.kept_arguments.clone().unwrap_or_default()
    }

    /// What its kernel was loaded from, if the tool [tracks](crate::Init::track_code_objects) that.
    pub fn code_object(&self) -> Option<&CodeObject> {
        self.kernel.object.as_ref()
    }
}

/// A launch that is about to start. It is instrumented unless the tool says otherwise.
pub struct Starting<'a> {
    #[doc(hidden)]
    pub launch: &'a mut Launch,
    #[doc(hidden)]
    pub arguments: ReadArguments<'a>,
    #[doc(hidden)]
    pub skipped: bool,
    /// The type whose `at_launch` has turned out to be the trait's default.
    #[doc(hidden)]
    pub default_of: Option<TypeId>,
}

#[doc(hidden)]
pub type ReadArguments<'a> = &'a dyn Fn() -> Result<Vec<Vec<u8>>>;

impl fmt::Debug for Starting<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Starting").field("launch", &self.launch).finish_non_exhaustive()
    }
}

impl Starting<'_> {
    /// The bytes of each of the kernel's arguments, in order. It fails for a graph node that kernels may update.
    pub fn arguments(&self) -> Result<Vec<Vec<u8>>> {
        let kept = self.launch.kept_arguments.as_deref().map(|kept| Ok(kept.to_vec()));
        kept.unwrap_or_else(self.arguments).context("the launch's arguments could not be read")
    }

    /// Has this launch run the original kernel. It gets no result.
    pub fn skip(&mut self) {
        self.skipped = true;
    }

    /// Chooses what the probes of this launch get for `name`.
    pub fn set<T: Scalar>(&mut self, name: &LaunchValue<T>, value: T) {
        self.launch.choices.set(name.key, value.bits());
    }

    /// Gives `buffer` at least `length` elements in this launch.
    pub fn reserve<T: Pod>(&mut self, buffer: &LaunchBuffer<T>, length: usize) {
        self.launch.choices.set(buffer.key, length as u64);
    }

    /// Has this launch stored in the process's folder, with its memory before and after. It has the GPU to
    /// itself, and the program waits for it. If it cannot be stored it runs unchanged, and the account says why.
    pub fn dump(&mut self, reach: Reach) {
        self.launch.dump = Some(reach);
    }
}

impl Deref for Starting<'_> {
    type Target = Launch;
    fn deref(&self) -> &Launch {
        self.launch
    }
}
