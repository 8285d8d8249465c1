//! What the driver's functions mean to the runtime, by their names.

use super::Stream;
use crate::runtime::Runtime;

/// How the names of the calls start that change memory or give the GPU work, or that take memory or code away.
const GATED: [&str; 18] = [
    "cuMemcpy",
    "cuMemset",
    "cuMemFree",
    "cuMemUnmap",
    "cuMemSetAccess",
    "cuMemHostUnregister",
    "cuMemBatchDecompress",
    "cuLaunch",
    "cuGraphLaunch",
    "cuStreamWriteValue",
    "cuStreamBatchMemOp",
    "cuStreamBeginCapture",
    "cuIpcCloseMemHandle",
    "cuModuleUnload",
    "cuLibraryUnload",
    "cuCtxDestroy",
    "cuDevicePrimaryCtxRelease",
    "cuDevicePrimaryCtxReset",
];

/// What a driver function means to us.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Launch,
    LaunchCooperative,
    LaunchEx,
    /// The launch calls that CUDA has withdrawn, which are only counted.
    LaunchOld,
    LaunchMultiDevice,
    GraphLaunch,
    GraphUpload,
    Instantiate,
    InstantiateWithFlags,
    InstantiateWithParams,
    ExecUpdate,
    ExecDestroy,
    SetKernelNode,
    SetNode,
    SetChildGraph,
    SetEnabled,
    GraphDestroy,
    DestroyNode,
    BeginCapture,
    EndCapture,
    StreamDestroy,
    ContextCreate,
    ContextDestroy,
    PrimaryRetain,
    PrimaryRelease,
    PrimaryReset,
    /// Gives a module through its first argument.
    GivesModule,
    /// Gives a library through its first argument.
    GivesLibrary,
    /// Takes a kernel as the argument with this index, and may load its module.
    TakesKernel(usize),
    /// Takes a library as its third argument, and may load its module.
    FindsVariable,
    ModuleUnload,
    LibraryUnload,
    FunctionAttribute,
    KernelAttribute,
    CacheConfig,
    ProfilerStart,
    ProfilerStop,
    /// After it, the program may know that a kernel has finished.
    Synchronize,
    Upload,
    /// It matters only because it may touch memory.
    Other,
}

impl Kind {
    pub fn launches_one_kernel(self) -> bool {
        matches!(self, Self::Launch | Self::LaunchCooperative | Self::LaunchEx)
    }

    /// Of several tools, only the first hears of launches and looks after graphs.
    pub fn is_for_the_first_tool(self) -> bool {
        use Kind::*;
        matches!(self, LaunchOld | LaunchMultiDevice | GraphLaunch | GraphUpload)
            || matches!(
                self,
                Instantiate | InstantiateWithFlags | InstantiateWithParams | ExecUpdate | ExecDestroy
            )
            || matches!(
                self,
                SetKernelNode | SetNode | SetChildGraph | SetEnabled | GraphDestroy | DestroyNode
            )
    }
}

/// A driver function: its kind, and what its suffixes say.
#[derive(Clone, Copy, Debug)]
pub struct Meaning {
    pub kind: Kind,
    pub default_stream: Stream,
    pub is_first_version: bool,
    /// Whether it waits while a launch has the GPU to itself. For launches the runtime sees to that.
    pub is_gated: bool,
}

/// `cuStreamBeginCapture` for `cuStreamBeginCapture_v2_ptsz`.
pub fn base_name(name: &str) -> &str {
    name.split('_').next().unwrap_or(name)
}

impl Meaning {
    /// `None` for a function that the runtime need not see.
    pub fn of(name: &str) -> Option<Self> {
        let is_gated = GATED.iter().any(|start| name.starts_with(start));
        let kind = match base_name(name) {
            "cuLaunchKernel" => Kind::Launch,
            "cuLaunchCooperativeKernel" => Kind::LaunchCooperative,
            "cuLaunchKernelEx" => Kind::LaunchEx,
            "cuLaunch" | "cuLaunchGrid" | "cuLaunchGridAsync" => Kind::LaunchOld,
            "cuLaunchCooperativeKernelMultiDevice" => Kind::LaunchMultiDevice,
            "cuGraphLaunch" => Kind::GraphLaunch,
            "cuGraphUpload" => Kind::GraphUpload,
            "cuGraphInstantiate" => Kind::Instantiate,
            "cuGraphInstantiateWithFlags" => Kind::InstantiateWithFlags,
            "cuGraphInstantiateWithParams" => Kind::InstantiateWithParams,
            "cuGraphExecUpdate" => Kind::ExecUpdate,
            "cuGraphExecDestroy" => Kind::ExecDestroy,
            "cuGraphExecKernelNodeSetParams" => Kind::SetKernelNode,
            "cuGraphExecNodeSetParams" => Kind::SetNode,
            "cuGraphExecChildGraphNodeSetParams" => Kind::SetChildGraph,
            "cuGraphNodeSetEnabled" => Kind::SetEnabled,
            "cuGraphDestroy" => Kind::GraphDestroy,
            "cuGraphDestroyNode" => Kind::DestroyNode,
            "cuStreamBeginCapture" | "cuStreamBeginCaptureToGraph" => Kind::BeginCapture,
            "cuStreamEndCapture" => Kind::EndCapture,
            "cuStreamDestroy" => Kind::StreamDestroy,
            "cuCtxCreate" => Kind::ContextCreate,
            "cuCtxDestroy" => Kind::ContextDestroy,
            "cuDevicePrimaryCtxRetain" => Kind::PrimaryRetain,
            "cuDevicePrimaryCtxRelease" => Kind::PrimaryRelease,
            "cuDevicePrimaryCtxReset" => Kind::PrimaryReset,
            "cuModuleLoad"
            | "cuModuleLoadData"
            | "cuModuleLoadDataEx"
            | "cuModuleLoadFatBinary"
            | "cuLibraryGetModule" => Kind::GivesModule,
            "cuLibraryLoadData" | "cuLibraryLoadFromFile" => Kind::GivesLibrary,
            "cuLibraryGetGlobal" | "cuLibraryGetManaged" => Kind::FindsVariable,
            "cuKernelGetFunction" => Kind::TakesKernel(1),
            "cuKernelGetAttribute" | "cuFuncGetAttribute" => Kind::TakesKernel(2),
            "cuModuleUnload" => Kind::ModuleUnload,
            "cuLibraryUnload" => Kind::LibraryUnload,
            "cuFuncSetAttribute" => Kind::FunctionAttribute,
            "cuKernelSetAttribute" => Kind::KernelAttribute,
            "cuFuncSetCacheConfig" | "cuKernelSetCacheConfig" => Kind::CacheConfig,
            "cuProfilerStart" => Kind::ProfilerStart,
            "cuProfilerStop" => Kind::ProfilerStop,
            "cuCtxSynchronize"
            | "cuStreamSynchronize"
            | "cuEventSynchronize"
            | "cuMemcpyDtoH"
            | "cuMemcpy" => Kind::Synchronize,
            "cuMemcpyHtoD" | "cuMemcpyHtoDAsync" if name.contains("_v2") => Kind::Upload,
            _ if is_gated => Kind::Other,
            _ => return None,
        };
        let is_gated = is_gated && !kind.launches_one_kernel();
        let default_stream = if name.ends_with("_ptsz") { Stream::PER_THREAD } else { Stream::LEGACY };
        Some(Self { kind, default_stream, is_first_version: !name.contains("_v"), is_gated })
    }

    /// Some calls are frequent, and matter only to some tools.
    pub fn matters_to(&self, runtime: &Runtime) -> bool {
        match self.kind {
            _ if self.is_gated && runtime.isolates() => true,
            Kind::Other => false,
            Kind::Synchronize => runtime.watches_synchronizing(),
            Kind::Upload => runtime.is_tracing(),
            _ => true,
        }
    }
}
