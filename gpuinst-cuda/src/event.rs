//! What an intercepted driver call means, as plain data.

use std::ops::Range;

use crate::handles::*;
use crate::memory::{AllocationKind, Transfer};
use crate::types::*;

/// What the program names loaded code by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CodeHandle {
    Module(Module),
    Library(Library),
}

/// What an executable graph is made from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instantiation {
    pub graph: Graph,
    pub is_device_launchable: bool,
    /// Whether the call also uploads it.
    pub uploads: bool,
}

/// What a call asks for. It is the same at the call's start and at its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    /// Launches one kernel.
    Launch {
        function: Function,
        shape: Shape,
        stream: Stream,
    },
    /// Launches through a call that CUDA has withdrawn, with its kernel if it has just one.
    WithdrawnLaunch(Option<Function>),
    /// A version of a launch call, or of a change to an executable graph, that is newer than we know.
    UnknownLaunch,
    UnknownChange(GraphExec),
    Replay {
        exec: GraphExec,
        stream: Stream,
    },
    UploadGraph(GraphExec),
    Instantiate(Instantiation),
    /// Gives an executable graph, or one of its child nodes, the parameters of `graph`.
    UpdateExec {
        exec: GraphExec,
        graph: Graph,
    },
    SetKernelNode {
        exec: GraphExec,
        kernel: Function,
    },
    DisableNode,
    DestroyGraph(Graph),
    DestroyNode(Node),
    DestroyExec(GraphExec),
    BeginCapture(Stream),
    EndCapture(Stream),
    /// Has a stream's launches run later, from a graphics queue.
    CaptureToGraphics,
    DestroyStream(Stream),
    DestroyContext(Context),
    /// The green context is given as a `CUcontext`. At the end its handle is dead, so the request is `Other`.
    DestroyGreenContext(Context),
    /// These two have the ordinal of the device.
    ReleasePrimary(i32),
    ResetPrimary(i32),
    Unload(CodeHandle),
    /// Allocates memory that gets an address. A pitched allocation has its width times its height as `bytes`.
    Allocate {
        kind: AllocationKind,
        bytes: u64,
        stream: Option<Stream>,
    },
    /// So many bytes through `cuMemCreate`, whose memory has no address yet.
    AllocatePhysical(u64),
    /// At most so many bytes for an array.
    AllocateArray(u64),
    /// Frees, unregisters or closes what an allocation was made as.
    Free {
        handle: u64,
        stream: Option<Stream>,
    },
    /// `cuStreamAttachMemAsync`, which takes the size of a whole allocation.
    Attach {
        address: u64,
        bytes: u64,
    },
    /// After it, the program may know that a kernel has finished.
    Synchronize,
    Other,
}

/// What a call that has succeeded did.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    Instantiated {
        exec: GraphExec,
        graph: Graph,
    },
    ExecChanged(GraphExec, ExecChange),
    /// `graph` has a new conditional node. The driver cannot be asked for its bodies later.
    ConditionalAdded {
        graph: Graph,
        node: Node,
        bodies: Vec<Graph>,
    },
    ContextCreated(Context),
    GreenContextCreated {
        green: Context,
        device: i32,
        primary: Context,
    },
    PrimaryRetained {
        device: i32,
        context: Context,
    },
    /// [`Call::loaded_code`](crate::Call::loaded_code) has its bytes.
    Loaded(CodeHandle),
    /// The program has asked for the module that a library has in the current context.
    GaveModule {
        library: Library,
        module: Module,
    },
    /// It has asked for the `CUfunction` of this `CUkernel`.
    GaveFunction(Function),
    /// A `CUkernel` has attributes for each device.
    AttributeSet {
        kernel: Function,
        device: Option<i32>,
        attribute: u32,
        value: i32,
    },
    CacheConfigSet {
        kernel: Function,
        config: i32,
    },
    ProfilerStarted,
    ProfilerStopped,
    /// A copy from the host to the device.
    Uploaded {
        address: u64,
        bytes: u64,
    },
    Allocated(NewAllocation),
    AccessSet {
        range: Range<u64>,
        is_writable: bool,
    },
    Unmapped(Range<u64>),
    /// Graphics resources, by the handles that they were mapped as.
    ResourcesUnmapped(Vec<u64>),
    /// A pool that may take only so many bytes.
    LimitedPoolCreated,
    /// The program is told that the allocation at `address` has so many `bytes`.
    GaveSize {
        address: u64,
        bytes: u64,
    },
    Other,
}

/// What the program has changed in an executable graph.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ExecChange {
    /// It, or the graph in its node `child`, has taken the parameters of `graph`.
    Graph { child: Option<Node>, graph: Graph },
    /// A kernel node has new parameters.
    Kernel { node: Node, launch: Result<KernelNode> },
    /// A node that is no kernel and no child graph has new parameters.
    Transfers { node: Node, transfers: Vec<Transfer> },
    /// A node has been enabled or disabled.
    Enabled { node: Node, is_enabled: bool },
}

/// An allocation that the driver has just made, or a variable whose address it has given.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NewAllocation {
    pub kind: AllocationKind,
    /// The address by which kernels reach it.
    pub address: u64,
    /// What the program asked for.
    pub bytes: u64,
    /// What [`Call::pad`](crate::Call::pad) has added to that.
    pub padding: u64,
    /// What the program will free it by.
    pub handle: u64,
    pub is_writable: bool,
    pub name: Option<String>,
    /// What takes a variable along when it is unloaded.
    pub module: Option<Module>,
    pub library: Option<Library>,
    /// The stream, if it is allocated in stream order.
    pub stream: Option<Stream>,
}

impl NewAllocation {
    pub fn of(kind: AllocationKind, address: u64, bytes: u64) -> Self {
        let (padding, name, module, library, stream) = Default::default();
        let (handle, is_writable) = (address, true);
        Self { kind, address, bytes, padding, handle, is_writable, name, module, library, stream }
    }
}

/// The memory that a call's arguments name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Operands {
    /// Those that move no data have the kind `Cache`.
    pub transfers: Vec<Transfer>,
    pub stream: Option<Stream>,
    /// Whether the call sets a node of a graph, so that the transfers are made only by replays.
    pub is_for_graph: bool,
    pub is_memset: bool,
}

/// How a call that has succeeded bears on who can reach memory. A handle is one of `cuMemCreate`'s kind.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Sharing {
    Created {
        handle: u64,
        is_on_device: bool,
    },
    Mapped {
        address: u64,
        handle: u64,
    },
    /// Exported, or bound to something that other devices write through.
    Handle(u64),
    /// The same, for the allocations that have some of these addresses.
    Range(Range<u64>),
}
