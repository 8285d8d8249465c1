//! The trait [`Driver`], on the real one.

use std::ffi::{CStr, CString, c_void};
use std::ops::Range;
use std::ptr::null_mut;

use super::functions::{LibCuda, call, code};
use crate::arguments::{Arguments, RawLaunch, cluster_attribute, cooperative_attribute, with_shape};
use crate::driver::{Driver, HostBuffer};
use crate::extents::Description;
use crate::handles::*;
use crate::mappings;
use crate::memory::{Capacity, IN_GRAPH, NodeWork};
use crate::nodes::KernelParams;
use crate::sys::*;
use crate::types::*;

fn c_string(text: &str) -> CString {
    CString::new(text).unwrap_or_default()
}

/// A pointer to each argument, and a null. The driver only reads through them.
fn pointers(arguments: &[Vec<u8>]) -> Vec<*mut c_void> {
    arguments.iter().map(|bytes| bytes.as_ptr().cast_mut().cast()).chain([null_mut()]).collect()
}

impl LibCuda {
    fn device(&self, ordinal: i32) -> Result<Device> {
        let mut name = [0_u8; 256];
        call!(self.cuDeviceGetName(name.as_mut_ptr().cast(), 255, ordinal))?;
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into();
        let attribute =
            |which| call!(|value| self.cuDeviceGetAttribute(value, which, ordinal)).map(i32::cast_unsigned);
        let major = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        let given = |which| attribute(which).unwrap_or(0);
        Ok(gpuinst_results::record!(Device {
            ordinal: ordinal as u32,
            name,
            architecture: major * 10 + minor,
            sms: given(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
            clock_khz: given(CU_DEVICE_ATTRIBUTE_CLOCK_RATE),
            memory_clock_khz: given(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE),
            bus_bits: given(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH),
            warps_per_sm: given(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR) / 32,
            blocks_per_sm: given(CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR),
            registers_per_sm: given(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR),
            shared_bytes_per_sm: given(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR),
            reserved_shared_bytes: given(CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK),
        }))
    }

    fn name(&self, function: Function) -> Result<String> {
        let mut name = c"".as_ptr();
        call!(self.cuFuncGetName(&raw mut name, function))?;
        // SAFETY: the name lives as long as the function's module.
        Ok(unsafe { CStr::from_ptr(name) }.to_string_lossy().into())
    }

    fn is_done(&self, call: &'static str, query: impl FnOnce() -> u32) -> Result<bool> {
        self.relaxed(|| match query() {
            CUDA_ERROR_NOT_READY => Ok(false),
            // The stream is still part of a capture, though that has ended badly.
            CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED..=CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD => Ok(false),
            code => self.check(call, code).map(|()| true),
        })
    }

    /// Has `set` give a node the parameters for `launch`.
    fn with_params(
        &self,
        launch: &KernelNode,
        set: impl FnOnce(*const CUDA_KERNEL_NODE_PARAMS_v2) -> Result<()>,
    ) -> Result<()> {
        let mut list = pointers(&launch.arguments);
        let mut params =
            with_shape!(CUDA_KERNEL_NODE_PARAMS_v2, launch.shape, kernelParams: list.as_mut_ptr());
        if self.is_function(launch.handle) {
            params.func = launch.handle;
        } else {
            (params.kern, params.ctx) = (launch.handle, launch.context.unwrap_or_default());
        }
        self.relaxed(|| set(&raw const params))
    }

    fn work_of(&self, node: Node) -> Result<NodeWork> {
        Ok(match call!(|kind| self.cuGraphNodeGetType(node, kind))? {
            CU_GRAPH_NODE_TYPE_MEMCPY => {
                NodeWork::Transfer(call!(|it| self.cuGraphMemcpyNodeGetParams(node, it))?.transfers(IN_GRAPH))
            }
            CU_GRAPH_NODE_TYPE_MEMSET => {
                NodeWork::Transfer(call!(|it| self.cuGraphMemsetNodeGetParams(node, it))?.transfers(IN_GRAPH))
            }
            CU_GRAPH_NODE_TYPE_BATCH_MEM_OP => {
                let params = call!(|it| self.cuGraphBatchMemOpNodeGetParams(node, it))?;
                // SAFETY: the node owns an array of so many operations.
                let operations =
                    (0..params.count as usize).map(|index| unsafe { *params.paramArray.add(index) });
                NodeWork::Transfer(operations.flat_map(|operation| operation.transfers(IN_GRAPH)).collect())
            }
            CU_GRAPH_NODE_TYPE_GRAPH => {
                NodeWork::Child(call!(|it| self.cuGraphChildGraphNodeGetGraph(node, it))?)
            }
            CU_GRAPH_NODE_TYPE_MEM_ALLOC => {
                let params = call!(|it| self.cuGraphMemAllocNodeGetParams(node, it))?;
                NodeWork::Allocate(params.dptr..params.dptr + params.bytesize as u64)
            }
            CU_GRAPH_NODE_TYPE_MEM_FREE => {
                NodeWork::Free(call!(|it| self.cuGraphMemFreeNodeGetParams(node, it))?)
            }
            _ => NodeWork::Other,
        })
    }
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

    fn devices(&self) -> Result<Vec<Device>> {
        call!(self.cuInit(0))?;
        (0..call!(|count| self.cuDeviceGetCount(count))?).map(|ordinal| self.device(ordinal)).collect()
    }

    fn error_name(&self, code: u32) -> String {
        self.name_of_error(code)
    }

    fn green_as_context(&self, green: GreenContext) -> Result<Context> {
        call!(|context| self.cuCtxFromGreenCtx(context, green))
    }

    fn retained_primary(&self, device: i32) -> Result<Context> {
        let primary = call!(|context| self.cuDevicePrimaryCtxRetain(context, device))?;
        call!(self.cuDevicePrimaryCtxRelease_v2(device)).map(|()| primary)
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

    fn is_function(&self, handle: Function) -> bool {
        call!(|module| self.cuFuncGetModule(module, handle)).is_ok()
    }

    fn parameters(&self, handle: Function) -> Vec<Range<usize>> {
        let is_function = self.is_function(handle);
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
        self.relaxed(|| call!(|module| self.cuModuleLoadData(module, image.as_ptr().cast())))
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
        call!(|bytes| self.cuCtxGetLimit(bytes, CU_LIMIT_STACK_SIZE)).map(|bytes: usize| bytes as u32)
    }

    fn set_stack_limit(&self, bytes: u32) -> Result<()> {
        self.relaxed(|| call!(self.cuCtxSetLimit(CU_LIMIT_STACK_SIZE, bytes as usize)))
    }

    fn capacity(&self) -> Result<Capacity> {
        let mut total = 0;
        let free = self.relaxed(|| call!(|free| self.cuMemGetInfo_v2(free, &raw mut total)))?;
        Ok(Capacity { free: free as u64, total: total as u64 })
    }

    fn device_addresses(&self) -> Vec<Range<u64>> {
        mappings::reserved()
    }

    fn reaches_pageable_memory(&self) -> Result<bool> {
        let device = call!(|ordinal| self.cuCtxGetDevice(ordinal))?;
        call!(|value| self.cuDeviceGetAttribute(value, CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS, device))
            .map(|it| it != 0)
    }

    fn attribute(&self, function: Function, attribute: u32) -> Result<i32> {
        call!(|value| self.cuFuncGetAttribute(value, attribute, function))
    }

    fn set_attribute(&self, function: Function, attribute: u32, value: i32) -> Result<()> {
        call!(self.cuFuncSetAttribute(function, attribute, value))
    }

    fn set_cache_config(&self, function: Function, config: i32) -> Result<()> {
        call!(self.cuFuncSetCacheConfig(function, config as u32))
    }

    fn launch(&self, function: Function, shape: Shape, stream: Stream, argument: &[u8]) -> Result<()> {
        let Shape { grid: [gx, gy, gz], block: [bx, by, bz], shared_bytes: shared } = shape;
        let list = &mut argument.as_ptr().cast_mut().cast();
        call!(self.cuLaunchKernel(function, gx, gy, gz, bx, by, bz, shared, stream, list, null_mut()))
    }

    fn launch_with(&self, function: Function, launch: &LaunchParams, stream: Stream) -> Result<()> {
        let cluster = launch.cluster.map(cluster_attribute);
        let cooperative = launch.cooperative.then(cooperative_attribute);
        let attributes = &Vec::from_iter(cluster.into_iter().chain(cooperative));
        let mut list = pointers(&launch.arguments);
        let arguments = Arguments { list: list.as_mut_ptr(), extra: null_mut() };
        let launch = RawLaunch { function, shape: launch.shape, stream, attributes, arguments };
        self.check("cuLaunchKernelEx", self.launch_raw(&launch))
    }

    fn launch_raw(&self, launch: &RawLaunch) -> u32 {
        let RawLaunch { function, shape, stream, attributes, arguments } = *launch;
        let count = attributes.len() as u32;
        let first = if attributes.is_empty() { null_mut() } else { attributes.as_ptr().cast_mut() };
        let config = with_shape!(CUlaunchConfig, shape, hStream: stream, attrs: first, numAttrs: count);
        code!(self.cuLaunchKernelEx(&raw const config, function, arguments.list, arguments.extra))
    }

    fn alloc(&self, bytes: usize) -> Result<u64> {
        self.relaxed(|| call!(|address| self.cuMemAlloc_v2(address, bytes)))
    }

    fn free(&self, address: u64) -> Result<()> {
        self.relaxed(|| call!(self.cuMemFree_v2(address)))
    }

    fn alloc_zeroed(&self, bytes: usize, stream: Stream) -> Result<u64> {
        let address = self.alloc(bytes)?;
        self.fill(address, 0, bytes, stream)?;
        self.relaxed(|| call!(self.cuStreamSynchronize(stream)).map(|()| address))
    }

    fn alloc_managed(&self, bytes: usize, stream: Stream) -> Result<u64> {
        let device = call!(|ordinal| self.cuCtxGetDevice(ordinal))?;
        let which = CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS;
        // Elsewhere the host would crash on a read while any kernel runs.
        if call!(|value| self.cuDeviceGetAttribute(value, which, device))? == 0 {
            self.check("concurrent access to managed memory", CUDA_ERROR_NOT_SUPPORTED)?;
        }
        let address =
            self.relaxed(|| call!(|address| self.cuMemAllocManaged(address, bytes, CU_MEM_ATTACH_GLOBAL)))?;
        self.fill(address, 0, bytes, stream)?;
        self.relaxed(|| call!(self.cuStreamSynchronize(stream)).map(|()| address))
    }

    fn read_managed(&self, from: u64, bytes: &mut [u8]) {
        // SAFETY: managed memory is mapped on the host, and any bytes that kernels write meanwhile are valid.
        unsafe { bytes.as_mut_ptr().copy_from_nonoverlapping(from as *const u8, bytes.len()) }
    }

    fn alloc_host(&self, cells: usize) -> Result<Box<dyn HostBuffer>> {
        Ok(Box::new(self.pinned(cells)?))
    }

    fn free_host(&self, address: usize) -> Result<()> {
        self.relaxed(|| call!(self.cuMemFreeHost(address as *mut c_void)))
    }

    fn range_of(&self, address: u64) -> Result<Range<u64>> {
        let mut bytes = 0;
        let start = call!(|start| self.cuMemGetAddressRange_v2(start, &raw mut bytes, address))?;
        Ok(start..start + bytes as u64)
    }

    fn device_address(&self, host: u64) -> Result<u64> {
        call!(|device| self.cuMemHostGetDevicePointer_v2(device, host as *mut c_void, 0))
    }

    fn write(&self, to: u64, bytes: &[u8], stream: Stream) -> Result<()> {
        self.relaxed(|| {
            call!(self.cuMemcpyHtoDAsync_v2(to, bytes.as_ptr().cast(), bytes.len(), stream))?;
            call!(self.cuStreamSynchronize(stream))
        })
    }

    fn read(&self, from: u64, bytes: &mut [u8], stream: Stream) -> Result<()> {
        self.relaxed(|| {
            call!(self.cuMemcpyDtoHAsync_v2(bytes.as_mut_ptr().cast(), from, bytes.len(), stream))?;
            call!(self.cuStreamSynchronize(stream))
        })
    }

    fn fill(&self, address: u64, byte: u8, bytes: usize, stream: Stream) -> Result<()> {
        self.relaxed(|| call!(self.cuMemsetD8Async(address, byte, bytes, stream)))
    }

    fn send(&self, to: u64, bytes: &[u8], stream: Stream) -> Result<()> {
        // The driver has taken its copy of pageable memory when it returns.
        self.relaxed(|| call!(self.cuMemcpyHtoDAsync_v2(to, bytes.as_ptr().cast(), bytes.len(), stream)))
    }

    fn copy(&self, to: u64, from: u64, bytes: usize, stream: Stream) -> Result<()> {
        call!(self.cuMemcpyDtoDAsync_v2(to, from, bytes, stream))
    }

    fn create_stream(&self) -> Result<Stream> {
        self.relaxed(|| call!(|stream| self.cuStreamCreate(stream, CU_STREAM_NON_BLOCKING)))
    }

    fn destroy_stream(&self, stream: Stream) -> Result<()> {
        self.relaxed(|| call!(self.cuStreamDestroy_v2(stream)))
    }

    fn context_of(&self, stream: Stream) -> Result<Context> {
        call!(|context| self.cuStreamGetCtx(stream, context))
    }

    fn is_capturing(&self, stream: Stream) -> bool {
        // The legacy stream gives an error while a capture makes it unusable.
        call!(|status| self.cuStreamIsCapturing(stream, status))
            .map_or(stream == Stream::LEGACY, |it| it != CU_STREAM_CAPTURE_STATUS_NONE)
    }

    fn last_captured(&self, stream: Stream) -> Option<Node> {
        let (mut status, mut nodes, mut edges, mut count) = (0, std::ptr::null(), std::ptr::null(), 0);
        let (id, graph) = (std::ptr::null_mut(), std::ptr::null_mut());
        let (status, first, edges, length) =
            (&raw mut status, &raw mut nodes, &raw mut edges, &raw mut count);
        call!(self.cuStreamGetCaptureInfo_v3(stream, status, id, graph, first, edges, length)).ok()?;
        // SAFETY: the list stays until the next call on this stream.
        (count == 1).then(|| unsafe { *nodes })
    }

    fn is_idle(&self, stream: Stream) -> Result<bool> {
        self.is_done("cuStreamQuery", || code!(self.cuStreamQuery(stream)))
    }

    fn create_event(&self) -> Result<Event> {
        self.relaxed(|| call!(|event| self.cuEventCreate(event, CU_EVENT_DISABLE_TIMING)))
    }

    fn record(&self, event: Event, stream: Stream) -> Result<()> {
        call!(self.cuEventRecord(event, stream))
    }

    fn record_context(&self, event: Event, context: Context) -> Result<()> {
        call!(self.cuCtxRecordEvent(context, event))
    }

    fn has_happened(&self, event: Event) -> Result<bool> {
        self.is_done("cuEventQuery", || code!(self.cuEventQuery(event)))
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
        let (mut nodes, mut edges) = (vec![Node(0); count], vec![CUgraphEdgeData::default(); count]);
        if count > 0 {
            let (nodes, edges) = (nodes.as_mut_ptr(), edges.as_mut_ptr());
            call!(self.cuGraphNodeGetDependencies_v2(node, nodes, edges, &raw mut count))?;
        }
        Ok(nodes)
    }

    fn node_kind(&self, node: Node) -> Result<NodeKind> {
        Ok(match call!(|kind| self.cuGraphNodeGetType(node, kind))? {
            CU_GRAPH_NODE_TYPE_KERNEL => {
                let params = call!(|params| self.cuGraphKernelNodeGetParams_v2(node, params))?;
                // SAFETY: the node owns what the pointers lead to, and nothing changes it meanwhile.
                let launch = unsafe { params.copy(self) }?;
                let context = Some(params.ctx).filter(|&context| context != Context(0));
                let attribute = CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE;
                let value = call!(|value| self.cuGraphKernelNodeGetAttribute(node, attribute, value))?;
                // SAFETY: this is the member for that attribute.
                let is_device_updatable = unsafe { value.deviceUpdatableKernelNode.deviceUpdatable } != 0;
                NodeKind::Kernel { launch: KernelNode { context, ..launch }, is_device_updatable }
            }
            CU_GRAPH_NODE_TYPE_GRAPH => {
                NodeKind::Child(call!(|graph| self.cuGraphChildGraphNodeGetGraph(node, graph))?)
            }
            CU_GRAPH_NODE_TYPE_CONDITIONAL => NodeKind::Conditional,
            CU_GRAPH_NODE_TYPE_MEMCPY | CU_GRAPH_NODE_TYPE_MEMSET | CU_GRAPH_NODE_TYPE_EMPTY => {
                NodeKind::Transfer
            }
            _ => NodeKind::Other,
        })
    }

    fn node_work(&self, node: Node) -> NodeWork {
        self.work_of(node).unwrap_or(NodeWork::Other)
    }

    fn set_kernel_node(&self, exec: GraphExec, node: Node, launch: &KernelNode) -> Result<()> {
        self.with_params(launch, |params| call!(self.cuGraphExecKernelNodeSetParams_v2(exec, node, params)))
    }

    fn clone_graph(&self, graph: Graph) -> Result<Graph> {
        self.relaxed(|| call!(|clone| self.cuGraphClone(clone, graph)))
    }

    fn set_cloned_kernel_node(&self, clone: Graph, node: Node, launch: &KernelNode) -> Result<()> {
        let node = call!(|found| self.cuGraphNodeFindInClone(found, node, clone))?;
        self.with_params(launch, |params| call!(self.cuGraphKernelNodeSetParams_v2(node, params)))
    }

    fn remove_cloned_nodes(&self, clone: Graph, nodes: &[Node]) -> Result<()> {
        let find = |&node| call!(|found| self.cuGraphNodeFindInClone(found, node, clone));
        let found: Vec<Node> = nodes.iter().map(find).collect::<Result<_>>()?;
        found.into_iter().try_for_each(|node| call!(self.cuGraphDestroyNode(node)))
    }

    fn upload_graph(&self, exec: GraphExec, stream: Stream) -> Result<()> {
        self.relaxed(|| call!(self.cuGraphUpload(exec, stream)))
    }

    fn instantiate_like(&self, graph: Graph, like: GraphExec) -> Result<GraphExec> {
        let flags = call!(|flags| self.cuGraphExecGetFlags(like, flags))?;
        self.relaxed(|| call!(|exec| self.cuGraphInstantiateWithFlags(exec, graph, flags)))
    }

    fn destroy_exec(&self, exec: GraphExec) -> Result<()> {
        self.relaxed(|| call!(self.cuGraphExecDestroy(exec)))
    }

    fn launch_graph(&self, exec: GraphExec, stream: Stream) -> u32 {
        code!(self.cuGraphLaunch(exec, stream))
    }
}
