//! The driver's errors, and launches as plain data.

pub use gpuinst_results::Device;
use gpuinst_sass::{Destination, Parameter};

use crate::handles::*;
use crate::sys::*;

impl Stream {
    pub const LEGACY: Self = Self(CU_STREAM_LEGACY_AS_INT);
    /// Each thread's own default stream. The handle means another stream on another thread.
    pub const PER_THREAD: Self = Self(CU_STREAM_PER_THREAD_AS_INT);
}

/// A driver call that failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{call} gave {name}")]
pub struct Error {
    pub call: &'static str,
    pub name: String,
}

impl Error {
    /// Whether it says that a kernel has died, and has taken its context along.
    pub fn is_fault(&self) -> bool {
        macro_rules! names {
            ($($code:ident),*) => { [$({ _ = $code; stringify!($code) }),*] };
        }
        let faults = names!(
            CUDA_ERROR_ILLEGAL_ADDRESS,
            CUDA_ERROR_LAUNCH_TIMEOUT,
            CUDA_ERROR_ASSERT,
            CUDA_ERROR_HARDWARE_STACK_ERROR,
            CUDA_ERROR_ILLEGAL_INSTRUCTION,
            CUDA_ERROR_MISALIGNED_ADDRESS,
            CUDA_ERROR_INVALID_ADDRESS_SPACE,
            CUDA_ERROR_INVALID_PC,
            CUDA_ERROR_LAUNCH_FAILED,
            CUDA_ERROR_TENSOR_MEMORY_LEAK,
            CUDA_ERROR_ECC_UNCORRECTABLE
        );
        faults.contains(&self.name.as_str())
    }
}

/// The result of a call after a kernel has accessed memory that it may not.
pub const ILLEGAL_ADDRESS: u32 = CUDA_ERROR_ILLEGAL_ADDRESS;

pub type Result<T> = std::result::Result<T, Error>;

/// The sizes of a launch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Shape {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
}

impl Shape {
    pub fn blocks(&self) -> u64 {
        product(self.grid)
    }

    pub fn warps_in_block(&self) -> u64 {
        product(self.block).div_ceil(32)
    }

    pub fn warps(&self) -> u64 {
        self.blocks().saturating_mul(self.warps_in_block())
    }
}

fn product(sizes: [u32; 3]) -> u64 {
    sizes.into_iter().map(u64::from).fold(1, u64::saturating_mul)
}

/// What a launch handle stands for in one context.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Target {
    pub context: Context,
    /// The handle that the program used.
    pub handle: Function,
    /// The `CUfunction` behind it.
    pub function: Function,
    pub module: Module,
    pub library: Option<Library>,
    /// The mangled name.
    pub name: String,
}

/// A kernel to launch in place of the program's, and the argument to add.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Substitute {
    pub function: Function,
    /// `None` if it takes just the program's arguments, and gets the added one in another way.
    pub parameter: Option<Parameter>,
    pub destination: Destination,
    /// The launch's values for probes, and the addresses of its buffers.
    pub words: Vec<u64>,
}

impl Substitute {
    /// The bytes of the added argument.
    pub fn argument(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.append_argument(&mut bytes);
        bytes
    }

    /// Makes the program's `arguments` those of the substitute.
    pub fn extend(&self, arguments: &mut Vec<Vec<u8>>) {
        arguments.extend(self.parameter.map(|_| self.argument()));
    }

    pub(crate) fn append_argument(&self, bytes: &mut Vec<u8>) {
        bytes.extend_from_slice(&self.destination.to_bytes());
        self.words.iter().for_each(|word| bytes.extend_from_slice(&word.to_le_bytes()));
    }
}

/// A copy of what a kernel node launches.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KernelNode {
    pub handle: Function,
    /// The context that the node runs in, if that is known.
    pub context: Option<Context>,
    pub shape: Shape,
    pub arguments: Vec<Vec<u8>>,
}

impl KernelNode {
    /// The same with `substitute`. `None` if that does not fit its arguments.
    pub fn substituted(&self, substitute: &Substitute) -> Option<Self> {
        let mut changed = Self { handle: substitute.function, ..self.clone() };
        substitute.extend(&mut changed.arguments);
        substitute.parameter.is_none_or(|it| it.ordinal == self.arguments.len()).then_some(changed)
    }
}

/// All that it takes to launch a kernel once more.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LaunchParams {
    pub shape: Shape,
    pub arguments: Vec<Vec<u8>>,
    pub cluster: Option<[u32; 3]>,
    pub cooperative: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NodeKind {
    Kernel {
        launch: KernelNode,
        is_device_updatable: bool,
    },
    Child(Graph),
    Conditional,
    /// A copy, a memset, or an empty node.
    Transfer,
    Other,
}

/// The attributes of a kernel that are asked for by name.
pub mod attribute {
    use crate::sys::*;

    pub const MAX_THREADS_PER_BLOCK: u32 = CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK;
    pub const SHARED_SIZE_BYTES: u32 = CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES;
    pub const LOCAL_SIZE_BYTES: u32 = CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES;
    /// What a program can set. Larger clusters must be allowed before their shape is set.
    pub const SETTABLE: [u32; 7] = [
        CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
        CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
        CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED,
        CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH,
        CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT,
        CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH,
        CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE,
    ];
}
