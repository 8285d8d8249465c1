//! Why a launch runs unchanged, or has no result. Back ends and extensions add reasons of their own.

use gpuinst_results::Reason as Stored;

/// Each message is about one launch, and is printed and stored in the launch summary.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Reason {
    #[error("the tool was switched off")]
    ToolOff,
    #[error("the process was exiting")]
    Exiting,
    #[error("no context was current")]
    NoContext,
    #[error("its context is still being opened")]
    ContextOpening,
    #[error("its context failed with {0}")]
    ContextFailed(String),
    #[error("it was still running when its context or the process ended")]
    ContextEnded,
    #[error("its context was destroyed without notice")]
    ContextAbandoned,
    #[error("its stream does not belong to the current context")]
    ForeignStream,
    #[error("its kernel is unknown: {0}")]
    UnknownKernel(gpuinst_cuda::Error),
    #[error("it was launched through a call that CUDA has withdrawn")]
    WithdrawnCall,
    #[error("it went through a driver call that is newer than this gpuinst")]
    NewerCall,
    #[error("its arguments do not fit its kernel")]
    BadArguments,
    #[error("it cannot be stored: the tool has not called Init::allow_dumps")]
    DumpNotAllowed,
    #[error("instrumented code cannot be loaded while a kernel runs, and one did not finish")]
    GpuBusy,
    #[error("its counters and buffers take over {0} MiB")]
    TooLarge(usize),
    #[error("the memory for counters was taken by launches that did not finish")]
    PoolFull,
    #[error("its grid has 2^32 blocks or more, which records cannot tell apart")]
    GridTooLarge,
    #[error("too many launches that send records have not finished")]
    NoLaunchId,
    #[error("the driver rejected it with {0}")]
    Rejected(String),
    #[error("the driver rejected its instrumented form with {0}")]
    InstrumentedRejected(String),
    #[error("not all of its warps ran the instrumented code to its end")]
    MissingWarps,
    #[error("a whole graph, whose kernels are not known: {0}")]
    UnknownGraph(String),
    #[error("its graph node belongs to another context")]
    ForeignNode,
    #[error("its graph may be launched from the device")]
    DeviceLaunchable,
    #[error("the graph that its node came from has lost nodes")]
    SourceGraphChanged,
    #[error("CUPTI has no time for it: it had not finished, it faulted, or another profiler took its record")]
    NoTime,
    /// The error of the decoder, the tool's plan, the driver, a back end or an extension.
    #[error("{0}")]
    Other(String),
}

impl Reason {
    pub fn of(error: impl std::fmt::Display) -> Self {
        Self::Other(format!("{error:#}"))
    }
}

impl From<anyhow::Error> for Reason {
    fn from(error: anyhow::Error) -> Self {
        Self::of(error)
    }
}

/// The reasons that the user or the tool chose. They can apply to millions of launches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filter {
    Kernel,
    Number,
    Range,
    Every,
    Profiler,
    Node,
    Tool,
}

impl Filter {
    /// In the order of the variants.
    pub const MESSAGES: [&str; 7] = [
        Stored::BY_NAME,
        "not selected by launch number",
        Stored::BY_RANGE,
        "not selected by --every",
        "not between cuProfilerStart and cuProfilerStop",
        "not selected by attach, which waits for launches that every tool gets",
        "not selected by the tool",
    ];
}
