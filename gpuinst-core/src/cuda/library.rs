//! The real driver, loaded at run time.
//!
//! Handles are opaque numbers that the driver validates, and results stay numbers so that a newer
//! driver cannot exceed them. We borrow the program's contexts and never own one.

use std::ffi::{CStr, CString, c_char, c_void};
use std::ops::Range;
use std::ptr::{null, null_mut};
use std::sync::atomic::AtomicU64;

use anyhow::Context as _;

use super::abi::{Copy3d, KernelNodeParams, LaunchAttribute, LaunchConfig};
use super::{Context, Device, Driver, Error, Event, Function, Graph, GraphExec, HostBuffer, KernelNode};
use super::{Described, Library, Module, Node, NodeKind, Result, Shape, SharedMemory, Stream, Target};

const NOT_READY: u32 = 600;
const RELAXED_CAPTURE: u32 = 2;
const NON_BLOCKING: u32 = 1;
const WITHOUT_TIMING: u32 = 2;
const MAPPED_TO_DEVICE: u32 = 2;
const STACK_SIZE: u32 = 0;
const CAPABILITY_MAJOR: u32 = 75;
const CAPABILITY_MINOR: u32 = 76;

macro_rules! functions {
    ($($name:ident($($argument:ty),*);)*) => {
        /// `libcuda`, with the functions that we call.
        #[allow(non_snake_case, reason = "the driver's names")]
        pub struct LibCuda {
            $($name: unsafe extern "C" fn($($argument),*) -> u32,)*
            _library: libloading::Library,
        }

        impl LibCuda {
            /// Finds the driver: the copy in the process, if there is one.
            pub fn load() -> anyhow::Result<Self> {
                // SAFETY: this is NVIDIA's driver, and the signatures below are those of `cuda.h`.
                unsafe {
                    let library = libloading::Library::new("libcuda.so.1").context("the NVIDIA driver was not found")?;
                    Ok(Self {
                        $($name: *library.get(stringify!($name).as_bytes()).ok().context(concat!(
                            "the NVIDIA driver has no ", stringify!($name), "; it must support CUDA 12.5 or later"
                        ))?,)*
                        _library: library,
                    })
                }
            }
        }
    };
}

functions! {
    cuInit(u32);
    cuDriverGetVersion(*mut u32);
    cuGetErrorName(u32, *mut *const c_char);
    cuDeviceGetCount(*mut u32);
    cuDeviceGetName(*mut u8, u32, u32);
    cuDeviceGetAttribute(*mut u32, u32, u32);
    cuDevicePrimaryCtxRetain(*mut Context, u32);
    cuCtxSetLimit(u32, usize);
    cuCtxSynchronize();
    cuCtxPushCurrent_v2(Context);
    cuCtxPopCurrent_v2(*mut Context);
    cuCtxGetDevice(*mut u32);
    cuCtxRecordEvent(Context, Event);
    cuThreadExchangeStreamCaptureMode(*mut u32);
    cuKernelGetFunction(*mut Function, Function);
    cuKernelGetLibrary(*mut Library, Function);
    cuKernelGetParamInfo(Function, usize, *mut usize, *mut usize);
    cuLibraryGetModule(*mut Module, Library);
    cuFuncGetModule(*mut Module, Function);
    cuFuncGetName(*mut *const c_char, Function);
    cuFuncGetParamInfo(Function, usize, *mut usize, *mut usize);
    cuCtxGetLimit(*mut usize, u32);
    cuFuncGetAttribute(*mut i32, u32, Function);
    cuFuncSetAttribute(Function, u32, i32);
    cuFuncSetCacheConfig(Function, i32);
    cuFuncLoad(Function);
    cuModuleLoadData(*mut Module, *const u8);
    cuModuleUnload(Module);
    cuModuleGetFunction(*mut Function, Module, *const c_char);
    cuModuleGetFunctionCount(*mut u32, Module);
    cuModuleEnumerateFunctions(*mut Function, u32, Module);
    cuModuleGetGlobal_v2(*mut u64, *mut usize, Module, *const c_char);
    cuLaunchKernel(Function, u32, u32, u32, u32, u32, u32, u32, Stream, *const *const u8, *const c_void);
    cuLaunchKernelEx(*const LaunchConfig, Function, *const *const u8, *const c_void);
    cuMemAlloc_v2(*mut u64, usize);
    cuMemFree_v2(u64);
    cuMemAddressReserve(*mut u64, usize, usize, u64, u64);
    cuMemCreate(*mut u64, usize, *const [u64; 4], u64);
    cuMemMap(u64, usize, usize, u64, u64);
    cuMemSetAccess(u64, usize, *const [u32; 3], usize);
    cuMemHostAlloc(*mut usize, usize, u32);
    cuMemHostGetDevicePointer_v2(*mut u64, usize, u32);
    cuMemsetD8Async(u64, u8, usize, Stream);
    cuMemcpyHtoDAsync_v2(u64, *const u8, usize, Stream);
    cuMemcpyDtoHAsync_v2(*mut u8, u64, usize, Stream);
    cuMemcpyDtoDAsync_v2(u64, u64, usize, Stream);
    cuStreamCreate(*mut Stream, u32);
    cuStreamGetCtx(Stream, *mut Context);
    cuStreamIsCapturing(Stream, *mut u32);
    cuStreamQuery(Stream);
    cuStreamSynchronize(Stream);
    cuStreamWaitEvent(Stream, Event, u32);
    cuEventCreate(*mut Event, u32);
    cuEventRecord(Event, Stream);
    cuEventQuery(Event);
    cuGraphCreate(*mut Graph, u32);
    cuGraphDestroy(Graph);
    cuGraphGetNodes(Graph, *mut Node, *mut usize);
    cuGraphNodeGetType(Node, *mut u32);
    cuGraphNodeGetDependencies_v2(Node, *mut Node, *mut u64, *mut usize);
    cuGraphChildGraphNodeGetGraph(Node, *mut Graph);
    cuGraphKernelNodeGetParams_v2(Node, *mut KernelNodeParams);
    cuGraphMemcpyNodeGetParams(Node, *mut Copy3d);
    cuGraphMemsetNodeGetParams(Node, *mut [u64; 5]);
    cuGraphExecKernelNodeSetParams_v2(GraphExec, Node, *const KernelNodeParams);
}

/// Calls a driver function. With `|out|`, it gives what the function wrote through that pointer.
macro_rules! call {
    ($self:ident.$name:ident($($argument:expr),*)) => {{
        // SAFETY: the driver checks handles, and every pointer in this file is to a local, or to a
        // slice whose length is passed with it, that outlives the driver's use of it.
        let code = unsafe { ($self.$name)($($argument),*) };
        $self.check(stringify!($name), code)
    }};
    (|$out:ident| $self:ident.$name:ident($($argument:expr),*)) => {{
        let mut value = Default::default();
        let $out = &raw mut value;
        call!($self.$name($($argument),*)).map(|()| value)
    }};
}

mod replaying;

impl LibCuda {
    fn check(&self, call: &'static str, code: u32) -> Result<()> {
        if code == 0 { Ok(()) } else { Err(Error { call, name: self.error_name(code) }) }
    }

    /// `CUDA_ERROR_ILLEGAL_ADDRESS` for 700.
    pub fn error_name(&self, code: u32) -> String {
        let mut name = null();
        // SAFETY: the driver leaves the pointer null or sets it to a static string.
        unsafe {
            (self.cuGetErrorName)(code, &raw mut name);
            if name.is_null() {
                format!("error {code}")
            } else {
                CStr::from_ptr(name).to_string_lossy().into()
            }
        }
    }

    /// The newest CUDA version that the driver supports, as 13000 for 13.0.
    pub fn version(&self) -> Result<u32> {
        call!(|version| self.cuDriverGetVersion(version))
    }

    /// Starts the driver, and lists its GPUs.
    pub fn devices(&self) -> Result<Vec<Device>> {
        call!(self.cuInit(0))?;
        (0..call!(|count| self.cuDeviceGetCount(count))?).map(|ordinal| self.device(ordinal)).collect()
    }

    fn device(&self, ordinal: u32) -> Result<Device> {
        let mut name = [0; 256];
        call!(self.cuDeviceGetName(name.as_mut_ptr(), 255, ordinal))?;
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into();
        let major: u32 = call!(|value| self.cuDeviceGetAttribute(value, CAPABILITY_MAJOR, ordinal))?;
        let minor: u32 = call!(|value| self.cuDeviceGetAttribute(value, CAPABILITY_MINOR, ordinal))?;
        Ok(Device { ordinal, name, architecture: major * 10 + minor })
    }

    /// Runs calls that would otherwise invalidate any capture under way in the process.
    fn relaxed<T>(&self, calls: impl FnOnce() -> Result<T>) -> Result<T> {
        let mut mode = RELAXED_CAPTURE;
        call!(self.cuThreadExchangeStreamCaptureMode(&raw mut mode))?;
        let outcome = calls();
        call!(self.cuThreadExchangeStreamCaptureMode(&raw mut mode)).and(outcome)
    }

    fn is_done(&self, call: &'static str, query: impl FnOnce() -> u32) -> Result<bool> {
        self.relaxed(|| match query() {
            NOT_READY => Ok(false),
            code => self.check(call, code).map(|()| true),
        })
    }

    fn pinned(&self, cells: usize) -> Result<Pinned> {
        let host = self.relaxed(|| call!(|host| self.cuMemHostAlloc(host, cells * 8, MAPPED_TO_DEVICE)))?;
        let device = call!(|device| self.cuMemHostGetDevicePointer_v2(device, host, 0))?;
        Ok(Pinned { host, device, cells })
    }

    fn name(&self, function: Function) -> Result<String> {
        let mut name = c"".as_ptr();
        call!(self.cuFuncGetName(&raw mut name, function))?;
        // SAFETY: the name lives as long as the function's module.
        Ok(unsafe { CStr::from_ptr(name) }.to_string_lossy().into())
    }

    /// Where each parameter of a kernel lies among them all.
    pub fn parameters(&self, handle: Function) -> Vec<Range<usize>> {
        let is_function = call!(|module| self.cuFuncGetModule(module, handle)).is_ok();
        let parameter = |index| {
            let (mut offset, mut size) = (0, 0);
            match is_function {
                true => call!(self.cuFuncGetParamInfo(handle, index, &raw mut offset, &raw mut size)),
                false => call!(self.cuKernelGetParamInfo(handle, index, &raw mut offset, &raw mut size)),
            }
            .map(|()| offset..offset + size)
        };
        // Only an error tells where the parameters end.
        (0..).map_while(|index| parameter(index).ok()).collect()
    }

    /// Copies a kernel node's launch.
    ///
    /// # Safety
    /// The driver has accepted `params`, and its pointers are still valid.
    pub(super) unsafe fn copy_kernel_node(&self, params: &KernelNodeParams) -> Result<KernelNode> {
        let handle = if params.function == Function(0) { params.kernel } else { params.function };
        let is_function = call!(|module| self.cuFuncGetModule(module, handle)).is_ok();
        // SAFETY: the caller's promise.
        let packed = unsafe { params.arguments.packed() };
        let mut arguments = Vec::new();
        for (index, place) in self.parameters(handle).into_iter().enumerate() {
            arguments.push(match packed {
                Some(bytes) => place.map(|at| bytes.get(at).copied().unwrap_or(0)).collect(),
                None if params.arguments.list.is_null() => {
                    return Err(Error { call: "a kernel node", name: "no arguments".into() });
                }
                // SAFETY: the list has a pointer for each parameter, to as many bytes as it takes.
                None => unsafe {
                    std::slice::from_raw_parts(params.arguments.list.add(index).read().cast(), place.len())
                }
                .to_vec(),
            });
        }
        let context = Some(params.context).filter(|&context| !is_function && context != Context(0));
        Ok(KernelNode { handle, context, shape: params.shape, arguments })
    }
}

fn c_string(text: &str) -> CString {
    CString::new(text).unwrap_or_default()
}

impl Driver for LibCuda {
    fn push_context(&self, context: Context) -> Result<()> {
        call!(self.cuCtxPushCurrent_v2(context))
    }

    fn pop_context(&self) {
        // It fails only once the driver has shut down.
        drop(call!(|context| self.cuCtxPopCurrent_v2(context)));
    }

    fn current_device(&self) -> Result<Device> {
        self.device(call!(|ordinal| self.cuCtxGetDevice(ordinal))?)
    }

    fn resolve(&self, context: Context, handle: Function) -> Result<Target> {
        let (mut function, mut library) = (handle, None);
        let module = call!(|module| self.cuFuncGetModule(module, handle)).or_else(|_| {
            function = self.relaxed(|| call!(|function| self.cuKernelGetFunction(function, handle)))?;
            library = call!(|library| self.cuKernelGetLibrary(library, handle)).ok();
            call!(|module| self.cuFuncGetModule(module, function))
        })?;
        Ok(Target { context, handle, function, module, library, name: self.name(function)? })
    }

    fn module_of_library(&self, library: Library) -> Result<Module> {
        self.relaxed(|| call!(|module| self.cuLibraryGetModule(module, library)))
    }

    fn kernel_names(&self, module: Module) -> Result<Vec<String>> {
        let count: u32 = call!(|count| self.cuModuleGetFunctionCount(count, module))?;
        let mut functions = vec![Function(0); count as usize];
        self.relaxed(|| call!(self.cuModuleEnumerateFunctions(functions.as_mut_ptr(), count, module)))?;
        functions.into_iter().map(|function| self.name(function)).collect()
    }

    fn load_module(&self, image: &[u8]) -> Result<Module> {
        self.relaxed(|| call!(|module| self.cuModuleLoadData(module, image.as_ptr())))
    }

    fn unload_module(&self, module: Module) -> Result<()> {
        self.relaxed(|| call!(self.cuModuleUnload(module)))
    }

    fn function(&self, module: Module, name: &str) -> Result<Function> {
        let name = c_string(name);
        self.relaxed(|| {
            let function = call!(|function| self.cuModuleGetFunction(function, module, name.as_ptr()))?;
            call!(self.cuFuncLoad(function)).map(|()| function)
        })
    }

    fn load_function(&self, function: Function) -> Result<()> {
        self.relaxed(|| call!(self.cuFuncLoad(function)))
    }

    fn variable(&self, module: Module, name: &str) -> Result<u64> {
        let name = c_string(name);
        self.relaxed(|| {
            call!(|address| self.cuModuleGetGlobal_v2(address, null_mut(), module, name.as_ptr()))
        })
    }

    fn stack_limit(&self) -> Result<u32> {
        call!(|bytes| self.cuCtxGetLimit(bytes, STACK_SIZE)).map(|bytes: usize| bytes as u32)
    }

    fn attribute(&self, function: Function, attribute: u32) -> Result<i32> {
        call!(|value| self.cuFuncGetAttribute(value, attribute, function))
    }

    fn set_attribute(&self, function: Function, attribute: u32, value: i32) -> Result<()> {
        call!(self.cuFuncSetAttribute(function, attribute, value))
    }

    fn set_cache_config(&self, function: Function, config: i32) -> Result<()> {
        call!(self.cuFuncSetCacheConfig(function, config))
    }

    fn launch(&self, function: Function, shape: Shape, stream: Stream, argument: &[u8]) -> Result<()> {
        let (Shape { grid: [gx, gy, gz], block: [bx, by, bz], shared_bytes }, list) =
            (shape, [argument.as_ptr()]);
        call!(self.cuLaunchKernel(
            function,
            gx,
            gy,
            gz,
            bx,
            by,
            bz,
            shared_bytes,
            stream,
            list.as_ptr(),
            null()
        ))
    }

    fn launch_described(&self, function: Function, launch: &Described, stream: Stream) -> Result<()> {
        let cluster = launch.cluster.map(|blocks| LaunchAttribute::new(LaunchAttribute::CLUSTER, blocks));
        let cooperative =
            launch.cooperative.then(|| LaunchAttribute::new(LaunchAttribute::COOPERATIVE, [1, 0, 0]));
        let all: Vec<LaunchAttribute> = cluster.into_iter().chain(cooperative).collect();
        let (attributes, attribute_count) =
            (if all.is_empty() { null() } else { all.as_ptr() }, all.len() as u32);
        let config = LaunchConfig { shape: launch.shape, stream, attributes, attribute_count };
        let list: Vec<*const u8> = launch.arguments.iter().map(Vec::as_ptr).chain([null()]).collect();
        call!(self.cuLaunchKernelEx(&raw const config, function, list.as_ptr(), null()))
    }

    fn alloc(&self, bytes: usize) -> Result<u64> {
        self.relaxed(|| call!(|address| self.cuMemAlloc_v2(address, bytes)))
    }

    fn free(&self, address: u64) -> Result<()> {
        self.relaxed(|| call!(self.cuMemFree_v2(address)))
    }

    fn alloc_zeroed(&self, bytes: usize, stream: Stream) -> Result<u64> {
        let address = self.alloc(bytes)?;
        self.relaxed(|| {
            call!(self.cuMemsetD8Async(address, 0, bytes, stream))?;
            call!(self.cuStreamSynchronize(stream)).map(|()| address)
        })
    }

    fn alloc_host(&self, cells: usize) -> Result<Box<dyn HostBuffer>> {
        Ok(Box::new(self.pinned(cells)?))
    }

    fn alloc_shared(&self, cells: usize) -> Result<Box<dyn SharedMemory>> {
        Ok(Box::new(self.pinned(cells)?))
    }

    fn write(&self, to: u64, bytes: &[u8], stream: Stream) -> Result<()> {
        self.relaxed(|| {
            call!(self.cuMemcpyHtoDAsync_v2(to, bytes.as_ptr(), bytes.len(), stream))?;
            call!(self.cuStreamSynchronize(stream))
        })
    }

    fn read(&self, from: u64, bytes: &mut [u8], stream: Stream) -> Result<()> {
        self.relaxed(|| {
            call!(self.cuMemcpyDtoHAsync_v2(bytes.as_mut_ptr(), from, bytes.len(), stream))?;
            call!(self.cuStreamSynchronize(stream))
        })
    }

    fn send(&self, to: u64, bytes: &[u8], stream: Stream) -> Result<()> {
        // The driver has taken its copy of pageable memory when it returns.
        self.relaxed(|| call!(self.cuMemcpyHtoDAsync_v2(to, bytes.as_ptr(), bytes.len(), stream)))
    }

    fn copy(&self, to: u64, from: u64, bytes: usize, stream: Stream) -> Result<()> {
        call!(self.cuMemcpyDtoDAsync_v2(to, from, bytes, stream))
    }

    fn create_stream(&self) -> Result<Stream> {
        self.relaxed(|| call!(|stream| self.cuStreamCreate(stream, NON_BLOCKING)))
    }

    fn context_of(&self, stream: Stream) -> Result<Context> {
        call!(|context| self.cuStreamGetCtx(stream, context))
    }

    fn is_capturing(&self, stream: Stream) -> bool {
        // The legacy stream gives an error while a capture makes it unusable.
        call!(|status| self.cuStreamIsCapturing(stream, status)) != Ok(0)
    }

    fn is_idle(&self, stream: Stream) -> Result<bool> {
        // SAFETY: it takes only a handle.
        self.is_done("cuStreamQuery", || unsafe { (self.cuStreamQuery)(stream) })
    }

    fn create_event(&self) -> Result<Event> {
        self.relaxed(|| call!(|event| self.cuEventCreate(event, WITHOUT_TIMING)))
    }

    fn record(&self, event: Event, stream: Stream) -> Result<()> {
        call!(self.cuEventRecord(event, stream))
    }

    fn record_context(&self, event: Event, context: Context) -> Result<()> {
        call!(self.cuCtxRecordEvent(context, event))
    }

    fn has_happened(&self, event: Event) -> Result<bool> {
        // SAFETY: it takes only a handle.
        self.is_done("cuEventQuery", || unsafe { (self.cuEventQuery)(event) })
    }

    fn wait_for(&self, stream: Stream, event: Event) -> Result<()> {
        call!(self.cuStreamWaitEvent(stream, event, 0))
    }

    fn create_graph(&self) -> Result<Graph> {
        call!(|graph| self.cuGraphCreate(graph, 0))
    }

    fn destroy_graph(&self, graph: Graph) -> Result<()> {
        call!(self.cuGraphDestroy(graph))
    }

    fn nodes(&self, graph: Graph) -> Result<Vec<Node>> {
        let mut count = call!(|count| self.cuGraphGetNodes(graph, null_mut(), count))?;
        let mut nodes = vec![Node(0); count];
        if count > 0 {
            call!(self.cuGraphGetNodes(graph, nodes.as_mut_ptr(), &raw mut count))?;
        }
        Ok(nodes)
    }

    fn dependencies(&self, node: Node) -> Result<Vec<Node>> {
        let mut count =
            call!(|count| self.cuGraphNodeGetDependencies_v2(node, null_mut(), null_mut(), count))?;
        let (mut nodes, mut edges) = (vec![Node(0); count], vec![0; count]);
        if count > 0 {
            call!(self.cuGraphNodeGetDependencies_v2(
                node,
                nodes.as_mut_ptr(),
                edges.as_mut_ptr(),
                &raw mut count
            ))?;
        }
        Ok(nodes)
    }

    fn node_kind(&self, node: Node) -> Result<NodeKind> {
        Ok(match call!(|kind| self.cuGraphNodeGetType(node, kind))? {
            0 => {
                let mut params = KernelNodeParams::empty();
                call!(self.cuGraphKernelNodeGetParams_v2(node, &raw mut params))?;
                // SAFETY: the node owns what the pointers lead to, and nothing changes it meanwhile.
                NodeKind::Kernel(unsafe { self.copy_kernel_node(&params) }?)
            }
            1 => {
                let Copy3d { destination, .. } = call!(|copy| self.cuGraphMemcpyNodeGetParams(node, copy))?;
                NodeKind::Write(destination.device.wrapping_add(destination.x_bytes))
            }
            2 => {
                let [destination, ..]: [u64; 5] = call!(|fill| self.cuGraphMemsetNodeGetParams(node, fill))?;
                NodeKind::Write(destination)
            }
            4 => NodeKind::Child(call!(|graph| self.cuGraphChildGraphNodeGetGraph(node, graph))?),
            13 => NodeKind::Conditional,
            _ => NodeKind::Other,
        })
    }

    fn set_kernel_node(&self, exec: GraphExec, node: Node, launch: &KernelNode) -> Result<()> {
        let mut list: Vec<*mut c_void> =
            launch.arguments.iter().map(|bytes| bytes.as_ptr().cast_mut().cast()).collect();
        let mut params = KernelNodeParams::new(launch.handle, launch.shape, list.as_mut_ptr());
        if call!(|module| self.cuFuncGetModule(module, launch.handle)).is_err() {
            (params.function, params.kernel, params.context) =
                (Function(0), launch.handle, launch.context.unwrap_or_default());
        }
        self.relaxed(|| call!(self.cuGraphExecKernelNodeSetParams_v2(exec, node, &raw const params)))
    }
}

/// The driver frees it with its context, which the runtime closes first.
struct Pinned {
    host: usize,
    device: u64,
    cells: usize,
}

impl SharedMemory for Pinned {
    fn device_address(&self) -> u64 {
        self.device
    }

    fn cells(&self) -> &[AtomicU64] {
        // SAFETY: the allocation has this many aligned cells, which kernels write whole. The runtime drops
        // it before its context ends.
        unsafe { std::slice::from_raw_parts(self.host as *const AtomicU64, self.cells) }
    }
}

impl HostBuffer for Pinned {
    fn device_address(&self) -> u64 {
        self.device
    }

    fn read(&self, range: Range<usize>, values: &mut Vec<u64>) {
        // SAFETY: the allocation has this many cells, and is read only while its context is open
        // and no kernel writes to it.
        values.extend_from_slice(
            &unsafe { std::slice::from_raw_parts(self.host as *const u64, self.cells) }[range],
        );
    }
}
